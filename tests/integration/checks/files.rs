//! Checks on paths, modes and links.

use super::*;

#[test]
fn stray_file() {
    Case::new(ANY, &[Item::file("bin/a", "")], "").passes("stray-file");
    Case::package(&[Item::file("etc/a.conf", "")]).passes("stray-file");
    for (item, words) in [
        (Item::file("etc/a.conf", ""), "outside /usr and /opt"),
        (Item::file("usr/lib/os-release", ""), "refuse the image"),
        (Item::file("usr/.wh.bin", ""), "deletion"),
        (
            Item::new("usr/pipe", tar::EntryType::Fifo, 0o644, ""),
            "pipe",
        ),
    ] {
        Case::new(ANY, &[item], "").fails("stray-file", &[words, "demo.yaml:6"]);
    }
}

#[test]
fn conflicting_files() {
    let case = Case::new(ANY, &[], "  b: {path: b}");
    case.write("b/usr/share/demo/note", "note");
    case.passes("conflicting-files");
    case.write("b/usr/share/demo/note", "other");
    let words = [
        "source `a` and source `b`",
        "/usr/share/demo/note",
        "demo.yaml:7",
    ];
    case.fails("conflicting-files", &words);
}

#[test]
fn reserved_path() {
    Case::new(ANY, &[], "").passes("reserved-path");
    for path in [
        "usr/lib/extension-release.d/extension-release.other",
        "usr/lib/nodegraft/v1/other/a",
    ] {
        Case::new(ANY, &[Item::file(path, "")], "").fails("reserved-path", &[path]);
    }
}

#[test]
fn shadows_base_file() {
    let check = "shadows-base-file";
    let same = [
        Item::executable("usr/bin/sh", static_elf("amd64", "sh")),
        Item::symlink("usr/bin/dash", "/usr/bin/sh"),
    ];
    let case = Case::new(ROOTFS, &same, "");
    case.symlink("root/usr/bin/dash", "sh");
    case.passes(check);
    for (item, words) in [
        (
            Item::executable("bin/sh", static_elf("amd64", "hs")),
            "a different file",
        ),
        (Item::file("usr/bin/sh/a", ""), "a different file"),
        (
            Item::symlink("usr/bin/sh", "../share/demo/note"),
            "a different file",
        ),
        (Item::file("usr/bin/dash", ""), "link to sh"),
        (Item::file("usr/games", ""), "directory"),
    ] {
        let case = Case::new(ROOTFS, &[item], "");
        case.symlink("root/usr/bin/dash", "sh")
            .write("root/usr/games/a", "");
        case.fails(check, &[words]);
    }
    Case::new(ANY, &same, "allow: [shadows-system-file]").is_not_checked(check);
    Case::new(ANY, &[Item::file("usr/sbin", "")], "").fails(check, &["link to bin"]);
    for directory in ["bin", "usr/bin", "usr/local/bin", "opt/cni/bin"] {
        Case::new(ANY, &[Item::file(directory, "")], "").fails(check, &["end its `to` with `/`"]);
    }
}

#[test]
fn missing_unit() {
    let units = [
        Item::file("lib/systemd/system/agent.service", ""),
        Item::file("lib/systemd/system/shim@.service", ""),
    ];
    Case::new(ANY, &units, "units: [agent.service, shim@1.service]").passes("missing-unit");
    Case::new(ANY, &units, "units: [agnet.service]").fails(
        "missing-unit",
        &["did you mean `agent.service`", "demo.yaml:7"],
    );
}

#[test]
fn unit_cannot_start() {
    let check = "unit-cannot-start";
    let case = |base, lines: &str| {
        let items = [
            Item::file(
                "lib/systemd/system/a.service",
                format!("[Service]\n{lines}\n"),
            ),
            Item::executable("usr/bin/agent", static_elf("amd64", "")),
            Item::file("etc/default/agent", ""),
        ];
        Case::new(base, &items, "units: [a.service]\nallow: [stray-file]")
    };
    let optional = "ExecStartPre=-/usr/bin/gone\nEnvironmentFile=-/etc/default/agent";
    case(
        ANY,
        &format!("{optional}\nExecStart=/gone\nExecStart=\nExecStart=+/bin/agent -v"),
    )
    .passes(check);
    case(ANY, "ExecStart=/usr/bin/other").is_not_checked(check);
    case(ROOTFS, "ExecStart=/usr/bin/other").fails(check, &["/usr/bin/other", "demo.yaml:7"]);
    case(ANY, "ExecStart=/usr/local/bin/agent").fails(check, &["has `usr/bin/agent`"]);
    let settings = case(ANY, "EnvironmentFile=/etc/default/agent");
    settings.passes(check);
    settings.edit("a.tar", "a.tar, etc: false");
    settings.fails(check, &["has `etc/default/agent`", "`etc: true`"]);
    let masked = [Item::symlink("lib/systemd/system/a.service", "/dev/null")];
    Case::new(ANY, &masked, "units: [a.service]").fails(check, &["masked"]);
}

