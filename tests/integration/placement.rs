//! Where a source's files land.

use testkit::*;

use crate::archives::project_with;

/// Builds one archive with these `files`.
fn build(items: &[Item], files: &str) -> (Project, Run) {
    let project = Project::new();
    project.write("a.tar", tar(items));
    project.recipe(&format!(
        "sources:\n  a:\n    path: a.tar\n    files: {files}"
    ));
    let run = project.build(&[]);
    (project, run)
}

fn placed(items: &[Item], files: &str) -> Image {
    let (project, run) = build(items, files);
    run.succeeds();
    project.image()
}

fn release() -> Vec<Item> {
    ["v1/bin/a", "v1/bin/b", "v1/bin/sub/c", "v1/README", "v1/["]
        .map(|name| Item::file(name, name))
        .into()
}

#[test]
fn from_and_to_choose_files_and_directories() {
    for (files, expected) in [
        ("[{from: v1/bin/a, to: /usr/x}]", &["/usr/x"][..]),
        ("[{from: ./v1/bin/a, to: /usr/x/}]", &["/usr/x/a"]),
        ("[{from: '*/README', to: /usr/x}]", &["/usr/x"]),
        (
            "[{from: 'v1/bin/*', to: /usr/x/}]",
            &["/usr/x/a", "/usr/x/b", "/usr/x/sub/c"],
        ),
        (
            "[{from: 'v1/bin/**', to: /usr/x/}]",
            &["/usr/x/a", "/usr/x/b", "/usr/x/sub/c"],
        ),
        (
            "[{from: '**/{a,c}', to: /usr/x/}]",
            &["/usr/x/a", "/usr/x/c"],
        ),
        ("[{from: v1/bin/sub, to: /usr/x}]", &["/usr/x/c"]),
        ("[{from: v1/bin/sub, to: /usr/x/}]", &["/usr/x/sub/c"]),
        ("[{from: v1/bin/sub/, to: /usr/x/}]", &["/usr/x/c"]),
        ("[{from: 'v1/\\[', to: /usr/x/}]", &["/usr/x/["]),
        (
            "[{to: /usr/x/}]",
            &[
                "/usr/x/v1/README",
                "/usr/x/v1/[",
                "/usr/x/v1/bin/a",
                "/usr/x/v1/bin/b",
                "/usr/x/v1/bin/sub/c",
            ],
        ),
    ] {
        assert_eq!(placed(&release(), files).payload(), expected, "{files}");
    }
}

#[test]
fn a_rule_that_cannot_be_met_says_why() {
    for (files, words) in [
        (
            "[{from: bin/a, to: /usr/x}]",
            &["matches nothing", "did you mean `v1/bin/a`?", "demo.yaml:8"][..],
        ),
        (
            "[{from: 'lib/*', to: /usr/x/}]",
            &["matches nothing", "v1/README"],
        ),
        (
            "[{from: 'v1/bin/*', to: /usr/x}]",
            &["several files would become /usr/x", "end `to` with `/`"],
        ),
        ("[{to: /usr/x}]", &["several files would become /usr/x"]),
        ("[{from: v1/README, to: /etc/x}]", &["stray-file", "/etc/x"]),
        (
            "[{from: v1/README, to: /usr/x/, unpack: true}]",
            &["no archive"],
        ),
        (
            "[{from: v1/bin/a, to: /usr/x}, {from: v1/bin/b, to: /usr/x}]",
            &["gives /usr/x twice"],
        ),
    ] {
        build(&release(), files).1.fails(words);
    }
}

#[test]
fn content_links_and_modes_are_as_written() {
    let image = placed(
        &release(),
        r#"[{from: 'v1/bin/?', to: /usr/x/, mode: "0750"}, {content: "{arch}\n", to: /usr/x/b}, {link: a, to: /usr/x/l}]"#,
    );
    assert_eq!(image.payload(), ["/usr/x/a", "/usr/x/b", "/usr/x/l -> a"]);
    assert_eq!(
        (
            image.mode("/usr/x/a"),
            image.mode("/usr/x/b"),
            image.text("/usr/x/b")
        ),
        (0o750, 0o644, "{arch}\n")
    );
}

#[test]
fn an_archives_only_file_needs_no_from() {
    let image = placed(
        &[Item::directory("d/"), Item::file("d/youki", "y")],
        "[{to: /usr/bin/y}]",
    );
    assert_eq!(image.text("/usr/bin/y"), "y");
}

#[test]
fn old_top_directories_move_under_usr_and_links_keep_their_meaning() {
    let items = [
        Item::file("bin/a", "a"),
        Item::file("sbin/b", "b"),
        Item::file("usr/sbin/c", "c"),
        Item::file("lib/x/d", "d"),
        Item::file("usr/share/e", "e"),
        Item::symlink("lib64/d", "../lib/x/d"),
        Item::symlink("bin/e", "../usr/share/e"),
        Item::symlink("usr/bin/a", "/bin/a"),
        Item::symlink("usr/sbin/a", "../bin/a"),
        Item::symlink("lib32", "usr/lib32"),
        Item::directory("etc/"),
        Item::directory("opt/"),
    ];
    let project = project_with(&tar(&items));
    project.build(&[]).succeeds();
    let image = project.image();
    let expected = [
        "/usr/bin/a",
        "/usr/bin/b",
        "/usr/bin/c",
        "/usr/bin/e -> /usr/share/e",
        "/usr/lib/x/d",
        "/usr/lib64/d -> ../lib/x/d",
        "/usr/share/e",
    ];
    assert_eq!(image.payload(), expected);
    assert!(
        ["/usr/sbin", "/opt", "/etc", "/bin"]
            .iter()
            .all(|path| !image.0.contains_key(*path))
    );
}

