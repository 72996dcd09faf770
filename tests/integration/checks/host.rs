//! What a started unit needs of the node, and only a maintainer script would make.

use super::hints::Followed;
use super::*;

const STARTED: &str = "units: [a.service]";

fn unit(lines: &str) -> Item {
    Item::file(
        "usr/lib/systemd/system/a.service",
        format!("[Service]\n{lines}\n"),
    )
}

fn package(base: &str, postinst: &str, items: &[Item]) -> Case {
    let items = [&[Item::file("DEBIAN/postinst", postinst)], items].concat();
    let control = "Package: a\nVersion: 1\nArchitecture: amd64\n";
    Case::of_archive(base, "a.deb", deb(control, &with_a_file(&items)), STARTED)
}

pub fn hints(followed: &mut Followed) {
    let case = package(ANY, "adduser --system \"$(choose)\"", &[unit("User=agent")]);
    let keys = "host: {users: {agent: {}}}";
    let pasted = format!("{STARTED}\n{keys}");
    followed.edit(
        "unknown-account",
        &case,
        &format!("`{keys}`"),
        [STARTED, &pasted],
    );

    let name = "NAME=/etc/iscsi/initiatorname.iscsi";
    let items = [
        unit("ExecStartPre=/usr/lib/a/check"),
        Item::executable(
            "usr/lib/a/check",
            format!("#!/bin/sh\n{name}\ntest -f $NAME\n"),
        ),
    ];
    let case = package(
        ROOTFS,
        &format!("{name}\nname >$NAME\nchmod 600 $NAME"),
        &items,
    );
    let source = r"iscsi-name: {files: [{to: /usr/lib/tmpfiles.d/iscsi-name.conf, content: 'f /etc/iscsi/initiatorname.iscsi 0600 - - - InitiatorName=iqn.1993-08.org.debian:01:%m\n'}]}";
    let pasted = format!("  {source}\n{STARTED}");
    followed.edit(
        "unit-needs-file",
        &case,
        &format!("`{source}`"),
        [STARTED, &pasted],
    );

    let lines = "L /etc/kept - - - - /usr/share\nL+ \"/etc/resolv.conf\" - - - - /run/a\n";
    let case = Case::new(ANY, &[Item::file("usr/lib/tmpfiles.d/a.conf", lines)], "");
    case.fails("replaces-etc-file", &["the node's own /etc/resolv.conf"]);
    followed.paste(
        "replaces-etc-file",
        &case,
        "exclude: [/usr/lib/tmpfiles.d/a.conf]",
    );
}

#[test]
fn a_tmpfiles_line_may_delete_a_lock_file_in_etc_and_no_other() {
    let with = |line| Case::new(ANY, &[Item::file("usr/lib/tmpfiles.d/a.conf", line)], "");
    with("r! /etc/passwd.lock\n").passes("replaces-etc-file");
    with("r! /etc/passwd\n").fails("replaces-etc-file", &["the node's own /etc/passwd"]);
}

#[test]
fn an_account_may_come_from_the_base_the_image_or_the_recipe() {
    let with = |base, items: &[Item], rest: &str| {
        let case = Case::new(base, items, rest);
        case.write("root/etc/passwd", "root:x:0:0::/:\nown:x:1:1::/:\n");
        case
    };
    let sysusers = Item::file("usr/lib/sysusers.d/a.conf", "u \"agent\" -\n");
    with(ROOTFS, &[unit("User=agent")], STARTED).fails("unknown-account", &["the user `agent`"]);
    with(
        ROOTFS,
        &[unit("User=agent\nGroup=agent"), sysusers],
        STARTED,
    )
    .passes("unknown-account");
    with(ROOTFS, &[unit("User=own")], STARTED).passes("unknown-account");
    with(ROOTFS, &[unit("User=agent\nDynamicUser=yes")], STARTED).passes("unknown-account");
    with(ANY, &[unit("User=core")], STARTED).is_not_checked("unknown-account");
    let misspelt = "host: {users: {agent: {}}, directories: {/var/a: {owner: agnet}}}";
    with(ROOTFS, &[], misspelt).fails("unknown-account", &["/var/a needs the user `agnet`"]);
}

#[test]
fn a_file_that_the_unit_does_without_is_not_asked_for() {
    let script = "touch /etc/default/a /var/lib/a.stamp";
    package(ROOTFS, script, &[unit("EnvironmentFile=-/etc/default/a")]).passes("unit-needs-file");
    package(ROOTFS, script, &[unit("EnvironmentFile=/etc/default/a")])
        .fails("unit-needs-file", &["needs /etc/default/a"]);
}
