//! Which nodes are told to follow a directory, and what the directory then takes.

use super::{
    KEY, URL, assert_signed_by, assert_sums_cover_the_site, build, build_version, built, publish,
    publish_at, write_key,
};
use crate::verity::make_key;
use testkit::{Project, Run, assert_contains, sha256};

/// Returns the names of the published files that tell a node to follow the directory.
fn files_with_a_definition(project: &Project, stem: &str) -> Vec<String> {
    let mut names = Vec::from_iter(project.digests("site").into_keys());
    names.retain(|name| {
        let text = String::from_utf8_lossy(&project.bytes(&format!("site/{name}"))).into_owned();
        name.starts_with(stem) && text.contains("/etc/sysupdate.demo.d/")
    });
    names
}

fn publish_for(project: &Project, version: &str, base: &str, flags: &[&str]) -> Run {
    build(
        project,
        &format!("name: demo\nversion: {version}\narch: amd64\nbase: {{{base}}}"),
    );
    publish(project, flags)
}

/// Returns a project whose `site` is a directory that release 0.1.0 published, with `demo` 1.10.
fn published_by_the_first_release(name: &str) -> Project {
    let project = testkit::golden();
    let archive = zstd::Decoder::new(&include_bytes!("../../golden/v1.published.tar.zst")[..]);
    tar::Archive::new(archive.unwrap())
        .unpack(project.root())
        .unwrap();
    std::fs::rename(project.path(name), project.path("site")).unwrap();
    project
}

#[test]
fn without_a_key_no_node_is_told_to_update() {
    for url in [URL, "http://files.example.org/nodes"] {
        let project = built();
        publish_at(&project, url, &[])
            .succeeds()
            .says(&["no systemd-sysupdate file", "--gpg-key"]);
        assert_eq!(files_with_a_definition(&project, "demo"), [""; 0]);
    }
    let project = built();
    publish(&project, &["--unsigned-updates"])
        .succeeds()
        .says(&["take any update"]);
    assert_contains(
        &files_with_a_definition(&project, "demo").join(" "),
        &[
            "demo.conf",
            "demo.transfer",
            ".ign",
            ".bu",
            "cloud-init",
            "eks",
            "kops",
        ],
    );
    publish(&project, &["--unsigned-updates", "--gpg-key", "key"]).exits(2);
}

#[test]
fn a_version_that_followers_could_not_merge_is_refused() {
    for (older, newer, obstacle) in [
        (
            "distro: debian, release: 12",
            "distro: debian, release: 13",
            Some("VERSION_ID is `13`"),
        ),
        (
            "distro: debian, release: 12",
            "distro: flatcar",
            Some("ID is `flatcar`"),
        ),
        (
            "distro: any",
            "distro: debian, release: 13",
            Some("only some debian nodes"),
        ),
        (
            "distro: ubuntu, release: 22.04",
            "distro: any",
            Some("ID is `_any`"),
        ),
        (
            "distro: any",
            "distro: any, kubernetes: k3s",
            Some("base.kubernetes"),
        ),
        (
            "distro: fedora-coreos",
            "distro: any",
            Some("SELinux labels"),
        ),
        (
            "distro: amazon-linux",
            "distro: any",
            Some("not known to mount"),
        ),
        ("distro: debian, release: 12", "distro: any", None),
    ] {
        let project = Project::new();
        publish_for(&project, "1.9", older, &["--unsigned-updates"]).succeeds();
        let before = project.digests("site");
        // Nodes follow the directory whether or not this run writes a definition.
        let run = publish_for(&project, "1.10", newer, &[]);
        let Some(obstacle) = obstacle else {
            run.succeeds();
            continue;
        };
        run.fails(&["demo 1.9 would take 1.10", obstacle, "another directory"]);
        assert_eq!(project.digests("site"), before);
    }
}

#[test]
fn an_older_version_gets_no_followers_that_the_newest_would_break() {
    let project = Project::new();
    publish_for(
        &project,
        "2",
        "distro: debian, release: 13",
        &["--unsigned-updates"],
    )
    .succeeds();
    publish_for(&project, "1", "distro: any", &["--unsigned-updates"])
        .fails(&["demo 1 would take 2"]);
}

