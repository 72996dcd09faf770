//! `exclude`, `modes`, waivers for single paths and `--strict`; and what a selection leaves behind.

use super::*;

fn with_keys(base: &str, items: &[Item], keys: &str) -> Case {
    let case = Case::new(base, items, "");
    case.edit("a.tar", &format!("a.tar, {keys}"));
    case
}

fn files_of(case: &Case) -> Vec<String> {
    let image = case.image();
    let names = image.0.keys().filter(|path| path.ends_with(".txt"));
    names.cloned().collect()
}

#[test]
fn exclude_leaves_out_what_it_names_and_takes_the_rest_as_before() {
    let names = [
        "lib/a.txt",
        "usr/share/doc/b.txt",
        "usr/share/doc/deep/c.txt",
        "usr/share/d.txt",
    ];
    let items = names.map(|name| Item::file(name, ""));
    for (keys, left) in [
        (
            "exclude: ['usr/share/doc/**']",
            &["/usr/lib/a.txt", "/usr/share/d.txt"][..],
        ),
        (
            "exclude: [usr/share/doc/, usr/lib/a.txt]",
            &["/usr/share/d.txt"],
        ),
        (
            "exclude: ['**/[bc].txt', /lib/a.txt]",
            &["/usr/share/d.txt"],
        ),
        ("exclude: usr, files: {to: /usr/x/}", &["/usr/x/lib/a.txt"]),
        (
            "exclude: /usr/x/usr, files: {to: /usr/x/}",
            &["/usr/x/lib/a.txt"],
        ),
        (
            "exclude: usr, files: {to: /usr/only.txt}",
            &["/usr/only.txt"],
        ),
    ] {
        let case = with_keys(ANY, &items, keys);
        case.build(&["--strict"]).succeeds();
        assert_eq!(files_of(&case), left, "{keys}");
    }
    with_keys(ANY, &items, "exclude: ['!a']")
        .build(&[])
        .fails(&["demo.yaml:6", "`!`"]);
}

#[test]
fn what_a_directory_excludes_is_no_input() {
    let case = Case::new(ANY, &[], "  b: {path: b, exclude: '**/*.log'}");
    case.write("b/usr/share/b.txt", "").build(&[]).succeeds();
    let before = case.digests("output");
    case.write("b/usr/share/build.log", "")
        .build(&[])
        .succeeds();
    assert_eq!(case.digests("output"), before);
}

#[test]
fn modes_changes_modes_and_selects_nothing() {
    let items = ["sbin/mount.a", "sbin/mount.b", "usr/lib/a/c"]
        .map(|name| Item::file(name, "").mode(0o4755));
    let keys = "modes: {/usr/sbin/mount.a: '0750', '/sbin/mount.*': 755, '/usr/lib/a/**': '0600', /usr/lib/a: '0700'}";
    let case = with_keys(ANY, &items, keys);
    case.passes("setuid-file");
    let image = case.image();
    let paths = [
        "/usr/bin/mount.a",
        "/usr/bin/mount.b",
        "/usr/lib/a/c",
        "/usr/share/demo/note",
    ];
    assert_eq!(
        paths.map(|path| image.mode(path)),
        [0o750, 0o755, 0o600, 0o644]
    );
    let raw = std::io::Cursor::new(case.bytes("output/demo/amd64/demo.raw"));
    let raw = backhand::FilesystemReader::from_reader(raw).unwrap();
    let directory = raw.files().find(|node| node.fullpath.ends_with("lib/a"));
    assert_eq!(directory.unwrap().header.permissions & 0o7777, 0o700);
    for (keys, words) in [
        ("modes: {/usr/bin/gone: '0755'}", "matches no file"),
        ("modes: {/usr/share: '0700'}", "the node's own directory"),
        ("modes: {/usr/share/demo/note: rwx}", "is not a mode"),
    ] {
        with_keys(ANY, &[], keys)
            .build(&[])
            .fails(&["demo.yaml:6", words]);
    }
}

