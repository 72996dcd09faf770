//! How `nodegraft.toml` gives `check`, `lock`, `build` and `bundle` their recipes, lock and mirrors.

use std::fs;

use serde_json::json;
use testkit::{GVISOR_BUCKET, HEAD, Project};

use super::{POOLS, column, publish_package, repository, run, run_in};

#[test]
fn with_no_argument_each_command_takes_every_pool() {
    let (project, _server) = repository();
    let checked = run(&project, "check").succeeds();
    assert_eq!(
        checked.stdout,
        "pools/batch.yaml is valid\npools/storage.yaml is valid\npools/web.yaml is valid\n"
    );
    let listed = run(&project, "check -v").succeeds();
    listed.prints(&["  passed       ", "  not checked  "]);
    run(&project, "build --locked").fails(&["nodegraft.lock is missing"]);
    let locked = run(&project, "lock --json").succeeds().json();
    assert_eq!(column(&locked["recipes"], "name"), POOLS);
    let lock = project.json("nodegraft.lock");
    assert_eq!(
        column(&lock["sources"], "recipes"),
        [json!(POOLS), json!(["storage"])]
    );
    run(&project, "build --locked").succeeds();
    run(&project, "bundle --locked -o all.tar").succeeds();
    run(&project, "build --bundle all.tar -o again").succeeds();
    assert_eq!(project.digests("again"), project.digests("output"));
    for name in POOLS {
        assert!(project.path(&format!("output/{name}/amd64")).is_dir());
    }
}

#[test]
fn several_recipes_need_no_project() {
    let (project, server) = repository();
    fs::remove_file(project.path("nodegraft.toml")).unwrap();
    let both = "pools/batch.yaml pools/web.yaml";
    let checked = run(&project, &format!("check {both} --json")).succeeds();
    assert_eq!(column(&checked.json()["recipes"], "ok"), [true, true]);
    let mirror = format!("--mirror {GVISOR_BUCKET}={}/bucket", server.url);
    run(&project, &format!("lock {both} {mirror}"))
        .succeeds()
        .prints(&["Wrote pools/batch.lock", "Wrote pools/web.lock"]);
}

#[test]
fn a_listed_recipe_uses_the_projects_lock_from_anywhere() {
    let (project, _server) = repository();
    run_in(&project, "pools", "lock web.yaml")
        .succeeds()
        .prints(&["Wrote ../nodegraft.lock"]);
    run_in(&project, "pools", "build --locked ./web.yaml").succeeds();
    assert!(project.path("output/web").is_dir());
    let outside = Project::new();
    let recipe = project.path("pools/web.yaml");
    let mirror = project.gvisor_mirror(super::RELEASE);
    let line = format!("build --locked {} --mirror {mirror}", recipe.display());
    run(&outside, &line).succeeds();
    assert_eq!(outside.digests("output"), project.digests("output"));

    project.write("trial.yaml", "extends: common.yaml\nname: trial\n");
    let unlisted = run(&project, "lock trial.yaml").succeeds();
    unlisted.prints(&["Wrote trial.lock"]);
}

#[test]
fn a_recipe_that_joins_a_project_keeps_its_pins() {
    let (project, _server) = repository();
    project.replace("nodegraft.toml", "*.yaml", "web.yaml");
    run(&project, "build pools/storage.yaml -o alone").succeeds();
    publish_package(&project, "2.0");
    project.replace("nodegraft.toml", "web.yaml", "*.yaml");
    run(&project, "lock")
        .succeeds()
        .says(&["pools/storage.lock"]);
    run(&project, "verify alone --rebuild").succeeds();
    run(&project, "lock --update").succeeds();
    run(&project, "lock").succeeds().prints(&["tools 2.0"]);
}

#[test]
fn flags_win_over_the_file() {
    let (project, server) = repository();
    let settings = "lock = 'pins.lock'\noutput = 'dist'\n[mirrors]";
    project.replace("nodegraft.toml", "[mirrors]", settings);
    run(&project, "build pools/web.yaml").succeeds();
    assert!(project.path("pins.lock").is_file() && project.path("dist/web").is_dir());
    server.take_paths();
    // The flag's prefix is the shorter one, and it still wins.
    let (host, _) = GVISOR_BUCKET.rsplit_once('/').unwrap();
    project.symlink("elsewhere/releases", "../bucket");
    let line = format!("build pools/web.yaml -o b --lock b.lock --mirror {host}=elsewhere");
    run(&project, &line).succeeds();
    assert_eq!(server.take_paths(), [""; 0]);
    assert_eq!(project.bytes("b.lock"), project.bytes("pins.lock"));
    assert_eq!(project.digests("b"), project.digests("dist"));
}

#[test]
fn a_mirror_directory_starts_at_the_file() {
    let (project, server) = repository();
    project.replace("nodegraft.toml", &format!("{}/", server.url), "");
    run_in(&project, "pools", "build web.yaml --offline").succeeds();
}

#[test]
fn an_update_asks_once_for_a_shared_source_and_takes_a_name_from_any_pool() {
    let (project, server) = repository();
    run(&project, "lock").succeeds();
    server.take_paths();
    run(&project, "lock --update runsc").succeeds();
    let asked = server.take_paths().into_iter();
    assert_eq!(asked.filter(|path| path.ends_with(".sha512")).count(), 1);
    publish_package(&project, "2.0");
    run(&project, "lock --update tools").succeeds();
    assert_eq!(
        project.json("nodegraft.lock")["sources"][1]["version"],
        "2.0"
    );
    run(&project, "lock --update tolls").fails(&["no recipe has a source `tolls`", "runsc, tools"]);
}

