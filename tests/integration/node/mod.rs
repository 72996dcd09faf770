//! `node install`, `status` and `remove` on a root that is being baked. A running node is the lab's.

mod first_release;
mod interruptions;
mod refusals;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::json;
use testkit::{Found, Project, Run, noise, sha256};

const IMAGE: &str = "root/var/lib/extensions/demo.raw";
const RELOAD_UNIT: &str = "root/etc/systemd/system/nodegraft-reload.service";
const WANTS: &str = "root/etc/systemd/system/sysinit.target.wants";
const FORMS: [&[&str]; 2] = [&[], &["--copy"]];

/// A project whose `root/` looks like Debian 12 with that systemd, on amd64.
fn with_root(systemd: u32) -> Project {
    let project = Project::new();
    project
        .write("root/usr/lib/os-release", "ID=debian\nVERSION_ID=12\n")
        .symlink("root/etc/os-release", "/usr/lib/os-release")
        .write("root/usr/bin/systemd-sysext", "")
        .write(
            &format!("root/usr/lib/systemd/libsystemd-shared-{systemd}.so"),
            "",
        );
    set_machine(&project, 62);
    project
}

fn set_machine(project: &Project, machine: u8) {
    let header = [&b"\x7fELF"[..], &[0; 14], &[machine, 0]].concat();
    project.write("root/usr/lib/systemd/systemd", header);
}

/// Builds `VERSION/NAME`, with a handler of that name and these entries of `files`.
fn build(project: &Project, name: &str, version: &str, files: &str) {
    build_with(
        project,
        name,
        version,
        files,
        "arch: amd64\nbase: {distro: any}",
    );
}

fn build_with(project: &Project, name: &str, version: &str, files: &str, rest: &str) {
    project.write(
        &format!("payload-{version}/usr/share/{name}/only-{version}"),
        version,
    );
    let recipe = format!(
        "schema: 1\nname: {name}\nversion: {version}\n{rest}\nhandlers: {{{name}: {{type: runc}}}}\n\
         sources:\n  payload: {{path: payload-{version}}}\n  more:\n    path: payload-{version}\n    \
         files: [{{content: '{version}', to: /usr/bin/{name}, mode: '0755'}}, {files}]\n"
    );
    project.write("recipe.yaml", recipe);
    project
        .run(&["build", "recipe.yaml", "-o", version])
        .succeeds();
}

fn node(project: &Project, arguments: &[&str], more: &[&str]) -> Run {
    project.run(&[&["node"], arguments, more, &["--root", "root"]].concat())
}

fn install(project: &Project, subject: &str, more: &[&str]) -> Run {
    node(project, &["install", subject], more)
}

fn remove(project: &Project, name: &str) -> Run {
    node(project, &["remove", name], &[])
}

/// Everything in the root, with what `describe` says of each file.
fn survey(project: &Project, describe: fn(&fs::Metadata) -> String) -> BTreeMap<String, String> {
    let mut found = BTreeMap::new();
    let mut ahead = vec![project.path("root")];
    while let Some(path) = ahead.pop() {
        let metadata = path.symlink_metadata().unwrap();
        let content = if metadata.is_dir() {
            ahead.extend(
                fs::read_dir(&path)
                    .unwrap()
                    .map(|entry| entry.unwrap().path()),
            );
            String::new()
        } else if let Ok(target) = fs::read_link(&path) {
            target.display().to_string()
        } else {
            sha256(fs::read(&path).unwrap()) + &describe(&metadata)
        };
        let name = path.strip_prefix(project.root()).unwrap().display();
        found.insert(name.to_string(), format!("{:o} {content}", metadata.mode()));
    }
    found
}

fn snapshot(project: &Project) -> BTreeMap<String, String> {
    survey(project, |_| String::new())
}

fn stands(project: &Project, name: &str) -> bool {
    project.path(name).symlink_metadata().is_ok()
}

