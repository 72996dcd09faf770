//! The base decides which nodes accept an image, and where files land.

use testkit::*;

const DEBIAN: &str = "ID=debian\nVERSION_ID=\"13\"\nVERSION_CODENAME=trixie\n";

/// A recipe that puts one file in /usr/sbin.
fn project(base: &str) -> Project {
    let project = Project::new();
    project.write("payload/usr/sbin/tool", "tool").write(
        "demo.yaml",
        format!("schema: 1\nname: demo\narch: amd64\nbase: {{{base}}}\nsources:\n  a: {{path: payload}}\n"),
    );
    project
}

/// The fields of the built image's extension-release that name a system.
fn matched_fields(project: &Project) -> String {
    project.build(&[]).succeeds();
    let image = project.image();
    let text = image.text("/usr/lib/extension-release.d/extension-release.demo");
    assert_contains(text, &["ARCHITECTURE=x86-64\n"]);
    let names_a_system = |line: &&str| {
        (["ID=", "VERSION_ID=", "SYSEXT_LEVEL="].iter()).any(|key| line.starts_with(key))
    };
    let mut fields: Vec<_> = text.lines().filter(names_a_system).collect();
    fields.sort();
    fields.join(" ")
}

#[test]
fn a_profile_gives_the_fields_that_its_nodes_match() {
    for (base, fields) in [
        ("distro: any", "ID=_any"),
        ("distro: debian", "ID=_any"),
        ("distro: debian, release: 13", "ID=debian VERSION_ID=13"),
        (
            "distro: debian, release: bookworm",
            "ID=debian VERSION_ID=12",
        ),
        ("distro: debian, release: sid", "ID=debian"),
        (
            "distro: ubuntu, release: 22.04",
            "ID=ubuntu VERSION_ID=22.04",
        ),
        (
            "distro: ubuntu, release: 24.10",
            "ID=ubuntu VERSION_ID=24.10",
        ),
        ("distro: flatcar", "ID=flatcar SYSEXT_LEVEL=1.0"),
        (
            "distro: flatcar, release: 4081.2.0",
            "ID=flatcar SYSEXT_LEVEL=1.0",
        ),
    ] {
        assert_eq!(matched_fields(&project(base)), fields, "{base}");
    }
}

#[test]
fn a_root_file_system_gives_its_own_fields() {
    for (os_release, fields) in [
        (DEBIAN, "ID=debian VERSION_ID=13"),
        ("ID='arch'\r\n", "ID=arch"),
        (
            "ID=flatcar\nVERSION_ID=4081.2.0\nSYSEXT_LEVEL=1.0\n",
            "ID=flatcar SYSEXT_LEVEL=1.0",
        ),
    ] {
        let project = project("rootfs: root");
        project.write("root/usr/lib/os-release", os_release);
        assert_eq!(matched_fields(&project), fields);
    }
}

#[test]
fn an_os_release_saved_by_windows_is_read() {
    let text = format!("\u{feff}{}", DEBIAN.replace('\n', " \r\n"));
    let wide = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [wide, Vec::from(text.trim_end())] {
        let project = project("rootfs: root");
        project.write("root/usr/lib/os-release", bytes);
        assert_eq!(matched_fields(&project), "ID=debian VERSION_ID=13");
    }
}

#[test]
fn a_directory_and_a_tar_give_the_same_image_and_keep_links_inside() {
    let directory = project("rootfs: root");
    directory
        .write("root/usr/lib/os-release", "ID=other\nVERSION_ID=1\n")
        .symlink("root/etc/os-release", "/usr/lib/os-release")
        .symlink("root/usr/sbin", "bin");
    let archive = project("rootfs: root");
    let items = [
        Item::file("./usr/lib/os-release", "ID=other\nVERSION_ID=1\n"),
        Item::symlink("./etc/os-release", "/usr/lib/os-release"),
        Item::symlink("./usr/sbin", "bin"),
    ];
    archive.write("root", gzip(&tar(&items)));
    for project in [&directory, &archive] {
        assert_eq!(matched_fields(project), "ID=other VERSION_ID=1");
        assert_eq!(project.image().payload(), ["/usr/bin/tool"]);
    }
    assert_eq!(directory.image(), archive.image());
}

#[test]
fn sbin_is_kept_only_where_it_is_known_to_be_a_directory() {
    for (base, path) in [
        ("distro: any", "/usr/bin/tool"),
        ("distro: flatcar", "/usr/bin/tool"),
        ("distro: debian, release: 13", "/usr/sbin/tool"),
    ] {
        let project = project(base);
        project.build(&[]).succeeds();
        assert_eq!(project.image().payload(), [path], "{base}");
    }
}

#[test]
fn a_base_that_cannot_be_used_is_refused_with_its_line() {
    for (base, words) in [
        ("distro: flatcat", "did you mean `flatcar`"),
        ("distro: plan9", "any, amazon-linux"),
        ("distro: debian, release: trixy", "did you mean `trixie`"),
        ("distro: ubuntu, release: 24", "24.10"),
        ("distro: any, release: 13", "`any` has no releases"),
        ("rootfs: nowhere", "cannot read nowhere"),
        ("rootfs: payload", "os-release"),
        ("rootfs: demo.yaml", "not a tar archive"),
        ("rootfs: nameless", "has no `ID`"),
    ] {
        let project = project(base);
        project.write("nameless/etc/os-release", "NAME=x\n");
        project
            .run(&["check", "demo.yaml"])
            .fails(&[words, "demo.yaml:4"]);
    }
}
