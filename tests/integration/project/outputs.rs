//! `verify`, `diff`, `push` and `publish` on several outputs.

use std::fs;

use serde_json::{Value, json};
use testkit::mock_registry::Registry;
use testkit::{Project, Run, Server, assert_contains};

use super::{POOLS, column, publish_package, repository, run};

fn built() -> (Project, Server) {
    let (project, server) = repository();
    run(&project, "build").succeeds();
    (project, server)
}

#[test]
fn verify_takes_every_pool_and_names_each_that_is_damaged() {
    let (project, _server) = built();
    let by_glob = "output/batch output/runtimeclasses.yaml output/storage output/web";
    for rest in ["--rebuild", "output", "output --rebuild", by_glob] {
        let verified = run(&project, &format!("verify {rest} --json")).succeeds();
        let outputs = &verified.json()["outputs"];
        assert_eq!(column(outputs, "name"), POOLS);
        assert_eq!(column(outputs, "rebuilt"), [rest.contains("rebuild"); 3]);
    }
    project.write("output/batch/amd64/batch.raw", "damaged");
    for name in ["manifest.json", "SHA256SUMS"] {
        fs::remove_file(project.path(&format!("output/web/{name}"))).unwrap();
    }
    let words = ["2 of 3 failed: output/batch, output/web", "batch.raw"];
    run(&project, "verify output").fails(&words);
    fs::remove_dir_all(project.path("output/web")).unwrap();
    run(&project, "verify").fails(&["pools/web.yaml has not been built"]);
}

#[test]
fn verify_refuses_other_runtime_classes_and_a_pool_in_anothers_place() {
    let (project, _server) = built();
    let (file, words) = ("output/runtimeclasses.yaml", ["does not match the pools"]);
    project.replace(file, "handler: runsc", "handler: runc");
    run(&project, "verify").fails(&words);
    run(&project, "verify output").fails(&words);
    run(&project, "verify output/batch output/web").succeeds();

    // The file of another build has a sound mark, which anyone can compute.
    project.replace(
        "common.yaml",
        "type: gvisor",
        "type: gvisor, runtime_class: b",
    );
    run(&project, "build -o other").succeeds();
    project.write(file, project.bytes("other/runtimeclasses.yaml"));
    let by_glob = format!("verify output/batch {file} output/storage output/web");
    run(&project, &by_glob).fails(&words);
    fs::remove_file(project.path(file)).unwrap();
    run(&project, "verify").succeeds();

    fs::remove_dir_all(project.path("output/web")).unwrap();
    fs::rename(project.path("other/batch"), project.path("output/web")).unwrap();
    run(&project, "verify").fails(&["output/web holds `batch`"]);
}

#[test]
fn diff_pairs_the_pools_by_name() {
    let (project, _server) = built();
    let same = run(&project, "diff output output --json").succeeds();
    assert_eq!(same.json()["identical"], true);
    fs::rename(project.path("output"), project.path("before")).unwrap();
    project.replace("pools/batch.yaml", "name: batch", "name: jobs");
    publish_package(&project, "2.0");
    run(&project, "lock --update").succeeds();
    run(&project, "build").succeeds();
    for line in ["diff before output --json", "diff before --json"] {
        let diff = run(&project, line).succeeds().json();
        assert_eq!(diff["identical"], false);
        let names = column(&diff["outputs"], "name");
        assert_eq!(names, ["batch", "jobs", "storage", "web"]);
        let changes = Value::from(column(&diff["outputs"], "change"));
        assert_eq!(changes, json!(["removed", "added", "changed", null]));
    }
    let shown = run(&project, "diff before").succeeds();
    shown.prints(&["jobs: added", "apt 1.0 -> apt 2.0", "web: no differences"]);
    let one = run(&project, "diff before output/web").succeeds();
    assert_eq!(one.stdout, "web: no differences\n");
}

#[test]
fn push_gives_each_pool_a_repository_and_leaves_out_a_removed_one() {
    let ((project, _server), registry) = (built(), Registry::start());
    let pushed = run(
        &project,
        &format!("push output {} --json", registry.reference("a")),
    );
    let references = column(&pushed.succeeds().json()["outputs"], "reference");
    assert_eq!(
        references,
        POOLS.map(|name| registry.reference(&format!("a/{name}:1")))
    );
    run(
        &project,
        &format!("verify {}", registry.reference("a/web:1")),
    )
    .succeeds();

    fs::remove_file(project.path("pools/batch.yaml")).unwrap();
    run(
        &project,
        &format!("push {}", registry.reference("b:stable")),
    )
    .succeeds();
    let has = |name: &str| registry.manifest(&format!("b/{name}"), "stable").is_some();
    assert_eq!(POOLS.map(has), [false, true, true]);
}

#[test]
fn push_sends_nothing_if_any_pool_is_refused() {
    let ((project, _server), registry) = (built(), Registry::start());
    let (all, web) = (registry.reference("a"), registry.reference("a/web"));
    run(&project, &format!("push output/web {web}")).succeeds();
    project.replace(
        "common.yaml",
        "type: gvisor",
        "type: gvisor, runtime_class: b",
    );
    run(&project, "build").succeeds();
    run(&project, "build -o twin").succeeds();
    registry.take_requests();
    run(&project, &format!("push {all}")).fails(&["a/web:1", "--force"]);
    run(&project, &format!("push output twin/batch {all}:2")).fails(&["are both `batch`"]);
    project.write("output/web/amd64/web.raw", "damaged");
    run(&project, &format!("push {all}:2")).fails(&["web.raw"]);
    let mut writes = registry.take_requests();
    writes.retain(|request| !request.starts_with("GET") && !request.starts_with("HEAD"));
    assert_eq!(writes, [""; 0]);
}

#[test]
fn an_output_is_never_taken_for_the_destination() {
    let (project, server) = built();
    let before = project.digests("output");
    server.take_paths();
    for rest in [
        "output",
        "output/web",
        "outptu/web",
        "output/batch output/web",
    ] {
        // These read as names on Docker Hub, so the proxy is where a wrong request would end.
        let mut push = project.command(&["push"]);
        push.args(rest.split(' ')).env("HTTPS_PROXY", &server.url);
        Run::of(&mut push).fails(&["names no registry"]);
    }
    for rest in ["output", "output/web", "output/batch output/web"] {
        let line = format!("publish {rest} --url https://a.test");
        run(&project, &line).fails(&["is a build's output"]);
    }
    assert_eq!(server.take_paths(), [""; 0]);
    assert_eq!(project.digests("output"), before);
}

#[test]
fn publish_serves_every_pool_and_says_how_far_it_came() {
    let (project, _server) = built();
    let line = "publish site --url https://a.test --image registry.test/a --json";
    let published = run(&project, line).succeeds().json();
    let images = column(&published["outputs"], "daemonset_image");
    for (name, image) in POOLS.iter().zip(images) {
        assert_contains(
            image.as_str().unwrap(),
            &[&format!("registry.test/a/{name}:")],
        );
        let sums = project.text("site/SHA256SUMS");
        assert_contains(&sums, &[&format!("{name}_1_x86-64.raw")]);
    }
    publish_package(&project, "2.0");
    run(&project, "lock --update").succeeds();
    run(&project, "build").succeeds();
    run(&project, line).fails(&["published batch, but cannot publish output/storage"]);
}
