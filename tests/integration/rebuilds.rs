//! What a build takes over from the output that it replaces.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::time::SystemTime;

use testkit::*;

const RAW: &str = "output/demo/amd64/demo.raw";
const SOURCES: &str = "sources: {a: {path: payload, files: [{to: /usr/share/a}]}}";

/// With the path of the source's layer.
fn built() -> (Project, String) {
    let project = Project::new();
    project.write("payload", noise(1, 300_000));
    project.recipe(SOURCES).build(&[]).succeeds();
    let blobs = project.digests("output/demo/oci").into_keys();
    let blobs = blobs.map(|name| format!("output/demo/oci/{name}"));
    let layer = blobs.max_by_key(|name| project.bytes(name).len()).unwrap();
    (project, layer)
}

/// Whether a build leaves each file the same inode. Whichever, the output must be that of a cold build.
fn survive<const N: usize>(project: &Project, names: [&str; N], epoch: &str) -> [bool; N] {
    // While a file is open, no new one gets its number.
    let before = names.map(|name| (name, File::open(project.path(name)).unwrap()));
    let build = |more: &[&str]| {
        let mut command = project.command(&[&["build", "demo.yaml"], more].concat());
        Run::of(command.env("SOURCE_DATE_EPOCH", epoch)).succeeds();
    };
    build(&[]);
    build(&["-o", "cold"]);
    assert_eq!(project.digests("output"), project.digests("cold"));
    fs::remove_dir_all(project.path("cold")).unwrap();
    before.map(|(name, file)| {
        let now = fs::symlink_metadata(project.path(name));
        now.is_ok_and(|now| now.ino() == file.metadata().unwrap().ino())
    })
}

#[test]
fn only_what_has_changed_is_written_again() {
    let (project, layer) = built();
    let raw = File::open(project.path(RAW)).unwrap();
    raw.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    assert_eq!(survive(&project, [RAW, &layer], "0"), [true, true]);
    assert!(raw.metadata().unwrap().mtime() > 0);

    for (more, expected) in [
        ("version: 2", [false, true]),
        (
            "version: 2\noutputs: {sysext: {compression: gzip}, oci: {}}",
            [false, true],
        ),
        (
            "version: 2\noutputs: {sysext: {}, oci: {compression: gzip}}",
            [false, false],
        ),
    ] {
        project.recipe(&format!("{SOURCES}\n{more}"));
        assert_eq!(survive(&project, [RAW, &layer], "0"), expected, "{more}");
    }

    let (project, layer) = built();
    assert_eq!(survive(&project, [RAW, &layer], "1"), [false, false]);
    project.write("payload", noise(2, 300_000));
    assert_eq!(survive(&project, [RAW], "1"), [false]);
}

#[test]
fn a_file_that_was_tampered_with_is_not_taken_over() {
    let (project, layer) = built();
    let names = [RAW, &layer];
    for name in names {
        let mut bytes = project.bytes(name);
        bytes[1000] ^= 1;
        project.write(name, bytes);
    }
    assert_eq!(survive(&project, names, "0"), [false, false]);

    fs::set_permissions(project.path(RAW), Permissions::from_mode(0o4777)).unwrap();
    fs::rename(project.path(&layer), project.path("elsewhere")).unwrap();
    project.symlink(&layer, project.path("elsewhere").to_str().unwrap());
    assert_eq!(survive(&project, names, "0"), [false, false]);
    assert!(!project.path(&layer).is_symlink());
}
