//! What users stored with an earlier release still opens.
//!
//! `golden/v1.tar.zst` was written by the first release. `golden/v2.tar.zst` adds a project file, and the lock and
//! the signed bundle of the same recipe in schema 2. Neither ever changes: a new format gets a new archive.

use testkit::{GVISOR_BUCKET, Project, golden};

const SOURCE_FILES: [(&str, &str); 2] = [("remote", "remote\n"), ("local", "local\n")];

/// Builds for any release: the bytes of an image may change, and what it means may not.
fn assert_same_meaning(project: &Project, directory: &str) {
    let [now, then] =
        [directory, "built/demo"].map(|output| project.json(&format!("{output}/manifest.json")));
    for key in [
        "name",
        "version",
        "architectures",
        "labels",
        "taints",
        "roles",
    ] {
        assert_eq!(now[key], then[key], "{key}");
    }
    assert_eq!(then["sources"].as_array().unwrap().len(), 3);
    for number in 0..3 {
        assert_eq!(
            now["sources"][number]["inputs"],
            then["sources"][number]["inputs"]
        );
    }
    let image = testkit::Image::read(&project.path(&format!("{directory}/amd64/demo.raw")));
    for (name, text) in SOURCE_FILES {
        assert_eq!(image.text(&format!("/usr/share/demo/{name}")), text);
    }
}

#[test]
fn the_recipe_builds_from_its_lock() {
    let project = golden();
    let lock = project.bytes("demo.lock");
    let gvisor = format!("--mirror={GVISOR_BUCKET}=mirror/gvisor");
    let mirrors = [
        gvisor.as_str(),
        "--mirror=https://example.org=mirror/example",
    ];
    project
        .build(&[&mirrors[..], &["--locked"]].concat())
        .succeeds();
    assert_same_meaning(&project, "output/demo");
    project.build(&mirrors).succeeds();
    assert_eq!(project.bytes("demo.lock"), lock);
}

#[test]
fn the_bundle_builds() {
    let project = golden();
    project
        .run(&["build", "--bundle", "demo.bundle"])
        .succeeds();
    assert_same_meaning(&project, "output/demo");
}

#[test]
fn the_lock_and_the_bundle_of_schema_2_build() {
    let project = golden();
    let archive = zstd::Decoder::new(&include_bytes!("../golden/v2.tar.zst")[..]).unwrap();
    tar::Archive::new(archive).unpack(project.root()).unwrap();
    project.run(&["build", "--locked"]).succeeds();
    assert_same_meaning(&project, "output/demo");

    let verify = ["verify", "signed.bundle", "--key", "signer.pub"];
    project.run(&verify).succeeds();
    let build = ["build", "--bundle", "signed.bundle", "-o", "far"];
    project.run(&build).succeeds();
    assert_same_meaning(&project, "far/demo");
}

#[test]
fn the_output_directory_is_verified_read_and_published() {
    let project = golden();
    project
        .run(&["verify", "built/demo", "--key", "key.pub"])
        .succeeds();
    for subject in ["built/demo", "built/demo/amd64/demo.raw"] {
        project
            .run(&["inspect", subject])
            .succeeds()
            .prints(&["demo", "1.10", "gvisor"]);
    }
    let publish = [
        "publish",
        "built/demo",
        "site",
        "--url",
        "https://example.org/site",
    ];
    project.run(&publish).succeeds();
    assert_eq!(
        project.bytes("site/demo_1.10_x86-64.raw"),
        project.bytes("built/demo/amd64/demo.raw")
    );
}

#[test]
fn what_was_installed_is_seen_and_removed() {
    for (root, form) in [("with-image", "image"), ("with-copy", "copy")] {
        let project = golden();
        let node =
            |arguments: &[&str]| project.run(&[&["node"], arguments, &["--root", root]].concat());
        let status = node(&["status", "--json"]).succeeds().json();
        let extension = &status["extensions"][0];
        assert_eq!([&extension["version"], &extension["form"]], ["1.10", form]);
        assert_eq!(extension["handlers"][0]["name"], "runsc");
        node(&["remove", "demo"]).succeeds();
        assert_eq!(project.digests(root), project.digests("rootfs"));
    }
}
