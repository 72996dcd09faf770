//! Sources as real programs write them, and at sizes that strain a disk or the memory.

use testkit::generated::{Shape, prepare};
use testkit::{Item, Project, Run, nodegraft, noise, tar};

use crate::harness::{repository, shell, tool};

/// Runs one group of `producers.sh`, which must compare this many formats.
fn our_image_holds_what_they_extract(group: &str, seed: u64, formats: usize) {
    let project = Project::new();
    let shape = Shape {
        crowd: 150,
        longest_link_target: 1000,
    };
    prepare(&project, seed, shape, "{}");
    let mut command = tool("bash");
    command
        .arg(repository("tests/lab/inputs/producers.sh"))
        .args([nodegraft(), group])
        .current_dir(project.root());
    let compared = Run::of(&mut command).succeeds().stdout;
    assert_eq!(compared.matches("same: ").count(), formats, "{compared}");
}

#[test]
fn gnu_tar() {
    our_image_holds_what_they_extract("gnu_tar", 1, 10);
}

#[test]
fn bsdtar() {
    our_image_holds_what_they_extract("bsd_tar", 2, 6);
}

#[test]
fn zip() {
    our_image_holds_what_they_extract("info_zip", 3, 7);
}

#[test]
fn dpkg_deb() {
    our_image_holds_what_they_extract("dpkg_deb", 4, 4);
}

#[test]
fn umoci_and_skopeo() {
    our_image_holds_what_they_extract("umoci_and_skopeo", 5, 5);
}

#[test]
fn crane_and_oras() {
    our_image_holds_what_they_extract("crane_and_oras", 6, 6);
}

#[test]
fn capabilities_are_noticed_on_a_local_file_and_in_its_archives() {
    let project = Project::new();
    project.write_executable("tree/usr/bin/ping", "#!/bin/sh\n");
    // The cache knows these bytes without capabilities first.
    let sources = [
        "{path: tree}",
        "{path: tree/usr/bin/ping, files: [{to: /usr/bin/}]}",
        "{path: gnu.tar}",
        "{path: bsd.tar}",
    ];
    let build = |source: &str| {
        project
            .recipe(&format!("sources: {{a: {source}}}"))
            .build(&[])
    };
    for source in &sources[..2] {
        build(source).succeeds();
    }
    let script = "setcap cap_net_raw+ep tree/usr/bin/ping
        tar --xattrs -C tree -cf gnu.tar usr
        bsdtar -C tree -cf bsd.tar usr";
    shell(project.root(), script).succeeds();
    for source in sources {
        build(source).fails(&["dropped-capabilities", "/usr/bin/ping"]);
    }
}

#[test]
fn a_full_cache_is_not_blamed_on_the_bundle() {
    let project = Project::new();
    project
        .write(
            "a.tar",
            tar(&[Item::file("usr/share/a", noise(1, 2 << 20))]),
        )
        .recipe("sources: {a: {path: a.tar}}")
        .run(&["bundle", "demo.yaml", "-o", "bundle.tar"])
        .succeeds();
    let script = format!(
        "mkdir small && unshare --mount sh -ec \
         'mount -t tmpfs -o size=1m none small; \"$0\" build --bundle bundle.tar --cache-dir small' '{}'",
        nodegraft()
    );
    let words = ["write to the cache", "No space left", "free some space"];
    let said = shell(project.root(), &script).fails(&words).stderr;
    assert!(
        !said.contains("damaged") && !said.contains("copy the bundle"),
        "{said}"
    );
}

#[test]
fn replace_holds_one_file_in_memory_at_a_time() {
    let project = Project::new();
    let body = "a line of text\n".repeat(700_000);
    for number in 0..20 {
        project.write(&format!("texts/{number}"), format!("/opt/{number}\n{body}"));
    }
    project.recipe(
        "sources: {a: {path: texts, files: [{to: /usr/share/a/, replace: {/opt/: /usr/lib/}}]}}
outputs: {sysext: {}}",
    );
    let script = format!(
        "command time -f%M -o peak '{}' build demo.yaml -qj2 --cache-dir cache >/dev/null
        unsquashfs -cat output/demo/amd64/demo.raw usr/share/a/19 >rewritten",
        nodegraft()
    );
    shell(project.root(), &script).succeeds();
    assert!(project.text("rewritten") == format!("/usr/lib/19\n{body}"));
    let peak_kib: u64 = project.text("peak").trim().parse().unwrap();
    assert!(peak_kib < 128 << 10, "{peak_kib} KiB for 200 MiB of text");
}

#[test]
fn a_project_file_that_another_user_left_in_a_shared_directory_is_refused() {
    let project = Project::new();
    project.recipe("handlers: {a: {type: runc}}");
    project.write("nodegraft.toml", "recipes = ['demo.yaml']");
    shell(project.root(), "chown nobody nodegraft.toml").succeeds();
    // A CI job's checkout often belongs to another user.
    project.run(&["check"]).succeeds();
    project.chmod("", 0o1777);
    project.run(&["check"]).fails(&["belongs to another user"]);
}
