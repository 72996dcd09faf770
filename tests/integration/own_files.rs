//! Every command replaces and deletes only what nodegraft wrote, and several pools appear together.

use std::fs;

use testkit::mock_registry::Registry;
use testkit::*;

const POOLS: [&str; 4] = ["build", "a.yaml", "b.yaml", "c.yaml"];

/// Three recipes, each of which ships the directory of its name.
fn pools() -> Project {
    let project = Project::new();
    for name in ["a", "b", "c"] {
        let head = HEAD.replace("demo", name);
        let rest =
            format!("sources: {{files: {{path: {name}}}}}\nhandlers: {{{name}: {{type: runc}}}}\n");
        project.write(&format!("{name}.yaml"), head + &rest);
        project.write(&format!("{name}/usr/share/{name}"), "one");
    }
    project
}

#[test]
fn build_and_pull_refuse_an_output_with_a_users_files_and_name_them() {
    let project = audited::built("", &["--key", "our.key"]);
    let registry = Registry::start();
    let reference = registry.reference("demo:1");
    project.run(&["push", "output/demo", &reference]).succeeds();
    for (file, named) in [
        (".git/config", ".git"),
        ("demo.yaml", "demo.yaml"),
        ("amd64/note", "amd64/note"),
        ("oci/blobs/sha256/note", "oci/blobs/sha256/note"),
        (
            "signatures/mine.sigstore.json",
            "signatures/mine.sigstore.json",
        ),
    ] {
        let before = project
            .write(&format!("output/demo/{file}"), "mine")
            .digests("output");
        for command in [["build", "demo.yaml"], ["pull", &reference]] {
            project
                .run(&command)
                .fails(&[&format!("did not write: {named}\n")]);
            assert_eq!(project.digests("output"), before);
        }
        fs::rename(
            project.path(&format!("output/demo/{named}")),
            project.path(&sha256(file)),
        )
        .unwrap();
    }
    project.run(&["pull", &reference]).succeeds();
    project.build(&[]).succeeds();
}

#[test]
fn an_output_of_the_first_release_is_replaced() {
    let project = golden();
    assert!(project.path("built/demo/signatures").exists());
    project
        .run(&["build", "--bundle", "demo.bundle", "-o", "built"])
        .succeeds();
    assert!(!project.path("built/demo/signatures").exists());
}

#[test]
fn a_lock_is_not_written_where_the_build_would_delete_it() {
    let project = audited::built("", &[]);
    let before = project.digests("output");
    project
        .build(&["--lock", "output/demo/demo.lock"])
        .fails(&["did not write: demo.lock"]);
    assert_eq!(project.digests("output"), before);
}

