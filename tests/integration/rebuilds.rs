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

#[test]
fn small_files_are_compressed_again_only_when_one_of_them_changes() {
    let project = Project::new();
    // Text shrinks and noise does not, so there are fragments of both kinds.
    for number in 0..8 {
        project.write(&format!("payload/noise{number}"), noise(number, 100_000));
        let text = format!("line {number}\n").repeat(14_000);
        project.write(&format!("payload/text{number}"), text);
    }
    let recipe = |version| {
        let sources = "sources: {a: {path: payload, files: [{to: /usr/share/a/}]}}";
        project.recipe(&format!("{sources}\nversion: {version}"))
    };
    // Returns the cache's prepared entries after a build that must give the bytes of a cold one.
    let build = |version: u32| {
        recipe(version).build(&[]).succeeds();
        let (cache, output) = (format!("cache{version}"), format!("cold{version}"));
        project
            .build(&["--cache-dir", &cache, "-o", &output])
            .succeeds();
        assert_eq!(project.digests("output"), project.digests(&output));
        project.digests("cache/v1/units")
    };
    let first = build(1);
    let inode = |name: &str| project.path(name).metadata().unwrap().ino();
    let entries = first.keys().map(|name| format!("cache/v1/units/{name}"));
    let fragments = entries.min_by_key(|name| project.bytes(name).len());
    let fragments = fragments.unwrap();
    assert!((800_000..900_000).contains(&project.bytes(&fragments).len()));
    let kept = File::open(project.path(&fragments)).unwrap();
    assert_eq!(build(2), first);
    assert_eq!(inode(&fragments), kept.metadata().unwrap().ino());

    let mut bytes = project.bytes(&fragments);
    bytes[1000] ^= 1;
    project.write(&fragments, bytes);
    assert_eq!(build(3), first, "the damaged entry is made again");

    project.write("payload/noise3", noise(9, 100_000));
    assert_eq!(build(4).len(), 2 * first.len());
}
