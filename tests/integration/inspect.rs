//! `inspect`, on output directories and on `.raw` files of any origin.

use std::io::Cursor;

use backhand::{FilesystemWriter, NodeHeader};
use serde_json::json;
use testkit::{HEAD, Project, sha256};

const RAW: &str = "output/demo/amd64/demo.raw";

fn built(head: &str, rest: &str) -> Project {
    let project = Project::new();
    let mirror = project.gvisor_mirror("20260817.0");
    project.write("tree/usr/share/demo/text", "text");
    project.symlink("tree/usr/share/demo/link", "text");
    let body = format!(
        "version: '1.10'
sources:
  runsc: {{gvisor: 20260817.0}}
  tree: {{path: tree}}
handlers:
  runsc: {{type: gvisor, runtime_class: gvisor}}
nodes:
  labels: {{example.org/pool: sandbox}}
  taints: ['example.org/pool=sandbox:NoSchedule']
{rest}"
    );
    project.write("demo.yaml", format!("{head}{body}\n"));
    project.build(&["--mirror", &mirror]).succeeds();
    project
}

/// An image that another program wrote.
fn foreign(files: &[(&str, &str)]) -> Vec<u8> {
    let mut writer = FilesystemWriter::default();
    let header = NodeHeader::new(0o755, 0, 0, 0);
    for (path, text) in files {
        let parent = path.rsplit_once('/').unwrap().0;
        writer.push_dir_all(parent, header).unwrap();
        writer.push_file(text.as_bytes(), path, header).unwrap();
    }
    let mut image = Cursor::new(Vec::new());
    writer.write(&mut image).unwrap();
    image.into_inner()
}

fn foreign_with_release(release: &str) -> Vec<u8> {
    foreign(&[
        ("usr/bin/to\u{1b}ol", "#!/bin/sh\n"),
        (
            "usr/lib/extension-release.d/extension-release.other",
            release,
        ),
    ])
}

#[test]
fn a_directory_and_its_image_say_what_they_hold() {
    let project = built(HEAD, "");
    let digest = sha256(project.bytes(RAW));
    let common = [
        "name           demo\n",
        "version        1.10\n",
        "any node with systemd 252 or later",
        "runsc  gvisor 20260817.0\n",
        "runsc  io.containerd.runsc.v1  RuntimeClass gvisor",
        "runtime.feature.node.kubernetes.io/runsc=true",
        "example.org/pool=sandbox:NoSchedule",
    ];
    let inspect = |subject| {
        let verbose = project.run(&["inspect", "-v", subject]).succeeds();
        verbose.prints(&common).prints(&[&digest]);
        let run = project.run(&["inspect", subject]).succeeds();
        let mut numbers = run.stdout.split(|letter: char| !letter.is_ascii_hexdigit());
        assert!(numbers.all(|number| number.len() < 32), "{}", run.stdout);
        run.prints(&common)
    };
    inspect("output/demo").prints(&["amd64/demo.raw", "oci/"]);
    inspect("output/demo/manifest.json");
    let image = inspect(RAW).prints(&["squashfs, zstd", "install as     demo.raw", "ID=_any"]);
    assert!(!image.stdout.contains("/usr/share/demo"));
}

