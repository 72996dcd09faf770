//! What `bake` and `test` refuse before they start libguestfs or QEMU. `tests/lab/baking.rs` has the rest.

use std::fs;

use testkit::{Project, Run, assert_contains, gzip};

fn project() -> Project {
    let project = Project::new();
    project.recipe("handlers: {extra: {type: runc}}");
    project.build(&[]).succeeds();
    project.write("disk.raw", [0; 512]);
    project
}

fn run(project: &Project, line: &str) -> Run {
    project.run(&Vec::from_iter(line.split(' ')))
}

#[test]
fn one_message_names_every_missing_program_and_its_package() {
    let project = project();
    let bake = "bake output/demo --disk disk.raw -o baked.qcow2";
    let baking = run(&project, bake).fails(&[
        "this machine lacks guestfish, fusermount, qemu-img\n",
        "`apt-get install guestfish fuse3 qemu-utils`",
        "`dnf install libguestfs fuse qemu-img`",
    ]);
    assert_eq!(baking.stderr.matches("error").count(), 1);
    run(&project, "test --disk disk.raw").fails(&[
        "lacks guestfish, fusermount, qemu-img, qemu-system-",
        "apt-get install guestfish fuse3 qemu-utils qemu-system-",
    ]);

    project
        .write_executable("bin/guestfish", "")
        .write_executable("bin/fusermount", "")
        .write("bin/qemu-img", "not executable");
    let mut command = project.command(&Vec::from_iter(bake.split(' ')));
    Run::of(command.env("PATH", project.path("bin"))).fails(&["lacks qemu-img\n"]);
    assert!(!project.path("baked.qcow2").exists());
}

#[test]
fn the_disk_is_never_written_under_another_name() {
    let project = project();
    project.symlink("link.raw", "disk.raw");
    fs::hard_link(project.path("disk.raw"), project.path("twin.raw")).unwrap();
    for name in ["disk.raw", "./disk.raw", "link.raw", "twin.raw"] {
        for command in ["bake output/demo -o", "test --junit"] {
            run(&project, &format!("{command} {name} --disk disk.raw"))
                .fails(&["which the disk is read from"]);
        }
    }
    assert_eq!(project.bytes("disk.raw"), [0; 512]);
}

#[test]
fn wrong_files_are_refused_with_their_cause() {
    let project = project();
    project.write("disk.raw.gz", gzip(&[0; 512]));
    fs::create_dir(project.path("directory.raw")).unwrap();
    for (arguments, cause) in [
        (
            "output/demo --disk disk.raw -o a.img",
            "gives no disk format",
        ),
        (
            "output/demo --disk disk.raw -o directory.raw",
            "not a regular file",
        ),
        ("output/demo --disk absent -o a.raw", "cannot read absent"),
        ("output/demo --disk output -o a.raw", "not a regular file"),
        ("output/demo --disk disk.raw.gz -o a.raw", "is compressed"),
        ("cache --disk disk.raw -o a.raw", "not an output directory"),
        (
            "output/demo output/demo/amd64/demo.raw --disk disk.raw -o a.raw",
            "two extensions are named `demo`",
        ),
    ] {
        run(&project, &format!("bake {arguments}")).fails(&[cause]);
    }
    run(&project, "bake --disk disk.raw -o a.raw").exits(2);
    run(&project, "test --disk disk.raw --copy").exits(2);
}

#[test]
fn a_test_that_cannot_begin_replaces_the_last_junit_report() {
    let project = project();
    project.write("junit.xml", "an earlier success");
    run(&project, "test --disk <&> --junit junit.xml").fails(&["cannot read <&>"]);
    assert_contains(
        &project.text("junit.xml"),
        &["failures=\"1\"", "cannot read &lt;&amp;&gt;"],
    );
}