#[test]
fn an_old_systemd_gets_the_image_and_the_reload_unit() {
    let project = with_root(252);
    project.write("root/usr/bin/apt", "");
    build(&project, "demo", "1", "");
    install(&project, "1/demo", &[])
        .succeeds()
        .prints(&["installed demo 1; handlers: demo"])
        .says(&["/usr is read-only", "apt"]);
    assert_eq!(project.bytes(IMAGE), project.bytes("1/demo/amd64/demo.raw"));
    assert_eq!(
        project.text(RELOAD_UNIT),
        include_str!("../../../overlays/nodegraft-reload.service")
    );
    for (unit, directory) in [("systemd-sysext", "/usr/lib"), ("nodegraft-reload", "/etc")] {
        let link = fs::read_link(project.path(&format!("{WANTS}/{unit}.service"))).unwrap();
        assert_eq!(link, *format!("{directory}/systemd/system/{unit}.service"));
    }
}

#[test]
fn a_new_systemd_needs_no_reload_unit_and_keeps_its_own_enabling() {
    let project = with_root(255);
    project.symlink(&format!("{WANTS}/systemd-sysext.service"), "/lib/own");
    build(&project, "demo", "1", "");
    let before = snapshot(&project);
    install(&project, "1/demo", &[]).succeeds();
    assert!(!stands(&project, RELOAD_UNIT));
    remove(&project, "demo").succeeds();
    assert_eq!(snapshot(&project), before);
}

#[test]
fn a_second_run_changes_nothing_and_removal_undoes_an_upgrade_too() {
    for form in FORMS {
        let project = with_root(252);
        build(&project, "demo", "1", "");
        build(&project, "demo", "2", "");
        let before = snapshot(&project);
        let with_times = || {
            survey(&project, |found| {
                format!("{} {}", found.ino(), found.mtime_nsec())
            })
        };
        let json = [form, &["--json"]].concat();
        install(&project, "1/demo", form).succeeds();
        let installed = with_times();
        let again = install(&project, "1/demo", &json).succeeds();
        assert_eq!(again.json()["action"], "unchanged");
        assert_eq!(with_times(), installed);
        assert_eq!(
            install(&project, "2/demo", &json).succeeds().json(),
            json!({"name": "demo", "action": "upgraded", "version": "2", "previous_version": "1", "handlers": ["demo"]})
        );
        remove(&project, "demo")
            .succeeds()
            .prints(&["removed demo 2"]);
        assert_eq!(snapshot(&project), before);
        remove(&project, "demo").fails(&["not installed"]);
    }
}

#[test]
fn a_rollback_returns_to_the_previous_image_once() {
    let project = with_root(257);
    let verity = "arch: amd64\nbase: {distro: any}\noutputs: {sysext: {verity: true}}";
    build_with(&project, "demo", "1", "", verity);
    build(&project, "demo", "2", "");
    let roll_back = || node(&project, &["rollback", "demo", "--json"], &[]);
    roll_back().fails(&["not installed"]);
    install(&project, "1/demo", &[]).succeeds();
    let with_the_first = snapshot(&project);
    install(&project, "2/demo", &[]).succeeds();
    assert_eq!(
        roll_back().succeeds().json(),
        json!({"name": "demo", "action": "rolled-back", "version": "1", "previous_version": "2", "handlers": ["demo"]})
    );
    assert_eq!(snapshot(&project), with_the_first);
    roll_back().fails(&["no earlier version"]);
}

#[test]
fn a_damaged_previous_image_is_not_rolled_back_to() {
    let project = with_root(257);
    for version in ["1", "2"] {
        build(&project, "demo", version, "");
        install(&project, &format!("{version}/demo"), &[]).succeeds();
    }
    let digest = sha256(project.bytes("1/demo/amd64/demo.raw"));
    let kept = format!("root/var/lib/nodegraft/versions/demo.{digest}.raw");
    project.write(&kept, "damaged");
    let before = snapshot(&project);
    node(&project, &["rollback", "demo"], &[]).fails(&["is damaged"]);
    assert_eq!(snapshot(&project), before);
}

#[test]
fn what_extensions_share_goes_with_the_last() {
    let drop_in = "root/usr/lib/systemd/system/containerd.service.d/~nodegraft.conf";
    for (form, shared) in FORMS.into_iter().zip([RELOAD_UNIT, drop_in]) {
        let project = with_root(252);
        build(&project, "demo", "1", "");
        build(&project, "other", "2", "");
        let before = snapshot(&project);
        install(&project, "1/demo", form).succeeds();
        install(&project, "2/other", form).succeeds();
        remove(&project, "dem").fails(&["installed: demo, other"]);
        remove(&project, "demo").succeeds();
        assert!(stands(&project, shared));
        remove(&project, "other").succeeds();
        assert_eq!(snapshot(&project), before);
    }
}