#[test]
fn a_directory_that_serves_no_updates_takes_any_version() {
    let project = Project::new();
    publish_for(&project, "1", "distro: debian, release: 12", &[]).succeeds();
    publish_for(&project, "2", "distro: debian, release: 13", &[]).succeeds();
}

#[test]
fn the_verity_signer_stays_the_same_until_the_older_versions_are_retired() {
    let project = built();
    write_key(&project, "key", None);
    publish(&project, &KEY).succeeds();
    let publish_signed = |version: &str, signer: u8| {
        make_key(&project, signer);
        build_version(&project, version);
        let (key, certificate) = (
            format!("--verity-key={signer}.key"),
            format!("--verity-cert={signer}.crt"),
        );
        project.build(&[&key, &certificate]).succeeds();
        publish(&project, &KEY)
    };
    publish_signed("2", 1).fails(&["dm-verity signer", "delete the files of 1.0"]);
    for name in project
        .digests("site")
        .keys()
        .filter(|name| name.starts_with("demo_1.0"))
    {
        std::fs::remove_file(project.path("site").join(name)).unwrap();
    }
    publish_signed("2", 1).succeeds();
    publish_signed("3", 1).succeeds();
    publish_signed("4", 2).fails(&["dm-verity signer"]);
}

#[test]
fn an_unsigned_directory_of_the_first_release_takes_the_next_version() {
    let project = published_by_the_first_release("unsigned");
    let before = project.digests("site");
    publish_for(&project, "1.11", "distro: any", &[])
        .succeeds()
        .says(&["still take updates without verifying"]);
    assert_sums_cover_the_site(&project);
    let after = project.digests("site");
    let changed = before
        .keys()
        .filter(|name| after.get(*name) != before.get(*name));
    assert_eq!(
        Vec::from_iter(changed),
        ["SHA256SUMS", "demo.conf", "demo.transfer"]
    );
    assert_eq!(files_with_a_definition(&project, "demo."), [""; 0]);
    assert_eq!(files_with_a_definition(&project, "demo_1.11"), [""; 0]);
    // Nodes that were provisioned earlier still take updates from this directory.
    publish_for(&project, "1.12", "distro: debian, release: 13", &[]).fails(&["serves updates"]);
}

#[test]
fn a_signed_directory_of_the_first_release_takes_the_next_version() {
    let project = published_by_the_first_release("signed");
    project.write("test.key.pub", project.bytes("site/demo.pubring.gpg"));
    let before = project.digests("site");
    publish_for(&project, "1.11", "distro: any", &["--gpg-key", "test.key"]).succeeds();
    assert_sums_cover_the_site(&project);
    assert_signed_by(&project, "test.key");
    let after = project.digests("site");
    let changed = before
        .keys()
        .filter(|name| after.get(*name) != before.get(*name));
    assert_eq!(Vec::from_iter(changed), ["SHA256SUMS", "SHA256SUMS.gpg"]);
}

#[test]
fn an_installer_that_user_data_names_stays_beside_the_new_one() {
    const OLD: &str = "site/demo_1.10_x86-64.install.sh";
    let project = published_by_the_first_release("signed");
    let old = project.bytes(OLD);
    let arguments = [
        "publish",
        "built/demo",
        "site",
        "--url",
        URL,
        "--gpg-key",
        "test.key",
        "--json",
    ];
    let report = project.run(&arguments).succeeds().json();
    assert_eq!(project.bytes(OLD), old);
    let mut files = report["files"].as_array().unwrap().iter();
    let new = files.find(|file| file["kind"] == "install.sh").unwrap()["name"]
        .as_str()
        .unwrap();
    let digest = sha256(project.bytes(&format!("site/{new}")));
    assert_ne!(digest, sha256(old));
    assert_contains(
        &project.text("site/demo_1.10_x86-64.cloud-init.yaml"),
        &[&format!("/{new} {digest}")],
    );
    assert_eq!(project.run(&arguments).succeeds().json()["changed"], false);
}
