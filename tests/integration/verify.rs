//! `verify`, on outputs that are whole, damaged or forged.

use std::fs;

use testkit::audited::*;
use testkit::{Project, Run, assert_contains, gzip, sha256};

const SYSEXT_ONLY: &str = "outputs: {sysext: {}}";

/// The message of each fault.
#[track_caller]
fn faults(project: &Project) -> Vec<String> {
    let json = verify(project, &["--json"]).exits(1).json();
    let findings = json["error"]["findings"].as_array().unwrap().iter();
    findings
        .map(|finding| finding["message"].as_str().unwrap().to_owned())
        .collect()
}

fn flip(project: &Project, name: &str, offset: usize, bit: usize) {
    let mut bytes = project.bytes(name);
    bytes[offset] ^= 1 << (bit % 8);
    project.write(name, bytes);
}

#[test]
fn every_kind_of_output_passes() {
    for outputs in [
        "",
        SYSEXT_ONLY,
        "outputs: {oci: {compression: gzip}}",
        "outputs: {sysext: {compression: none}, oci: {compression: none}}",
    ] {
        let project = built(outputs, &[]);
        verify(&project, &[])
            .succeeds()
            .prints(&["Verified", "not signed"]);
        let report = verify(&project, &["--json"]).succeeds().json();
        assert_eq!(report["files"], project.digests(OUT).len());
        assert_eq!(report["name"], "demo");
        assert_eq!(report["digest"].is_null(), outputs == SYSEXT_ONLY);
    }
}

#[test]
fn one_flipped_bit_in_any_file_is_named() {
    for outputs in ["", SYSEXT_ONLY] {
        let project = built(outputs, &["--arch", "amd64", "--key", "our.key"]);
        for name in project.digests(OUT).into_keys() {
            let path = in_output(&name);
            let last = project.bytes(&path).len() - 1;
            // The files that no digest covers get more tries.
            let steps = match &*name {
                "SHA256SUMS" | "signatures/signer.pub" | "signatures/SHA256SUMS.sigstore.json" => 9,
                _ => 1,
            };
            for step in 0..=steps {
                let offset = last * step / steps;
                flip(&project, &path, offset, step);
                let faults = faults(&project);
                let is_named = faults.iter().all(|fault| fault.contains(&name));
                assert!(
                    is_named && !faults.is_empty(),
                    "{name} at {offset}: {faults:#?}"
                );
                flip(&project, &path, offset, step);
            }
        }
        verify(&project, &["--key", "our.pub"]).succeeds();
    }
}

#[test]
fn a_digest_in_another_case_is_a_change() {
    let project = built("", &[]);
    let path = in_output("SHA256SUMS");
    let letter = project.text(&path).find(char::is_alphabetic).unwrap();
    flip(&project, &path, letter, 5);
    assert_eq!(
        faults(&project),
        ["SHA256SUMS has a line that is damaged or out of place"]
    );
}

#[test]
fn any_missing_file_is_named() {
    let project = built("", &["--arch", "amd64", "--key", "our.key"]);
    for name in project.digests(OUT).into_keys() {
        let path = project.path(&in_output(&name));
        fs::rename(&path, project.path("aside")).unwrap();
        verify(&project, &[]).fails(&[&format!("{name} is missing"), "1 fault"]);
        fs::rename(project.path("aside"), &path).unwrap();
    }
}

#[test]
fn all_faults_are_shown_at_once() {
    let project = built("", &["--key", "our.key"]);
    flip(&project, RAW, 100, 0);
    fs::remove_file(project.path(&in_output("kubernetes/node-labels"))).unwrap();
    project.write(&in_output("arm64/ex\u{1b}tra.raw"), "");
    project.write(&in_output("signatures/extra"), "");
    project.symlink(&in_output("loop"), ".");
    let faults = faults(&project);
    assert_eq!(faults.len(), 5, "{faults:#?}");
    assert_contains(
        &faults.join("\n"),
        &[
            "amd64/demo.raw does not match its digest",
            "kubernetes/node-labels is missing",
            "arm64/ex\\u{1b}tra.raw is not listed",
            "signatures/extra",
            "loop is damaged: it is not a regular file",
        ],
    );
}

#[test]
fn new_sums_hide_nothing() {
    let project = built("", &[]);
    project.write(&in_output("extra"), "");
    project.write(&in_output("kubernetes/node-labels"), "a=b\n");
    sum_again(&project);
    verify(&project, &[]).fails(&[
        "extra is neither in manifest.json nor part of the OCI image",
        "kubernetes/node-labels does not match its digest in manifest.json",
    ]);
}

