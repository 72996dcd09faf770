//! Roots that either installer of release 0.1.0 has left, whole or in the middle of a change.

use std::process::Command;

use super::*;

/// Runs a script of an output on `root/`.
fn install_sh(project: &Project, output: &str, command: &str) -> Run {
    let script = format!("{output}/install/install.sh");
    let mut shell = Command::new("/bin/sh");
    Run::of(
        shell
            .args([&script, command, "--root", "root"])
            .current_dir(project.root()),
    )
}

/// The first release's files, with a version 2 of its extension, and `root/` as a copy of one of its roots.
fn with_first_root(name: &str) -> Project {
    let project = testkit::golden();
    fs::rename(project.path(name), project.path("root")).unwrap();
    build(&project, "demo", "2", "");
    project
}

#[test]
fn either_entry_point_upgrades_rolls_back_and_removes_what_either_installed() {
    for first_root in ["with-image", "rootfs"] {
        for uses_script in [false, true] {
            let project = with_first_root(first_root);
            let bare = testkit::golden().digests("rootfs");
            if first_root == "rootfs" {
                // The old script wants a systemd-sysext that can be run.
                project.write_executable(
                    "root/usr/bin/systemd-sysext",
                    project.bytes("root/usr/bin/systemd-sysext"),
                );
                install_sh(&project, "built/demo", "install").succeeds();
            }
            let run = |command, argument| {
                if uses_script {
                    install_sh(&project, "2/demo", command).succeeds();
                } else {
                    node(&project, &[command, argument], &[]).succeeds();
                }
            };
            run("install", "2/demo");
            assert_eq!(project.bytes(IMAGE), project.bytes("2/demo/amd64/demo.raw"));
            run("rollback", "demo");
            assert_eq!(
                project.bytes(IMAGE),
                project.bytes("built/demo/amd64/demo.raw")
            );
            run("remove", "demo");
            assert_eq!(project.digests("root"), bare, "{first_root} {uses_script}");
        }
    }
}

#[test]
fn a_change_that_its_record_has_as_pending_is_settled() {
    const RECORD: &str = "root/var/lib/nodegraft/record.json";
    for (step, expected) in [
        ("placing", "built/demo"),
        ("undoing", "built/demo"),
        ("done", "2/demo"),
    ] {
        let project = with_first_root("with-image");
        let set_aside = format!(
            "root/var/lib/extensions/.#nodegraft-old-{}",
            &sha256("demo.raw")[..16]
        );
        fs::rename(project.path(IMAGE), project.path(&set_aside)).unwrap();
        project.write(IMAGE, project.bytes("2/demo/amd64/demo.raw"));
        let place = "/var/lib/extensions/demo.raw";
        let mut record = project.json(RECORD);
        record["pending"] = json!({
            "name": "demo",
            "step": step,
            "swap": {"placed": place, "displaced": [place], "sidecars": [], "root_hash": null},
            "activation": null,
        });
        project.write(RECORD, record.to_string());

        remove(&project, "other").fails(&["not installed"]);
        assert_eq!(
            project.bytes(IMAGE),
            project.bytes(&format!("{expected}/amd64/demo.raw")),
            "{step}"
        );
        assert!(!stands(&project, &set_aside) && !stands(&project, RECORD));
    }
}
