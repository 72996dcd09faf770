//! Runs of `publish` that are killed.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use super::{
    KEY, URL, assert_signed_by, assert_sums_cover_the_site, build_version, built, publish,
    write_key,
};
use testkit::Project;

const STAGING: &str = "site/.publish.nodegraft-partial";

type Snapshot = BTreeMap<String, Vec<u8>>;

fn snapshot(project: &Project) -> Snapshot {
    let names = project.digests("site").into_keys();
    names
        .map(|name| (name.clone(), project.bytes(&format!("site/{name}"))))
        .collect()
}

fn restore(project: &Project, files: &Snapshot) {
    fs::remove_dir_all(project.path("site")).unwrap();
    for (name, bytes) in files {
        project.write(&format!("site/{name}"), bytes);
    }
}

/// Returns the signed site with version 1.0, and with version 2 as well. The output is then version 3.
fn two_versions(project: &Project) -> (Snapshot, Snapshot) {
    write_key(project, "key", None);
    publish(project, &KEY).succeeds();
    let first = snapshot(project);
    build_version(project, "2");
    publish(project, &KEY).succeeds();
    build_version(project, "3");
    (first, snapshot(project))
}

#[track_caller]
fn assert_next_run_repairs(project: &Project) {
    publish(project, &KEY).succeeds();
    assert_sums_cover_the_site(project);
    assert_signed_by(project, "key");
    assert!(!project.path(STAGING).exists());
}

#[test]
fn a_run_that_is_killed_while_it_writes_has_changed_nothing() {
    let project = built();
    let (_, before) = two_versions(&project);
    let arguments = [&["publish", "output/demo", "site", "--url", URL], &KEY[..]].concat();
    // On a busy machine the run may get past its writing before the kill, and is then tried again.
    let was_caught = (0..50).any(|_| {
        restore(&project, &before);
        let mut command = project.command(&arguments);
        let mut child = command
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let first_image = project.path(STAGING).join("demo_3_x86-64.raw");
        while !first_image.exists() && child.try_wait().unwrap().is_none() {
            std::thread::sleep(std::time::Duration::from_micros(200));
        }
        child.kill().unwrap();
        child.wait().unwrap().signal() == Some(9)
            && first_image.exists()
            && !project.path(STAGING).join("SHA256SUMS").exists()
    });
    assert!(was_caught);
    let mut visible = snapshot(&project);
    visible.retain(|name, _| !name.starts_with('.'));
    assert!(visible == before);

    build_version(&project, "4");
    assert_next_run_repairs(&project);
    assert!(!project.text("site/SHA256SUMS").contains("demo_3"));
}

#[test]
fn a_run_that_is_killed_while_it_moves_its_files_is_finished_by_the_next() {
    let project = built();
    let (first, second) = two_versions(&project);
    let mut order = Vec::from_iter(
        second
            .keys()
            .filter(|name| !first.contains_key(*name))
            .cloned(),
    );
    order.extend(["SHA256SUMS.gpg".to_owned(), "SHA256SUMS".to_owned()]);
    for moved in [0, 3, order.len() - 2, order.len() - 1] {
        restore(&project, &first);
        for (number, name) in order.iter().enumerate() {
            let directory = if number < moved { "site" } else { STAGING };
            project.write(&format!("{directory}/{name}"), &second[name]);
        }
        assert_next_run_repairs(&project);
        assert!(project.bytes("site/demo_2_arm64.ign") == second["demo_2_arm64.ign"]);
    }
}

/// Release 0.1.0 wrote each file in its place, and left this when it was killed.
#[test]
fn a_new_signature_beside_the_old_sums_is_repaired() {
    let project = built();
    let (first, second) = two_versions(&project);
    let interrupt = || {
        restore(&project, &second);
        project.write("site/SHA256SUMS", &first["SHA256SUMS"]);
        project.write(
            "site/.demo_1.5_arm64.raw.nodegraft-partial",
            "half an image",
        );
    };
    interrupt();
    assert_next_run_repairs(&project);
    assert!(project.text("site/SHA256SUMS").contains("demo_2_arm64.raw"));

    // The key vouches only for the files that it signed.
    interrupt();
    project.write("site/demo_2_arm64.raw", "another image");
    publish(&project, &KEY).fails(&["does not vouch"]);
}