#[test]
fn the_image_index_vouches_for_every_other_file() {
    for (name, from, to) in [
        ("kubernetes/runtimeclasses.yaml", "linux", "linuz"),
        ("sbom.spdx.json", "tree", "free"),
        (
            "provenance.json",
            "urn:nodegraft:builder",
            "urn:nodegraft:bui1der",
        ),
        ("oci/index.json", "\"1\"", "\"2\""),
        ("manifest.json", "\"node-labels\"", "\"mode-labels\""),
        (
            "manifest.json",
            "\"schema\": 1,",
            "\"schema\": 1, \"more\": 1,",
        ),
    ] {
        let project = built("", &["--arch", "amd64"]);
        forge_text(&project, name, from, to);
        verify(&project, &[]).fails(&["other files than those that the OCI image was built with"]);
    }
}

#[test]
fn the_sysext_and_the_layers_hold_one_tree() {
    let project = built("", &[]);
    project.write("tree/usr/share/demo/text", "two");
    project.build(&["-o", "second"]).succeeds();
    forge(
        &project,
        "arm64/demo.raw",
        &project.bytes("second/demo/arm64/demo.raw"),
    );
    verify(&project, &[]).fails(&[
        "arm64/demo.raw and the OCI layers differ",
        "/usr/share/demo/text",
    ]);
}

#[test]
fn a_layer_is_verified_against_its_diff_id() {
    let project = built("", &[]);
    let blob = |digest: &serde_json::Value| {
        format!("oci/blobs/{}", digest.as_str().unwrap().replace(':', "/"))
    };
    let image = project.json(&in_output(&artifact(&project, "oci-manifest")));
    let config = blob(&image["config"]["digest"]);
    let diff_id = project.json(&in_output(&config))["rootfs"]["diff_ids"][1].clone();
    let other = format!("sha256:{}", sha256(gzip(b"")));
    forge_text(&project, &config, diff_id.as_str().unwrap(), &other);
    verify(&project, &[]).fails(&[&blob(&image["layers"][1]["digest"]), "diff_id"]);
}

#[test]
fn the_manifest_is_that_of_the_images() {
    let project = built(SYSEXT_ONLY, &[]);
    forge_text(&project, "manifest.json", "\"worker\"", "\"control-plane\"");
    verify(&project, &[])
        .fails(&["manifest.json and the manifest in the images differ in `roles`"]);

    let project = built(SYSEXT_ONLY, &[]);
    forge(&project, "arm64/demo.raw", &project.bytes(RAW));
    verify(&project, &[]).fails(&["arm64/demo.raw holds no manifest for arm64"]);
}

#[test]
fn an_image_is_verified_through_its_directory() {
    let project = built("", &[]);
    project.symlink("link.raw", RAW);
    let image = project.bytes(RAW);
    project
        .run(&["verify", RAW])
        .succeeds()
        .prints(&["Verified"]);
    // The last byte is padding, so only the digest can show this change.
    flip(&project, RAW, image.len() - 1, 0);
    for name in [RAW, "link.raw"] {
        project
            .run(&["verify", name])
            .fails(&["amd64/demo.raw does not match"]);
    }
}

#[test]
fn an_image_alone_is_read_but_not_called_verified() {
    let project = built("", &[]);
    let image = project.bytes(RAW);
    project.write("alone/demo.raw", &image);
    let verify = || project.run(&["verify", "alone/demo.raw"]);
    let ended = verify().succeeds().prints(&["no digest vouches for it"]);
    assert!(!ended.stdout.contains("Verified"));
    project.write("alone/demo.raw", &image[..200]);
    verify().fails(&["alone/demo.raw", "cut short"]);

    project.write(
        "alone/SHA256SUMS",
        format!("{}  demo.raw\n", sha256(&image)),
    );
    verify().fails(&["demo.raw does not match its digest in SHA256SUMS"]);
    project.write("alone/demo.raw", &image);
    verify().succeeds().prints(&["Verified"]);
}

#[test]
fn a_mistyped_path_is_a_missing_path() {
    let project = built("", &[]);
    for path in [
        "output/dmeo",
        "outptu/demo",
        "demo",
        "v1.2/demo.raw",
        "./out.d/demo",
    ] {
        project
            .run(&["verify", path])
            .fails(&[&format!("cannot read {path}"), "No such file"]);
    }
    project
        .run(&["inspect", "output"])
        .fails(&["not an output directory", "`output/demo`"]);
}