#[test]
fn only_a_bundle_is_replaced_by_a_bundle_and_only_a_lock_by_a_lock() {
    let project = pools();
    project.write("mine.tar", tar(&[Item::file("SHA256SUMS", "")]));
    project.write("mine.json", r#"{"schema": 1, "sources": [], "mine": true}"#);
    for name in ["a.yaml", "mine.tar", "mine.json"] {
        let before = project.bytes(name);
        project
            .run(&["bundle", "-o", name, "b.yaml"])
            .fails(&[name, "is not a bundle"]);
        project
            .run(&["lock", "b.yaml", "--lock", name])
            .fails(&[name]);
        assert_eq!(project.bytes(name), before);
    }
    project.write("empty", "");
    for recipe in ["a.yaml", "b.yaml"] {
        project.run(&["bundle", "-o", "empty", recipe]).succeeds();
    }
    project.run(&["build", "--bundle", "empty", "b"]).succeeds();
}

#[test]
fn a_users_runtime_classes_are_not_replaced() {
    const CLASSES: &str = "k8s/runtimeclasses.yaml";
    let project = pools();
    let build = || project.run(&["build", "a.yaml", "b.yaml", "-o", "k8s"]);
    let before = project
        .write(CLASSES, "kind: RuntimeClass\n")
        .digests("k8s");
    build().fails(&[CLASSES]);
    assert_eq!(project.digests("k8s"), before);

    fs::remove_file(project.path(CLASSES)).unwrap();
    build().succeeds();
    let ours = project.text(CLASSES);
    // The first release wrote the file without its first line.
    for earlier in [&ours, ours.split_once('\n').unwrap().1] {
        project.write(CLASSES, earlier);
        build().succeeds();
        assert_eq!(project.text(CLASSES), ours);
    }
    let edited = project
        .replace(CLASSES, "name: a", "name: mine")
        .text(CLASSES);
    build().fails(&[CLASSES]);
    assert_eq!(project.text(CLASSES), edited);
}

#[test]
fn a_cache_has_a_marker_and_takes_over_no_users_files() {
    let project = Project::new();
    let run =
        |command: &[&str], directory| project.run(&[command, &["--cache-dir", directory]].concat());
    let before = project
        .write("mine/v1/tmp/x", "x")
        .write("mine/v1/blobs/y", "y")
        .digests("mine");
    for command in [&["cache", "info"][..], &["cache", "prune", "--all"]] {
        run(command, "mine").fails(&["not a cache of nodegraft"]);
        assert_eq!(project.digests("mine"), before);
    }

    run(&["cache", "info"], "new").succeeds();
    assert!(
        project
            .text("new/CACHEDIR.TAG")
            .starts_with("Signature: 8a477f597d28d172789f06886806bc55")
    );
    let before = project
        .write("new/v1/tmp/x", "x")
        .write("new/v1/blobs/y", "y")
        .digests("new");
    run(&["cache", "prune", "--all"], "new").succeeds();
    assert_eq!(project.digests("new"), before);

    // A directory with a user's files gets no marker, because backup programs would then skip them.
    project.write("shared/notes", "");
    run(&["cache", "info"], "shared").succeeds();
    assert!(!project.path("shared/CACHEDIR.TAG").exists());

    // The first release's caches have no marker.
    project.write(&format!("old/v1/blobs/{}", sha256("a")), "a");
    assert_eq!(
        run(&["cache", "info", "--json"], "old").succeeds().json()["size"],
        1
    );
}

#[test]
fn an_output_that_is_a_link_is_written_through_it() {
    let project = pools();
    project.symlink("output/a", "../elsewhere/pool");
    for text in ["one", "two"] {
        project
            .write("a/usr/share/a", text)
            .run(&["build", "a.yaml"])
            .succeeds();
        assert!(project.path("output/a").is_symlink());
        assert_eq!(
            Image::read(&project.path("elsewhere/pool/amd64/a.raw")).text("/usr/share/a"),
            text
        );
    }
    project
        .symlink("output/b", "a")
        .run(&POOLS)
        .fails(&["are one directory"]);
}

#[test]
fn several_pools_appear_together_or_not_at_all() {
    let project = pools();
    project
        .write("c/etc/stray", "")
        .run(&POOLS)
        .fails(&["stray-file"]);
    assert_eq!(project.path("output").read_dir().unwrap().count(), 0);
    assert!(!project.path("a.lock").exists());

    fs::remove_dir_all(project.path("c/etc")).unwrap();
    project.run(&POOLS).succeeds();
    let good = project.digests("output");
    project
        .write("a/usr/share/a", "two")
        .write("c/etc/stray", "");
    project.run(&POOLS).fails(&["stray-file"]);
    assert_eq!(project.digests("output"), good);

    // The last step fails: the third lock cannot be written, since a directory has its temporary name.
    project.replace("c.yaml", "path: c", "url: 'https://example.org/c.tar'");
    project.write(
        "c.yaml",
        project.text("c.yaml") + "allow: [unpinned-source]\n",
    );
    project.write("mirror/c.tar", tar(&[Item::file("usr/share/c", "")]));
    project.write(".c.lock.nodegraft-partial/in-the-way", "");
    let mirrored = [&POOLS[..], &["--mirror", "https://example.org=mirror"]].concat();
    project.run(&mirrored).fails(&["cannot write", "c.lock"]);
    assert_eq!(project.digests("output"), good);
}
