//! One signed file for the air gap: the bundle's signature, those of its outputs, and its binary.

use testkit::audited::sample;
use testkit::*;

use super::members;

const OTHER_KEY: &str = "signed by another key";

/// A static program that names a version as nodegraft does.
fn stand_in(version: &str) -> Vec<u8> {
    static_elf("arm64", &format!("<nodegraft {version}>"))
}

fn bundle(project: &Project, more: &[&str]) -> Run {
    project.run(&[&["bundle", "demo.yaml", "-o", "b.tar"], more].concat())
}

/// A signed bundle with a binary, and a machine that has only that file and the public keys.
fn across_the_gap(more: &[&str]) -> (Project, Project) {
    let (near, far) = (sample(""), Project::new());
    near.write("static", stand_in(env!("CARGO_PKG_VERSION")));
    let signed = ["--key", "our.key", "--with-binary", "static"];
    let ended = bundle(&near, &[&signed, more].concat()).succeeds();
    assert!(!ended.stderr.contains("warning"), "{}", ended.stderr);
    for name in ["b.tar", "our.pub", "other.pub"] {
        far.write(name, near.bytes(name));
    }
    (near, far)
}

fn repacked(members: &[(String, Vec<u8>, usize)]) -> Vec<u8> {
    let items = members
        .iter()
        .map(|(name, bytes, _)| Item::file(name, bytes));
    tar(&Vec::from_iter(items))
}

#[test]
fn a_rebuild_verifies_with_the_public_key_alone() {
    let stamp = ["--set-version", "7.1", "--revision", "abc123"];
    let (near, far) = across_the_gap(&stamp);
    far.run(&["build", "--bundle", "b.tar", "--strict"])
        .succeeds();
    let verify = |key| far.run(&["verify", "output/demo", "--key", key]);
    verify("our.pub").succeeds().prints(&["signed by your key"]);
    verify("other.pub").fails(&[OTHER_KEY]);
    assert_eq!(far.json("output/demo/manifest.json")["version"], "7.1");
    near.build(&[&stamp[..], &["--key", "our.key"]].concat())
        .succeeds();
    assert_eq!(far.digests("output"), near.digests("output"));

    far.write("other.key", near.bytes("other.key"));
    far.run(&["build", "--bundle", "b.tar", "--key", "other.key"])
        .succeeds();
    verify("other.pub").succeeds();
}

#[test]
fn a_rebuild_of_other_bytes_says_that_it_is_not_signed() {
    let (_, far) = across_the_gap(&[]);
    let build = |more: &[&str]| {
        far.run(&[&["build", "--bundle", "b.tar", "--arch", "amd64"], more].concat())
    };
    build(&["--strict"]).fails(&["`demo` is not signed"]);
    assert!(!far.path("output/demo").exists());
    build(&[])
        .succeeds()
        .says(&["`demo` is not signed", "--arch"]);
    assert!(!far.path("output/demo/signatures").exists());
}

#[test]
fn verify_and_inspect_take_a_bundle_and_need_no_cache() {
    let (near, far) = across_the_gap(&[]);
    let verify = |more: &[&str]| far.run(&[&["verify", "b.tar"], more].concat());
    let report = verify(&["--key", "our.pub", "--json"]).succeeds().json();
    assert_eq!(report["signature"], "verified");
    assert_eq!(report["files"], members(&far.bytes("b.tar")).len());
    verify(&[]).succeeds().prints(&["signer not checked"]);
    verify(&["--key", "other.pub"]).fails(&[OTHER_KEY]);
    verify(&["--bundle", "b.tar"]).fails(&["is a bundle"]);
    let shown = far.run(&["inspect", "b.tar", "--json"]).succeeds().json();
    assert_eq!(shown["recipes"][0]["name"], "demo");
    assert_eq!(shown["recipes"][0]["signed_output"], true);
    assert_eq!(shown["binary"]["arch"], "arm64");
    assert_eq!(shown["binary"]["sha256"], sha256(near.bytes("static")));
    assert!(!far.path("cache").exists());

    far.write("b.tgz", gzip(&far.bytes("b.tar")));
    far.run(&["verify", "b.tgz", "--key", "our.pub"]).succeeds();
    bundle(&near, &[]).succeeds();
    far.write("b.tar", near.bytes("b.tar"));
    verify(&[]).succeeds().prints(&["not signed"]);
    verify(&["--key", "our.pub"]).fails(&["is not signed", "bundle --key"]);
}