#[test]
fn a_copy_has_the_files_of_its_image_and_none_of_the_last() {
    let project = with_root(249);
    fs::remove_file(project.path("root/usr/bin/systemd-sysext")).unwrap();
    project.write("root/usr/bin/demo", "the root's own");
    let before = snapshot(&project);
    build(
        &project,
        "demo",
        "1",
        "{content: a, to: /usr/x}, {content: b, to: /usr/y/z}",
    );
    build(
        &project,
        "demo",
        "2",
        "{content: c, to: /usr/x/z}, {link: x, to: /usr/y}",
    );
    install(&project, "1/demo", &[]).fails(&["no systemd-sysext", "--copy"]);
    install(&project, "1/demo", &["--copy"]).succeeds();
    install(&project, "2/demo", &[]).fails(&["as a copy", "node remove demo"]);
    install(&project, "2/demo", &["--copy"]).succeeds();

    for (path, found) in testkit::Image::read(&project.path("2/demo/amd64/demo.raw")).0 {
        let file = project.path(&format!("root{path}"));
        let metadata = file.symlink_metadata().unwrap();
        let copied = match fs::read_link(&file) {
            Ok(target) => Found::Symlink(target.display().to_string()),
            Err(_) if metadata.is_dir() => Found::Directory,
            Err(_) => Found::File {
                mode: (metadata.mode() & 0o7777) as u16,
                bytes: fs::read(file).unwrap(),
            },
        };
        assert_eq!(copied, found, "{path}");
    }
    for gone in ["root/usr/share/demo/only-1", "root/var", RELOAD_UNIT] {
        assert!(!stands(&project, gone), "{gone}");
    }
    let status = node(&project, &["status", "--json"], &[]).succeeds().json();
    assert_eq!(status["extensions"][0]["form"], "copy");
    remove(&project, "demo").succeeds();
    assert_eq!(snapshot(&project), before);
}

#[test]
fn absolute_links_stay_inside_the_root() {
    for form in FORMS {
        let project = with_root(252);
        let outside = project.path("outside");
        fs::create_dir(&outside).unwrap();
        for link in ["root/var", "root/etc/systemd", "root/usr/share"] {
            project.symlink(link, outside.to_str().unwrap());
        }
        build(&project, "demo", "1", "");
        let before = snapshot(&project);
        let waived = [form, &["--allow", "shadows-base-file=/usr/share"]].concat();
        install(&project, "1/demo", &waived).succeeds();
        assert_eq!(fs::read_dir(&outside).unwrap().count(), 0);
        let file = if form.is_empty() {
            "lib/extensions/demo.raw"
        } else {
            "demo/only-1"
        };
        assert!(stands(
            &project,
            &format!("root{}/{file}", outside.display())
        ));
        remove(&project, "demo").succeeds();
        assert_eq!(snapshot(&project), before);
    }
}

#[test]
fn what_provisioning_placed_is_upgraded_and_removed() {
    let stored = "/opt/extensions/demo/demo-1-x86-64.raw";
    for place in [
        "etc/extensions/demo.raw",
        "run/extensions/demo.raw",
        "var/lib/extensions/demo.raw",
        "var/lib/extensions/demo_1.raw",
        "var/lib/extensions/demo.sysext.raw",
    ] {
        let project = with_root(252);
        build(&project, "demo", "1", "");
        build(&project, "demo", "2", "");
        let provision = || {
            project
                .write(
                    &format!("root{stored}"),
                    project.bytes("1/demo/amd64/demo.raw"),
                )
                .symlink(&format!("root/{place}"), stored)
                .write(RELOAD_UNIT, "")
                .write(
                    "root/etc/systemd/system/kubelet.service.d/90-nodegraft-demo.conf",
                    "",
                )
                .write("root/etc/sysupdate.demo.d/demo.conf", "");
        };
        let left = || {
            let all = snapshot(&project).into_keys();
            Vec::from_iter(all.filter(|path| path.contains("demo") || path.contains("nodegraft")))
        };
        provision();
        remove(&project, "demo").succeeds();
        assert_eq!(left(), [""; 0], "{place}");

        provision();
        install(&project, "2/demo", &[])
            .succeeds()
            .prints(&["demo 1 with demo 2"]);
        assert_eq!(project.bytes(IMAGE), project.bytes("2/demo/amd64/demo.raw"));
        assert_eq!(
            project.bytes(&format!("root{stored}")),
            project.bytes("1/demo/amd64/demo.raw")
        );
        assert_eq!(
            left()
                .iter()
                .filter(|path| path.contains("extensions/demo") && !path.contains("/opt/"))
                .count(),
            1
        );
    }
}