#[test]
fn it_says_what_a_node_must_have() {
    let project = Project::new();
    let mirror = project.gvisor_mirror("20260817.0");
    let body = "sources: {runsc: {gvisor: 20260817.0}}
handlers: {runsc: {type: gvisor, flags: {platform: kvm}}}";
    project.write("demo.yaml", format!("{HEAD}{body}\n"));
    project.build(&["--mirror", &mirror]).succeeds();
    let page = project.run(&["inspect", "output/demo"]).succeeds().stdout;
    let needs = page.split("\n\n").find(|part| part.starts_with("needs"));
    insta::assert_snapshot!(needs.unwrap(), @r"
    needs
      role       worker
      runtime    containerd
      for runsc  Linux 4.14.77 or later
      for runsc  containerd 1.7 or later
      for runsc  not containerd 2.0.0 to 2.0.5
      for runsc  not containerd 2.1.0 to 2.1.1
      for runsc  the device /dev/kvm
      for runsc  the sysctl user.max_user_namespaces at 2 or more
      for runsc  no SELinux labels on its pods
    ");
}

#[test]
fn json_has_the_manifests_keys_at_the_top() {
    let project = built(HEAD, "");
    let directory = project
        .run(&["inspect", "output/demo", "--json"])
        .succeeds()
        .json();
    for (key, value) in project
        .json("output/demo/manifest.json")
        .as_object()
        .unwrap()
    {
        assert_eq!(&directory[key], value, "{key}");
    }
    std::fs::rename(project.path(RAW), project.path("renamed")).unwrap();
    let image = project
        .run(&["inspect", "renamed", "--json"])
        .succeeds()
        .json();
    for key in [
        "schema",
        "name",
        "version",
        "base",
        "sources",
        "handlers",
        "labels",
        "accepted_by",
    ] {
        assert_eq!(image[key], directory[key], "{key}");
    }
    assert_eq!(image["image"]["sha256"], sha256(project.bytes("renamed")));
    assert_eq!(image["extension_release"]["ARCHITECTURE"], "x86-64");
}

#[test]
fn files_are_listed_for_each_architecture_from_either_image() {
    let head = HEAD.replace("amd64", "[amd64, arm64]");
    let project = built(&head, "");
    let files = |subject| {
        project
            .run(&["inspect", subject, "--files", "--json"])
            .succeeds()
            .json()["files"]
            .take()
    };
    let of_sysexts = files("output/demo");
    let text = json!({
        "arch": "arm64", "path": "/usr/share/demo/text", "mode": "0644",
        "type": "file", "size": 4, "sha256": sha256("text"),
    });
    assert!(
        of_sysexts.as_array().unwrap().contains(&text),
        "{of_sysexts:#}"
    );
    project
        .run(&["inspect", "output/demo", "--files"])
        .succeeds()
        .prints(&[
            "files for amd64",
            "files for arm64",
            "/usr/bin/\n",
            "/usr/share/demo/link -> text\n",
        ]);

    let mut manifest = project.json("output/demo/manifest.json");
    manifest["artifacts"]
        .as_array_mut()
        .unwrap()
        .retain(|artifact| artifact["kind"] != "sysext");
    project.write("output/demo/manifest.json", manifest.to_string());
    assert_eq!(files("output/demo"), of_sysexts);
}

#[test]
fn another_programs_sysext_shows_its_release_and_files() {
    let project = Project::new();
    project.write(
        "download.raw",
        foreign_with_release("ID=flatcar\nSYSEXT_LEVEL=1.0\nSYSEXT_VERSION_ID='2'\n"),
    );
    let run = project
        .run(&["inspect", "download.raw", "--files"])
        .succeeds();
    insta::assert_snapshot!(run.stdout, @r"
    name         other
    version      2
    built by     a program other than nodegraft
    accepted by  nodes whose os-release has ID=flatcar and SYSEXT_LEVEL=1.0
    image        squashfs, xz, 4 KiB
    install as   other.raw

    extension-release
      ID=flatcar
      SYSEXT_LEVEL=1.0
      SYSEXT_VERSION_ID=2

    files
      0755        /usr/
      0755        /usr/bin/
      0755  10 B  /usr/bin/to\u{1b}ol
      0755        /usr/lib/
      0755        /usr/lib/extension-release.d/
      0755  50 B  /usr/lib/extension-release.d/extension-release.other
    ");
    let report = project
        .run(&["inspect", "download.raw", "--json"])
        .succeeds()
        .json();
    assert_eq!(
        (&report["name"], &report["version"]),
        (&json!("other"), &json!("2"))
    );
}

#[test]
fn it_says_which_nodes_accept_an_image() {
    let project = Project::new();
    for (release, words) in [
        (
            "ID=debian\nVERSION_ID=\"13\"",
            "ID=debian and VERSION_ID=13",
        ),
        ("ID=arch", "ID=arch and no VERSION_ID"),
        (
            "ID=a\nVERSION_ID=1\nSYSEXT_LEVEL=2",
            "SYSEXT_LEVEL=2, or no level and VERSION_ID=1",
        ),
        ("VERSION_ID=13", "no node, since it has no ID"),
        ("ID=_any\nSYSEXT_SCOPE=initrd", "no booted node"),
    ] {
        project.write("other.raw", foreign_with_release(release));
        project
            .run(&["inspect", "other.raw"])
            .succeeds()
            .prints(&[words]);
    }
}

#[test]
fn what_is_no_image_gets_a_reason_and_a_next_step() {
    let project = built(HEAD, "");
    let image = project.bytes(RAW);
    let with_magic = |offset: usize, magic: &[u8]| [&vec![0; offset], magic, &[0; 4096]].concat();
    let mut damaged = image.clone();
    damaged[96..].fill(0xaa);
    project
        .write("empty.raw", "")
        .write("short.raw", &image[..image.len() / 2])
        .write("stub.raw", &image[..20])
        .write("damaged.raw", damaged)
        .write("bare.raw", foreign(&[("usr/bin/tool", "")]))
        .write("erofs.raw", with_magic(1024, &[0xe2, 0xe1, 0xf5, 0xe0]))
        .write("newer/manifest.json", r#"{"schema": 2}"#)
        .write("other/manifest.json", "[1, 2");
    for (subject, words) in [
        ("missing", "output/NAME"),
        ("output", "try `output/demo`"),
        ("output/demo/oci", "try `output/demo`"),
        ("demo.yaml", "not a system extension"),
        ("/dev/null", "regular file"),
        ("empty.raw", "not a system extension"),
        ("short.raw", "cut short"),
        ("stub.raw", "cut short"),
        ("damaged.raw", "the image is damaged"),
        ("bare.raw", "extension-release"),
        ("erofs.raw", "EROFS"),
        ("newer", "newer nodegraft"),
        ("other", "not a nodegraft manifest"),
    ] {
        let run = project.run(&["inspect", subject]).fails(&[subject, words]);
        assert_eq!(run.stdout, "");
    }
}

#[test]
fn a_manifest_cannot_point_out_of_its_directory() {
    let project = built(HEAD, "");
    let manifest = project.text("output/demo/manifest.json");
    project.write(
        "output/other/manifest.json",
        manifest.replace("amd64/demo.raw", "../demo/amd64/demo.raw"),
    );
    project
        .run(&["inspect", "output/other", "--files"])
        .fails(&["`..`"]);
}
