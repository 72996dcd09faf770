//! Bundles: one file that builds the same bytes anywhere, or is refused.

mod signed;

use std::io::Read;

use testkit::*;

const RELEASE: &str = "20261116.0";

/// Two recipes with every kind of local and remote input, and the value for `--mirror`.
fn online() -> (Project, String) {
    let project = Project::new();
    let mirror = project.gvisor_mirror(RELEASE);
    let server = Server::new(|_| Reply::ok("tool"));
    let url = server.url.replace("://", "://me:hunter2@");
    project
        .write("root/usr/lib/os-release", "ID=debian\nVERSION_ID=13\n")
        .write("root/usr/share/same", "as in the base")
        .write("root/etc/apt/auth.conf", "machine example.org login me password hunter2\n")
        .write("root/usr/share/unrelated", "never asked for")
        .symlink("root/usr/lib64", "lib")
        .write("files/lib64/data", noise(1, 300_000))
        .write("files/usr/share/same", "as in the base")
        .symlink("files/usr/lib/link", "..//lib/./data")
        .write_executable("recipes/tool", "plain")
        .write("recipes/dropin.toml", "version = 2\noom_score = -5\n")
        .write(
            "common.yaml",
            format!(
                "schema: 1\narch: [amd64, arm64]\nbase: {{rootfs: root}}\nsources:
  runsc: {{gvisor: {RELEASE}}}
  directory: {{path: files}}
handlers: {{runsc: {{type: gvisor}}}}\n"
            ),
        )
        .write("recipes/b.yaml", "extends: ../common.yaml\nname: other\n")
        .write(
            "recipes/a.yaml",
            format!(
                "extends: ../common.yaml\nname: demo\ncontainerd: {{dropins: [dropin.toml]}}\nsources:
  local: {{path: tool, files: [{{to: /usr/share/}}, {{content: 'https://u:meant@example.org', to: /usr/share/text}}]}}
  remote: {{url: '{url}/tool?token=hunter2', sha256: '{}', files: [{{to: /usr/share/remote}}]}}\n",
                sha256("tool")
            ),
        );
    (project, mirror)
}

fn bundle(project: &Project, mirror: &str, more: &[&str]) -> Vec<u8> {
    let line = [
        "bundle",
        "recipes/a.yaml",
        "recipes/b.yaml",
        "-o",
        "all.tar",
        "--mirror",
        mirror,
    ];
    project
        .run(&[&line, more].concat())
        .succeeds()
        .prints(&["build --bundle all.tar"]);
    project.bytes("all.tar")
}

fn build_elsewhere(bundle: &[u8], more: &[&str]) -> (Project, Run) {
    let project = Project::new();
    let run = project
        .write("in.tar", bundle)
        .run(&[&["build", "--bundle", "in.tar"], more].concat());
    (project, run)
}

/// Each member's name, its bytes, and where they start.
fn members(bundle: &[u8]) -> Vec<(String, Vec<u8>, usize)> {
    let mut archive = tar::Archive::new(bundle);
    let read = |entry: std::io::Result<tar::Entry<'_, &[u8]>>| {
        let (mut entry, mut bytes) = (entry.unwrap(), Vec::new());
        entry.read_to_end(&mut bytes).unwrap();
        (
            entry.path().unwrap().display().to_string(),
            bytes,
            entry.raw_file_position() as usize,
        )
    };
    archive.entries().unwrap().map(read).collect()
}

#[test]
fn a_bundle_alone_gives_the_bytes_of_the_online_build() {
    let (project, mirror) = online();
    let bytes = bundle(&project, &mirror, &[]);
    let online = project
        .run(&[
            "build",
            "recipes/a.yaml",
            "recipes/b.yaml",
            "--locked",
            "--json",
        ])
        .succeeds();
    let expected = project.digests("output");
    drop(project);

    let (elsewhere, run) = build_elsewhere(&bytes, &["--json"]);
    assert_eq!(
        run.succeeds().json()["builds"][0]["checks"],
        online.json()["builds"][0]["checks"]
    );
    assert_eq!(elsewhere.digests("output"), expected);

    let (elsewhere, run) = build_elsewhere(&bytes, &["other", "--arch", "arm64"]);
    run.succeeds();
    assert_eq!(
        elsewhere.digests("output")["other/arm64/other.raw"],
        expected["other/arm64/other.raw"]
    );
    assert!(
        !elsewhere.path("output/demo").exists() && !elsewhere.path("output/other/amd64").exists()
    );
    build_elsewhere(&bytes, &["third"])
        .1
        .fails(&["no recipe `third`", "demo, other"]);
}

#[test]
fn a_bundle_is_reproducible_and_holds_no_password_and_no_more_of_the_base_than_it_needs() {
    let (project, mirror) = online();
    let bytes = bundle(&project, &mirror, &[]);
    assert!(bytes == bundle(&project, &mirror, &["--cache-dir", "empty", "--jobs", "1"]));
    let text = String::from_utf8_lossy(&bytes);
    for absent in [
        "hunter2",
        "never asked for",
        project.root().to_str().unwrap(),
    ] {
        assert!(!text.contains(absent), "{absent}");
    }
}

#[test]
fn any_damaged_or_missing_member_is_named_whatever_the_cache_has() {
    let (project, mirror) = online();
    let bytes = bundle(&project, &mirror, &["--arch", "amd64"]);
    let refused = |bundle: &[u8], name: &str| {
        project
            .write("bad.tar", bundle)
            .run(&["build", "--bundle", "bad.tar"])
            .fails(&["bad.tar", name]);
        assert!(!project.path("output").exists());
    };
    let all = members(&bytes);
    for (name, content, start) in &all {
        let mut flipped = bytes.clone();
        flipped[start + content.len() / 2] ^= 1;
        refused(&flipped, name);
        refused(&bytes[..start + content.len() / 2], name);
        let others = all.iter().filter(|(other, ..)| other != name);
        refused(
            &tar(&others
                .map(|(name, bytes, _)| Item::file(name, bytes))
                .collect::<Vec<_>>()),
            name,
        );
    }
    refused(b"not a bundle", "no bundle");
}

#[test]
fn a_bundle_keeps_its_epoch() {
    let project = Project::new();
    project.recipe("handlers: {extra: {type: runc}}");
    let run = |arguments: &[&str], epoch| {
        Run::of(project.command(arguments).env("SOURCE_DATE_EPOCH", epoch)).succeeds();
    };
    run(&["bundle", "demo.yaml", "-o", "all.tar"], "1700000000");
    for (given, expected) in [("", 1_700_000_000), ("0", 0)] {
        run(&["build", "--bundle", "all.tar"], given);
        assert_eq!(project.json("output/demo/manifest.json")["epoch"], expected);
    }
}