#[test]
fn a_changed_member_is_refused_even_if_the_sums_are_written_again() {
    let (_, far) = across_the_gap(&[]);
    let bytes = far.bytes("b.tar");
    let all = members(&bytes);
    let refused = |bundle: &[u8], words: &str| {
        far.write("bad.tar", bundle);
        far.run(&["verify", "bad.tar", "--key", "our.pub"])
            .fails(&[words]);
    };
    for (name, content, start) in &all {
        let mut flipped = bytes.clone();
        flipped[start + content.len() / 2] ^= 1;
        refused(&flipped, name);
    }

    let place = all
        .iter()
        .position(|(name, ..)| name == "nodegraft")
        .unwrap();
    let mut swapped = all.clone();
    swapped[place].1 = b"another program".into();
    let sums = String::from_utf8(all[0].1.clone()).unwrap();
    let sums = sums.replace(&sha256(&all[place].1), &sha256(&swapped[place].1));
    swapped[0].1 = sums.into();
    refused(&repacked(&swapped), "has changed since");
    let built = far.run(&["build", "--bundle", "bad.tar"]);
    built.fails(&["has changed since"]);

    let twice = [&all[..2], &swapped[place..=place], &all[2..]].concat();
    refused(&repacked(&twice), "`nodegraft` twice");
    let mut stripped = all.clone();
    stripped.retain(|(name, ..)| name != "signatures/SHA256SUMS.sigstore.json");
    refused(&repacked(&stripped), "is missing");
}

#[test]
fn what_tar_obeys_and_the_sums_do_not_cover_is_signed_too() {
    let (_, far) = across_the_gap(&[]);
    let bytes = far.bytes("b.tar");
    let mut all = members(&bytes).into_iter();
    let (.., start) = all.find(|(name, ..)| name == "nodegraft").unwrap();
    let mut header = ::tar::Header::from_byte_slice(&bytes[start - 512..start]).clone();
    header.set_mode(0o4777);
    header.set_cksum();
    let setuid = [&bytes[..start - 512], header.as_bytes(), &bytes[start..]].concat();
    header.set_path("somewhere").unwrap();
    header.set_entry_type(::tar::EntryType::Directory);
    header.set_size(0);
    header.set_cksum();
    let with_directory = [
        &bytes[..start - 512],
        header.as_bytes(),
        &bytes[start - 512..],
    ]
    .concat();
    let appended = [&bytes[..], header.as_bytes(), &[0; 1024]].concat();
    for altered in [setuid, with_directory, appended] {
        far.write("bad.tar", altered);
        far.run(&["verify", "bad.tar", "--key", "our.pub"])
            .fails(&["tar headers have changed"]);
    }
}

#[test]
fn only_this_version_of_nodegraft_is_carried() {
    let project = sample("");
    project
        .write("old", stand_in("0.0.1"))
        .write("release.tgz", gzip(&tar(&[])));
    for (file, words) in [
        ("old", "is not nodegraft"),
        ("release.tgz", "is not a Linux program"),
        ("absent", "absent"),
    ] {
        bundle(&project, &["--with-binary", file]).fails(&[words]);
        assert!(!project.path("b.tar").exists());
    }
}

#[test]
fn a_bundle_of_the_first_release_is_verified_and_shown() {
    let project = golden();
    let verified = project.run(&["verify", "demo.bundle"]);
    verified.succeeds().prints(&["not signed"]);
    let shown = project.run(&["inspect", "demo.bundle"]).succeeds();
    shown.prints(&["nodegraft 0.1.0", "recipe demo"]);
}