#[test]
fn a_rebuild_takes_the_recorded_time_and_architectures() {
    let project = sample("");
    let mut build = project.command(&["build", "demo.yaml", "--arch", "arm64", "--key", "our.key"]);
    Run::of(build.env("SOURCE_DATE_EPOCH", "1700000000")).succeeds();
    project.write(
        "demo.yaml",
        format!("# A comment.\n{RECIPE}").replace('\n', "\r\n"),
    );
    project.write("copy.raw", project.bytes("output/demo/arm64/demo.raw"));
    let before = project.digests("output");
    for x in [OUT, "output/demo/arm64/demo.raw", "copy.raw"] {
        let run = project.run(&["verify", x, "--rebuild", "demo.yaml"]);
        run.succeeds().prints(&["a rebuild gave the same bytes"]);
    }
    assert_eq!(project.digests("output"), before);

    project.write("tree/usr/share/demo/text", "two");
    for (x, name) in [(OUT, "arm64/demo.raw"), ("copy.raw", "copy.raw")] {
        project
            .run(&["verify", x, "--rebuild", "demo.yaml"])
            .fails(&[
                "the rebuild differs in",
                name,
                "/usr/share/demo/text for arm64 differs",
            ]);
    }
}

#[test]
fn a_rebuild_works_from_the_lock_or_from_a_bundle() {
    let project = Project::new();
    let mirror = project.gvisor_mirror("20260817.0");
    project.recipe("sources: {runsc: {gvisor: 20260817.0}}\nhandlers: {runsc: {type: gvisor}}");
    project.build(&["--mirror", &mirror]).succeeds();
    verify(&project, &["--rebuild", "demo.yaml", "--offline"]).succeeds();
    project
        .run(&["bundle", "demo.yaml", "-o", "all.bundle"])
        .succeeds();
    let from_bundle = verify(&project, &["--bundle", "all.bundle", "--cache-dir", "cold"]);
    from_bundle.succeeds().prints(&["the same bytes"]);
}

#[test]
fn a_rebuild_by_another_version_says_so() {
    let project = built(
        "outputs: {sysext: {compression: none}}",
        &["--arch", "amd64"],
    );
    let version = env!("CARGO_PKG_VERSION");
    let older = version.replace(|c: char| c.is_ascii_digit(), "0");
    let [from, to] = [version, &older].map(|version| format!("\"nodegraft\": \"{version}\""));
    let mut image = project.bytes(RAW);
    let at = image
        .windows(from.len())
        .position(|window| window == from.as_bytes())
        .unwrap();
    image[at..][..to.len()].copy_from_slice(to.as_bytes());
    project.write("old.raw", image);
    let run = project.run(&["verify", "old.raw", "--rebuild", "demo.yaml"]);
    run.fails(&[&format!(
        "nodegraft {older} built it, and this is {version}"
    )]);
}

#[test]
fn a_verity_image_is_verified_against_its_hash_tree() {
    let project = built("outputs: {sysext: {verity: true}}", &[]);
    verify(&project, &["--rebuild", "demo.yaml"]).succeeds();
    let root_hash = project.text(&in_output("amd64/demo.roothash"));
    let image = &project.run(&["inspect", RAW, "--json"]).succeeds().json()["image"];
    assert_eq!(image["verity"]["root_hash"], root_hash.trim());
    assert_eq!(image["verity"]["signed"], false);

    // No reader looks at the file system's creation time, so only the hash tree can show this change.
    let image = project.bytes(RAW);
    let start = image
        .windows(4)
        .position(|window| window == b"hsqs")
        .unwrap();
    project.write("alone.raw", image);
    flip(&project, "alone.raw", start + 8, 0);
    project
        .run(&["verify", "alone.raw"])
        .fails(&["alone.raw", "hash tree"]);

    forge_text(
        &project,
        "amd64/demo.roothash",
        root_hash.trim(),
        &sha256(""),
    );
    verify(&project, &[]).fails(&["amd64/demo.roothash", "not the root hash"]);
}

#[test]
fn the_output_for_each_target_passes() {
    for distro in [
        "flatcar",
        "fedora-coreos",
        "bootc",
        "talos",
        "kairos",
        "amazon-linux",
    ] {
        let project = sample("");
        if distro == "talos" {
            fs::remove_dir_all(project.path("tree")).unwrap();
            project.write("tree/usr/local/share/text", "");
        }
        project.replace("demo.yaml", "distro: any", &format!("distro: {distro}"));
        project.build(&["--key", "our.key"]).succeeds();
        verify(&project, &["--key", "our.pub", "--rebuild", "demo.yaml"]).succeeds();
    }
}