#[test]
fn status_names_what_keeps_an_image_from_merging() {
    let project = with_root(257);
    build_with(
        &project,
        "demo",
        "1",
        "",
        "arch: amd64\nbase: {distro: debian, release: 12}",
    );
    install(&project, "1/demo", &[]).succeeds();
    let status = || node(&project, &["status", "--json"], &[]);
    let fine = status().succeeds().json();
    assert_eq!(fine["runtime"], json!(null));
    assert_eq!(fine["labels"], json!({}));
    assert_eq!(fine["extensions"][0]["handlers"][0]["works"], json!(null));

    project.write("root/usr/lib/os-release", "ID=debian\nVERSION_ID=13\n");
    let moved_on = status().fails(&["VERSION_ID"]).json();
    assert_eq!(moved_on["ok"], false);
    assert_eq!(
        moved_on["extensions"][0]["mismatch"],
        json!({"field": "VERSION_ID", "host": "13", "image": "12"})
    );

    project.write("root/var/lib/extensions/junk.raw", "junk");
    fs::create_dir_all(project.path("root/etc/extensions/demo")).unwrap();
    node(&project, &["status"], &[])
        .exits(1)
        .prints(&["/etc/extensions/demo masks", "junk: not merged"]);
    project.write("root/usr/lib/os-release", "ID=debian\nVERSION_ID=12\n");
    install(&project, "1/demo", &[]).fails(&["masks"]);
    remove(&project, "junk").fails(&["--force"]);
    node(&project, &["remove", "junk", "--force"], &[]).succeeds();
    assert!(!stands(&project, "root/var/lib/extensions/junk.raw"));
}

#[test]
fn a_root_hash_stands_beside_its_own_image_alone() {
    let project = with_root(257);
    let verity =
        "arch: amd64\nbase: {distro: any}\noutputs: {sysext: {format: erofs, verity: true}}";
    build_with(&project, "demo", "1", "", verity);
    build_with(&project, "demo", "2", "", verity);
    build(&project, "demo", "3", "");
    let (before, sidecar) = (snapshot(&project), IMAGE.replace(".raw", ".roothash"));
    for subject in ["1/demo", "2/demo"] {
        install(&project, subject, &[]).succeeds();
        // The root hash's halves are the two partitions' UUIDs. GPT swaps only a UUID's first 8 bytes.
        let hash = hex::decode(project.text(&sidecar).trim()).unwrap();
        let table = &project.bytes(IMAGE)[1024..];
        assert_eq!(
            [&table[24..32], &table[152..160]],
            [&hash[8..16], &hash[24..]]
        );
    }
    install(&project, "3/demo", &[]).succeeds();
    assert!(!stands(&project, &sidecar));
    install(&project, "1/demo", &[]).succeeds();
    remove(&project, "demo").succeeds();
    assert_eq!(snapshot(&project), before);
}

#[test]
fn the_manual_bakes_an_image() {
    let project = with_root(257);
    build(&project, "gvisor", "1", "");
    project.symlink("output", "1").symlink("rootfs", "root");
    let lines = include_str!("../../../docs/installing.md").lines();
    for line in lines.filter(|line| line.starts_with("nodegraft ") && line.contains("--root")) {
        project
            .run(&Vec::from_iter(line.split(' ').skip(1)))
            .succeeds();
    }
    assert_eq!(project.text("root/usr/bin/gvisor"), "1");
}