#[test]
fn placement_follows_the_bases_own_links() {
    let project = Project::new();
    project.write("root/usr/lib/os-release", "ID=other\nVERSION_ID=1\n");
    project
        .symlink("root/usr/lib64", "lib")
        .write("root/usr/sbin/init", "");
    project
        .write("a/lib64/one", "1")
        .write("a/sbin/two", "2")
        .symlink("a/usr/lib64", "lib");
    project.write(
        "demo.yaml",
        "schema: 1\nname: demo\narch: amd64\nbase: {rootfs: root}\nsources: {a: {path: a}}\n",
    );
    project.build(&[]).succeeds();
    assert_eq!(project.image().payload(), ["/usr/lib/one", "/usr/sbin/two"]);
}

#[test]
fn a_package_leaves_out_what_a_sysext_cannot_hold_whichever_source_brings_it() {
    let package = deb(
        "",
        &[
            Item::file("./etc/a.conf", ""),
            Item::file("./usr/share/a", "a"),
        ],
    );
    let project = Project::new();
    project
        .write("a.deb", &package)
        .write("debs.tgz", gzip(&tar(&[Item::file("v1/a.deb", &package)])));
    for source in [
        "{path: a.deb}",
        "{path: debs.tgz, files: [{from: '*/*.deb', to: /, unpack: true}]}",
    ] {
        project
            .recipe(&format!("sources: {{a: {source}}}"))
            .build(&[])
            .succeeds();
        assert_eq!(project.image().payload(), ["/usr/share/a"]);
        assert_eq!(
            project.json("output/demo/manifest.json")["sources"][0]["left_out"],
            serde_json::json!(["/etc/a.conf"])
        );
    }
}

#[test]
fn a_plain_file_needs_a_place_and_an_archive_can_be_kept_whole() {
    let project = Project::new();
    let archive = gzip(&tar(&release()));
    project
        .write("tool", "text")
        .write("a.tgz", &archive)
        .write("tool.gz", gzip(b"text"));
    project
        .recipe("sources: {a: {path: tool}}")
        .build(&[])
        .fails(&["needs a place", "files:"]);
    project.recipe(
        "sources:
  a: {path: tool, files: [{to: /usr/share/}]}
  b: {path: a.tgz, unpack: false, files: [{to: /usr/share/}]}
  c: {path: tool.gz, files: [{to: /usr/share/unpacked, unpack: true}]}",
    );
    project.build(&[]).succeeds();
    let image = project.image();
    assert_eq!(
        (
            image.text("/usr/share/tool"),
            image.text("/usr/share/unpacked")
        ),
        ("text", "text")
    );
    assert_eq!(image.bytes("/usr/share/a.tgz"), archive);
}

#[test]
fn a_directory_gives_plain_modes_and_only_what_is_taken_counts() {
    use std::os::unix::fs::PermissionsExt;
    let project = Project::new();
    for (name, mode) in [
        ("my files/é/private", 0o600),
        ("my files/é/program", 0o4777),
    ] {
        project.write(name, "x");
        std::fs::set_permissions(project.path(name), std::fs::Permissions::from_mode(mode))
            .unwrap();
    }
    project.recipe("sources: {a: {path: ., files: [{from: 'my files/é/*', to: /usr/x/}]}}\nallow: [private-file]");
    project.build(&[]).succeeds();
    let (image, first) = (project.image(), project.digests("output"));
    assert_eq!(
        (image.mode("/usr/x/private"), image.mode("/usr/x/program")),
        (0o644, 0o755)
    );
    project.build(&[]).succeeds();
    assert_eq!(project.digests("output"), first);
    project
        .write("my files/é/private", "y")
        .build(&[])
        .succeeds();
    assert_eq!(project.image().text("/usr/x/private"), "y");
}

#[test]
fn a_source_has_the_recipes_version_only_if_its_address_does() {
    let project = Project::new();
    let source = |name| format!("{{path: {name}, files: [{{to: /usr/share/}}]}}");
    project.write("a-1.21", "").write("b-2.bin", "");
    project.recipe(&format!(
        "version: 2\nsources: {{a: {}, b: {}}}",
        source("a-1.21"),
        source("b-2.bin")
    ));
    project.build(&[]).succeeds();
    let sources = &project.json("output/demo/manifest.json")["sources"];
    assert_eq!(
        [&sources[0]["version"], &sources[1]["version"]].map(|version| version.as_str()),
        [None, Some("2")]
    );
}

#[test]
fn a_pipe_is_neither_a_source_nor_a_place_for_a_bundle() {
    use rustix::fs::{CWD, FileType, Mode, mknodat};
    let project = Project::new();
    mknodat(CWD, project.path("pipe"), FileType::Fifo, Mode::RWXU, 0).unwrap();
    project
        .recipe("sources: {a: {path: pipe}}")
        .build(&[])
        .fails(&["pipe is not a regular file"]);
    project
        .recipe("handlers: {a: {type: runc}}")
        .run(&["bundle", "demo.yaml", "-o", "pipe"])
        .fails(&["pipe is not a regular file"]);
}