#[test]
fn locking_the_whole_project_forgets_a_removed_pool_and_keeps_a_renamed_ones_pins() {
    let (project, _server) = repository();
    run(&project, "lock").succeeds();
    publish_package(&project, "2.0");
    fs::remove_file(project.path("pools/batch.yaml")).unwrap();
    project.replace("pools/storage.yaml", "name: storage", "name: disks");
    run(&project, "lock pools/web.yaml")
        .succeeds()
        .prints(&["up to date"]);
    run(&project, "lock")
        .succeeds()
        .says(&["`batch`", "`storage`"]);
    let sources = &project.json("nodegraft.lock")["sources"];
    assert_eq!(
        column(sources, "recipes"),
        [json!(["disks", "web"]), json!(["disks"])]
    );
    assert_eq!(sources[1]["version"], "1.0");
}

#[test]
fn check_reports_every_pool_and_a_common_mistake_once() {
    let (project, _server) = repository();
    project.replace("common.yaml", "handlers:", "handler:");
    let failed = run(&project, "check").fails(&["3 of 3 failed"]);
    assert_eq!(failed.stderr.matches("unknown key `handler`").count(), 1);
    project.replace("common.yaml", "handler:", "handlers:");

    let web = project.text("pools/web.yaml");
    project.write("pools/web.yaml", format!("{web}allow: [no-such-check]\n"));
    run(&project, "check").fails(&["no-such-check", "pools/web.yaml"]);
    let flags = "handlers: {runsc: {flags: {platform: kvm}}}\n";
    project.write("pools/web.yaml", format!("{web}{flags}"));
    run(&project, "check").succeeds().says(&["different flags"]);
    let strict = run(&project, "check --strict --json").fails(&["`--strict` is given"]);
    assert_eq!(strict.json()["ok"], false);
    project.write("pools/web.yaml", web.replace("web", "batch"));
    run(&project, "check").fails(&["share the name `batch`"]);
}

#[test]
fn without_a_project_the_only_recipe_here_is_meant() {
    let project = Project::new();
    project.write("values.yaml", "replicas: 3\n");
    run(&project, "build").fails(&["neither a recipe here", "nodegraft init"]);
    project.recipe("handlers: {a: {type: runc}}");
    run(&project, "build").succeeds().prints(&["Built demo"]);
    run(&project, "verify").succeeds().prints(&["output/demo"]);
    project.write("other.yml", HEAD);
    run(&project, "build").fails(&["several here: demo.yaml, other.yml"]);
}

#[test]
fn patterns_match_as_in_a_shell() {
    let project = Project::new();
    for path in [
        "a.yaml",
        "eu/b.yaml",
        "eu/x/c.yml",
        "eu/.d.yaml",
        ".git/e.yaml",
    ] {
        let name = path.rsplit('.').nth(1).unwrap().rsplit('/').next().unwrap();
        let head = HEAD.replace("demo", name);
        project.write(path, head + "handlers: {a: {type: runc}}");
    }
    for (patterns, expected) in [
        ("'*.yaml'", &["a"][..]),
        ("'./*/*.yaml', 'eu/b.yaml', 'eu/../eu/b.yaml'", &["b"]),
        ("'**/*.{yaml,yml}'", &["a", "b", "c"]),
        ("'eu/.*'", &["d"]),
    ] {
        // A Windows editor saves a byte order mark and CR LF.
        let text = format!("\u{feff}# Pools\r\nrecipes = [{patterns}]\r\n");
        project.write("nodegraft.toml", text);
        let checked = run(&project, "check --json").succeeds().json();
        assert_eq!(column(&checked["recipes"], "name"), expected, "{patterns}");
    }
}

#[test]
fn a_mistake_in_the_file_is_shown_with_its_line_and_no_password() {
    let project = Project::new();
    project.write("pools/a.yaml", HEAD);
    for (text, words) in [
        ("\nrecipe = []", &["`recipe`", "nodegraft.toml:2"][..]),
        ("recipes = 'pools/*.yaml'", &["expected a sequence"]),
        (
            "recipes = ['pools/*.yaml', 'pols/*']",
            &["`pols/*` matches no file"],
        ),
        ("recipes = ['pools']", &["write `pools/*.yaml`"]),
        ("recipes = ['[a']", &["not a valid glob"]),
        ("", &["lists no recipe"]),
        ("output = ''", &["this path is empty"]),
        (
            "mirrors = 'https://me:hunter2@a.test/'",
            &["nodegraft.toml:1"],
        ),
        (
            "[mirrors]\na = 'https://me:hunter2@[a.test/'",
            &["not an address"],
        ),
    ] {
        project.write("nodegraft.toml", text);
        let failed = run(&project, "check --json").fails(words);
        assert!(!(failed.stderr + &failed.stdout).contains("hunter2"));
    }
    // A node's commands take nothing from the working directory.
    project.write("root/usr/lib/os-release", "ID=debian\nVERSION_ID=13\n");
    run(&project, "node status --root root").succeeds();
}

#[test]
fn the_file_is_no_input_of_a_source() {
    let project = Project::new();
    project.write("usr/share/note", "text");
    project.recipe("sources: {all: {path: .}}");
    let text = "recipes = ['demo.yaml']\nmirrors.a = 'https://me:hunter2@a.test'";
    project.write("nodegraft.toml", text);
    run(&project, "bundle -o all.tar").succeeds();
    let bundle = String::from_utf8_lossy(&project.bytes("all.tar")).into_owned();
    assert!(bundle.contains("usr/share/note") && !bundle.contains("hunter2"));
}
