//! Each failure gives exit status 1 and its own cause, and leaves nothing but the logs.

use std::path::Path;

use serde_json::Value;

use super::{add_extension, alter_cloud_disk};
use crate::baking::{HEAD, disk, results, run};
use testkit::{Project, assert_contains, noise};

fn project() -> Project {
    let project = Project::new();
    add_extension(&project, "extra", HEAD);
    project.symlink("cloud.qcow2", disk("cloud").to_str().unwrap());
    project
}

/// The text of a log that a failed test has kept.
fn log(report: &Value, name: &str) -> String {
    let file = Path::new(report["logs"].as_str().unwrap()).join(name);
    String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned()
}

#[test]
fn an_image_that_does_not_fit_the_disk_leaves_the_last_output() {
    let project = project();
    add_extension(&project, "older", &HEAD.replace("13", "12"));
    add_extension(&project, "other", &HEAD.replace("amd64", "arm64"));
    project.write("node.raw", "the last output");
    let bake = |name, disk| {
        let bake = format!("nodegraft bake output/{name} --disk {disk} -o node.raw");
        run(&project, &bake)
    };
    bake("other", "cloud.qcow2").fails(&["built for the architecture arm64"]);

    let test = "nodegraft test output/older --disk cloud.qcow2 --junit junit.xml";
    let cause = "VERSION_ID is '12' in the image and '13' on the node";
    run(&project, test).fails(&[cause]);
    run(&project, "junitparser verify junit.xml").exits(1);
    assert_contains(&project.text("junit.xml"), &["VERSION_ID"]);

    project.write("fstab", "UUID=00000000 /var ext4 defaults 0 0\n");
    alter_cloud_disk(&project, "cd /etc\nrm fstab\nwrite fstab fstab\n");
    bake("extra", "disk.raw").fails(&["a file system on /var that cannot be found"]);

    project.write("noise", noise(1, 60 << 20));
    let source = "sources: {noise: {path: noise, files: [{to: /usr/share/noise}]}}\n";
    add_extension(&project, "large", &format!("{HEAD}{source}"));
    bake("large", disk("split").to_str().unwrap())
        .fails(&["need 61.", "MiB in /var/lib/extensions, and the disk has"]);

    let cramped = "unshare --mount sh -ec 'mount -t tmpfs -o size=8M tmpfs tmp
        nodegraft bake output/large --disk cloud.qcow2 -o node.raw'";
    run(&project, cramped).fails(&["/tmp has no room for 61."]);

    assert_eq!(project.text("node.raw"), "the last output");
    run(&project, "rmdir tmp; ! ls -A | grep partial").succeeds();
}

#[test]
fn a_handler_and_a_unit_that_cannot_start_fail_beside_one_that_can() {
    let project = project();
    project
        .write_executable(
            "runtime",
            "#!/bin/sh\necho '<broken> & so on' >&2\nexit 1\n",
        )
        .write(
            "agent.service",
            "[Service]\nExecStart=/bin/sh -c 'echo no licence; exit 3'\n",
        );
    let recipe = format!(
        "{HEAD}name: broken
sources:
  runtime: {{path: runtime, files: [{{to: /usr/bin/broken}}]}}
  agent: {{path: agent.service, files: [{{to: /usr/lib/systemd/system/agent.service}}]}}
handlers: {{broken: {{type: runc, binary: /usr/bin/broken}}}}
units: [agent.service]
"
    );
    project.write("broken.yaml", recipe);
    project.run(&["build", "broken.yaml"]).succeeds();
    let test = "nodegraft test output --disk cloud.qcow2 --json --junit junit.xml";
    let ended = run(&project, test).fails(&[
        "the handler broken is not proven: ",
        "/usr/bin/broken did not terminate successfully",
        "no licence",
    ]);
    let report = ended.json();
    let expected = [
        "proven boot",
        "failed agent.service",
        "failed broken",
        "unproven broken",
        "proven extra",
        "proven extra",
    ];
    assert_eq!(results(&report), expected);
    assert_contains(&log(&report, "console.log"), &["always-fails.service"]);
    assert_contains(&log(&report, "journal.log"), &["probe-broken"]);
    run(&project, "junitparser merge junit.xml -")
        .succeeds()
        .prints(&["failures=\"3\"", "no licence"]);
}

#[test]
fn a_disk_that_does_not_boot_says_where_it_stopped() {
    let project = project();
    let test = |options: &str, cause: &str| {
        let test = format!("nodegraft test output/extra --json {options}");
        let report = run(&project, &test).fails(&[cause]).json();
        let expected = ["failed boot", "unproven extra", "unproven extra"];
        assert_eq!(results(&report), expected);
        report
    };
    let fstab =
        "LABEL=absent /srv ext4 x-systemd.device-timeout=1 0 0\nLABEL=root / ext4 defaults\n";
    project.write("fstab", fstab);
    alter_cloud_disk(&project, "cd /etc\nrm fstab\nwrite fstab fstab\n");
    let report = test("--disk disk.raw", "emergency mode");
    assert_contains(&log(&report, "journal.log"), &["srv.mount"]);

    run(&project, "mdel -i disk.raw@@1M ::EFI/BOOT/BOOTX64.EFI").succeeds();
    let report = test("--disk disk.raw", "the firmware finds nothing to boot");
    assert_contains(&log(&report, "console.log"), &["BdsDxe"]);

    let options = "--disk cloud.qcow2 --time-limit 1 --logs kept";
    assert_eq!(test(options, "the time limit is over")["logs"], "kept");
    assert!(project.path("kept/console.log").is_file());
}

#[test]
fn an_interrupt_leaves_no_process_no_mount_and_no_file() {
    let project = project();
    project.write("interrupt.sh", include_str!("interrupt.sh"));
    run(&project, "source interrupt.sh").succeeds();
}
