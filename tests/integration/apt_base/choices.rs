//! Which packages and versions are taken: what a profile assumes, `without`, conflicts and downgrades.

use testkit::Item;
use testkit::apt_repository::Suite;

use super::{Fixture, STATUS, status};

const DEBIAN: &str = "distro: debian, release: 13";

fn offering(packages: &[&str]) -> Fixture {
    let base = Fixture::new();
    base.publish(Suite::new("repo", "one").with(packages));
    base
}

#[test]
fn a_profile_assumes_systemd_and_the_essential_packages_and_no_more() {
    let base = offering(&[
        "open-iscsi 1; Depends: udev, systemd | other, libkmod2, libc6",
        "nftables 1; Depends: libbsd0, libtinfo6",
        "bash 1; Essential: yes; Depends: libtinfo6",
        "passwd 1; Priority: required; Depends: libbsd0",
        "udev 1; Depends: libkmod2",
        "systemd 1",
        "libbsd0 1",
        "libc6 1",
        "libkmod2 1",
        "libtinfo6 1",
    ]);
    base.recipe_with_suites(DEBIAN, "one", "apt: [open-iscsi]")
        .assert_takes(&["open-iscsi 1"]);
    base.recipe_with_suites(DEBIAN, "one", "apt: [nftables]")
        .assert_takes(&["libbsd0 1", "nftables 1"]);
}

#[test]
fn the_hints_of_setuid_file_change_one_mode_and_drop_one_dependency() {
    let setuid = |path| Item::file(path, "").mode(0o4755);
    let cifs = [
        setuid("./sbin/mount.cifs"),
        Item::file("./usr/bin/smbinfo", ""),
    ];
    let base = Fixture::new();
    base.publish(
        Suite::new("repo", "one")
            .with_files("cifs-utils 1; Depends: passwd, lib", &cifs)
            .with_files("passwd 1; Depends: pam", &[setuid("./usr/bin/passwd")])
            .with(&["lib 1", "pam 1"]),
    );
    let keys = [
        "modes: {/usr/sbin/mount.cifs: \"0755\"}",
        "without: [passwd]",
    ];
    base.recipe_with_suites(DEBIAN, "one", "apt: [cifs-utils]")
        .build_afresh()
        .fails(&keys);
    let source = format!("apt: [cifs-utils], {}", keys.join(", "));
    base.recipe_with_suites(DEBIAN, "one", &source);
    base.project.build(&["--strict"]).succeeds();
    let image = base.project.image();
    assert_eq!(
        image.payload(),
        [
            "/usr/bin/smbinfo",
            "/usr/sbin/mount.cifs",
            "/usr/share/lib/version"
        ]
    );
    assert_eq!(image.mode("/usr/sbin/mount.cifs"), 0o755);
}

#[test]
fn without_stands_in_for_a_missing_dependency_and_a_misspelling_is_pointed_out() {
    let base = offering(&["tool 1; Depends: gone, passwd", "passwd 1"]);
    base.build_afresh().fails(&["`without: [gone]`"]);
    base.want("[tool]\n    without: [gone, paswd]");
    base.assert_takes(&["passwd 1", "tool 1"])
        .says(&["warning", "did you mean `passwd`"]);
}

#[test]
fn a_package_that_breaks_the_bases_containerd_gives_way_to_another_version() {
    let base = offering(&[
        "tool 2; Breaks: containerd (<< 2.0)",
        "tool 1",
        "shim 1; Breaks: containerd (<< 2.0)",
    ]);
    base.write(STATUS, &status(&["containerd 1.7.24 amd64 installed"]));
    for nodes in ["rootfs: root", "distro: any, containerd: 1.7"] {
        base.recipe_with_suites(nodes, "one", "apt: [tool]")
            .assert_takes(&["tool 1"])
            .says(&["tool 2 conflicts with the base's containerd 1.7"]);
        base.recipe_with_suites(nodes, "one", "apt: [shim]")
            .build_afresh()
            .fails(&["shim 1 conflicts with the base's containerd", "demo.yaml:6"]);
    }
    base.recipe_with_suites("distro: any, containerd: 2.1", "one", "apt: [tool]")
        .assert_takes(&["tool 2"]);
}

#[test]
fn packages_that_exclude_each_other_are_refused_wherever_they_stand() {
    let base = offering(&[
        "chrony 1; Provides: time-daemon; Conflicts: time-daemon",
        "openntpd 1; Provides: time-daemon",
    ]);
    let conflict = "chrony 1 conflicts with openntpd 1";
    for sources in ["[chrony, openntpd]", "[chrony]\n  more: {apt: [openntpd]}"] {
        base.want(sources);
        base.build_afresh()
            .fails(&[conflict, "allow: [package-conflict]"]);
        base.want(&format!("{sources}\nallow: [package-conflict]"));
        base.assert_takes(&["chrony 1", "openntpd 1"]);
    }
    let chrony = status(&["chrony 1 amd64 installed"]);
    let chrony = chrony.replace("Version", "Conflicts: time-daemon\nVersion");
    base.write(STATUS, &chrony).want("[openntpd]");
    base.build_afresh()
        .fails(&["the base's chrony 1 conflicts"]);
}

#[test]
fn nothing_is_downgraded_unless_its_version_is_named() {
    let base = offering(&["tool 1", "old 1; Depends: tool (= 1)"]);
    base.write(STATUS, &status(&["tool 2 amd64 installed"]));
    base.build_afresh().fails(&["a downgrade", "`tool=1`"]);
    base.want("[old]");
    base.build_afresh().fails(&["the base has tool 2"]);
    base.want("[old, tool=1]");
    base.assert_takes(&["old 1", "tool 1"]);
}