#[test]
fn shadows_system_file() {
    let check = "shadows-system-file";
    let case = |base, path| Case::new(base, &[Item::file(path, "")], "");
    for path in [
        "lib/modules/6.1.0/modules.alias.bin",
        "usr/lib/udev/hwdb.bin",
        "usr/lib/x86_64-linux-gnu/gconv/gconv-modules",
        "usr/lib64/gconv/gconv-modules.cache",
        "usr/lib/locale/locale-archive",
        "usr/share/glib-2.0/schemas/gschemas.compiled",
        "usr/lib/sysimage/rpm/rpmdb.sqlite",
    ] {
        case(ANY, path).fails(check, &["index"]);
        case(ROOTFS, path).fails(check, &["index"]);
    }
    for path in [
        "lib/x86_64-linux-gnu/libc.so.6",
        "lib/systemd/systemd",
        "bin/sh",
    ] {
        case(ANY, path).fails(check, &["the node's own"]);
    }
    for path in ["lib/modules/6.1.0/extra/a.ko", "usr/lib/tool/libc.so.6"] {
        case(ANY, path).passes(check);
    }
}

#[test]
fn dangling_link() {
    let check = "dangling-link";
    let link = |path, target| [Item::symlink(path, target)];
    for (path, target) in [
        ("usr/bin/a", "/bin/sh"),
        ("usr/bin/a", "../share/demo"),
        ("usr/share/doc/a", "gone"),
        ("usr/lib/systemd/system/a.service", "/dev/null"),
    ] {
        Case::new(ROOTFS, &link(path, target), "").passes(check);
    }
    Case::new(ROOTFS, &link("usr/bin/a", "/etc/alternatives/a"), "").is_not_checked(check);
    Case::new(ANY, &link("usr/bin/a", "gone"), "").is_not_checked(check);
    Case::new(ANY, &link("usr/bin/a", "/lib/../share/demo/note"), "").passes(check);
    Case::new(ROOTFS, &link("usr/lib/a", "gone"), "").fails(check, &["/usr/lib/gone"]);
    Case::package(&link("usr/lib/a", "gone")).warns(check, &["/usr/lib/gone"]);
    Case::package(&link("usr/bin/a", "gone")).fails(check, &["/usr/bin/gone"]);
    let ring = [
        Item::symlink("usr/bin/a", "b"),
        Item::symlink("usr/bin/b", "a"),
    ];
    Case::new(ANY, &ring, "").fails(check, &["loop"]);
}

#[test]
fn setuid_file() {
    let case = |mode| Case::new(ANY, &[Item::file("usr/bin/a", "").mode(mode)], "");
    case(0o755).passes("setuid-file");
    case(0o4755).fails("setuid-file", &["/usr/bin/a is setuid"]);
    case(0o2755).fails("setuid-file", &["/usr/bin/a is setgid"]);
}

#[test]
fn world_writable() {
    let case = |mode| Case::new(ANY, &[Item::file("usr/bin/a", "").mode(mode)], "");
    case(0o664).passes("world-writable");
    case(0o666).fails("world-writable", &["/usr/bin/a", "0666"]);
}

#[test]
fn read_only_opt() {
    let items = [Item::file("opt/kata/a", "")];
    Case::new(ANY, &[], "").passes("read-only-opt");
    Case::new(ANY, &items, "outputs: {oci: {}}").passes("read-only-opt");
    Case::new(ANY, &items, "").fails("read-only-opt", &["/opt/cni/bin"]);
}

#[test]
fn a_named_package_may_replace_the_bases_and_a_dependency_may_not() {
    let case = Case::new(ROOTFS, &[], "  tools: {apt: [tool]}");
    let server = Server::directory(case.root().to_owned());
    let key = testkit::apt_repository::Key::new();
    testkit::apt_repository::Suite::new("repo", "bookworm")
        .with_files(
            "tool 2; Depends: lib (>= 2)",
            &[Item::file("./usr/bin/tool", "2")],
        )
        .with_files("lib 2", &[Item::file("./usr/lib/lib.dat", "2")])
        .publish(&case, &key);
    let installed = |name| {
        format!(
            "Package: {name}\nStatus: install ok installed\nVersion: 1\nArchitecture: amd64\n\n"
        )
    };
    case.write("root/etc/apt/trusted.gpg.d/archive.asc", key.armoured())
        .write(
            "root/etc/apt/sources.list",
            format!("deb {}/repo bookworm main\n", server.url),
        )
        .write(
            "root/var/lib/dpkg/status",
            installed("lib") + &installed("tool"),
        )
        .write(
            "root/var/lib/dpkg/info/tool:amd64.list",
            "/.\n/bin\n/bin/tool\n",
        )
        .write("root/var/lib/dpkg/info/lib.list", "/usr/lib/lib.dat\n")
        .write("root/usr/bin/tool", "2");
    case.passes("shadows-base-file");
    case.write("root/usr/bin/tool", "1");
    case.warns("shadows-base-file", &["another build of `tool`"]);
    case.write("root/usr/lib/lib.dat", "1");
    case.fails("shadows-base-file", &["/usr/lib/lib.dat"]);
    let sibling = installed("lib").replace("Version", "Source: tool (1)\nVersion");
    case.write("root/var/lib/dpkg/status", sibling + &installed("tool"));
    case.warns("shadows-base-file", &["another build of `tool`"]);
}

#[test]
fn packages_may_disagree_on_documentation() {
    let news = |text| [Item::file("usr/share/doc/a/NEWS", text)];
    let control = "Package: a\nVersion: 1\nArchitecture: all\n";
    let case = Case::of_archive(ANY, "a.deb", deb(control, &news("a")), "  b: {path: b.deb}");
    case.write("b.deb", deb(control, &news("b")));
    case.passes("conflicting-files");
}