#[test]
fn a_program_that_becomes_a_command_is_executable() {
    let items = [
        Item::file("tool", static_elf("amd64", "")),
        Item::file("script", "#!/bin/sh\n"),
        Item::file("README", ""),
    ];
    for (name, bytes) in [("a.zip", zip(&items)), ("a.tar", tar(&items))] {
        let case = Case::of_archive(ANY, name, bytes, "");
        case.edit(
            name,
            &format!("{name}, files: [{{to: /usr/bin/}}, {{to: /usr/share/a/}}]"),
        );
        case.build(&[]).succeeds();
        let image = case.image();
        let paths = [
            "/usr/bin/tool",
            "/usr/bin/script",
            "/usr/bin/README",
            "/usr/share/a/script",
        ];
        assert_eq!(
            paths.map(|path| image.mode(path)),
            [0o755, 0o755, 0o644, 0o644]
        );
    }
}

#[test]
fn a_waiver_for_a_path_covers_no_other() {
    let items =
        ["usr/sbin/mount.nfs", "usr/bin/passwd"].map(|name| Item::file(name, "").mode(0o4755));
    let case = Case::new(ANY, &items, "allow: [setuid-file=/usr/sbin/mount.nfs]");
    let ended = case
        .build(&[])
        .fails(&["`allow: [setuid-file=/usr/bin/passwd]`"]);
    assert!(!ended.stderr.contains("mount.nfs is"), "{}", ended.stderr);
    case.edit("mount.nfs]", "mount.nfs, 'setuid-file=/usr/bin/pass*']");
    case.gives("setuid-file", "waived");
    assert_eq!(case.image().mode("/usr/bin/passwd"), 0o4755);
    Case::new(ANY, &[], "allow: ['setuid-file=']")
        .build(&[])
        .fails(&["demo.yaml:7", "names no file"]);
}

#[test]
fn strict_fails_on_a_warning_that_is_not_waived_and_writes_nothing() {
    let case = Case::new("distro: ubuntu", &[], "");
    for command in ["check", "build"] {
        case.run(&[command, "demo.yaml", "--strict"])
            .fails(&["excluded-release", "`--strict`"]);
    }
    assert!(!case.path("output/demo").exists() && !case.path("demo.lock").exists());
    case.edit("sources:", "allow: [excluded-release]\nsources:");
    for command in ["check", "build"] {
        case.run(&[command, "demo.yaml", "--strict"]).succeeds();
    }
}

#[test]
fn what_a_program_had_in_its_source_must_come_along() {
    let needs = [("libc.so.6", None), ("liba.so.1", None)];
    let musl = Elf {
        interpreter: Some("/lib/ld-musl-x86_64.so.1"),
        ..Elf::default()
    };
    let items = [
        Item::symlink("bin/link", "../libexec/tool"),
        Item::executable("libexec/tool", static_elf("amd64", "")),
        Item::executable("bin/dynamic", Elf::program(&needs).bytes()),
        Item::executable("bin/usual", Elf::program(&needs[..1]).bytes()),
        Item::executable("bin/musl", musl.bytes()),
        Item::executable("bin/script", "#!/usr/bin/env lua\n"),
        Item::executable("bin/lua", static_elf("amd64", "")),
        Item::file("lib/liba.so.1", Elf::default().bytes()),
        Item::file("lib/libc.so.6", Elf::default().bytes()),
        Item::file("lib/ld-musl-x86_64.so.1", Elf::default().bytes()),
    ];
    let taking = |name: &str| {
        with_keys(
            ANY,
            &items,
            &format!("files: {{from: bin/{name}, to: /usr/bin/}}"),
        )
    };
    for (name, check, dropped) in [
        ("link", "dangling-link", "`libexec/tool`"),
        ("dynamic", "missing-library", "`lib/liba.so.1`"),
        ("musl", "missing-interpreter", "`lib/ld-musl-x86_64.so.1`"),
        ("script", "missing-interpreter", "`bin/lua`"),
    ] {
        taking(name).fails(check, &[dropped]);
    }
    taking("usual").build(&["--strict"]).succeeds();

    let directory = Case::new(
        ANY,
        &[],
        "  b: {path: b, files: {from: tool, to: /usr/bin/}}",
    );
    directory
        .write("b/tool-1.0", "")
        .symlink("b/tool", "tool-1.0");
    directory.fails("dangling-link", &["`tool-1.0` of source `b`"]);
    let unfilled = [Item::symlink(
        "usr/lib/kata/configuration.toml",
        "gone.toml",
    )];
    Case::new(ANY, &unfilled, "").fails("dangling-link", &["/usr/lib/kata/gone.toml"]);
}
