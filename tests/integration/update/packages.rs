//! apt packages.

use serde_json::json;
use testkit::apt_repository::Suite;

use super::{World, changes, held, listed};

/// A project that has locked `packages` from a repository with `tool` 1.0 and its dependencies.
fn locked(packages: &str, keys: &str) -> World {
    let world = World::new();
    let old = [
        "tool 1.0; Depends: lib, gone, same",
        "lib 1:2.8-1",
        "gone 1",
        "same 1",
    ];
    publish(&world, "one", &old);
    publish(&world, "one-security", &[]);
    let url = format!("{}/debian", world.bucket.url);
    world.project.recipe(&format!(
        "sources:
  tools:
    apt: [{packages}]
    repository: {{url: '{url}', suite: [one, one-security], keyring: key}}
    {keys}"
    ));
    world
        .project
        .replace("demo.yaml", "arch: amd64", "arch: [amd64, arm64]");
    world.run("lock").succeeds();
    world
}

fn publish(world: &World, suite: &str, packages: &[&str]) {
    let suite = Suite::new("bucket/debian", suite).with(packages);
    suite.publish(&world.project, &world.key);
}

fn publish_newer(world: &World) {
    let new = [
        "tool 1.1; Depends: lib, fresh, same",
        "lib 1:2.8-1",
        "fresh 1",
        "same 1",
    ];
    publish(world, "one", &new);
    publish(world, "one-security", &["lib 1:2.8-1+deb13u1 arm64"]);
}

#[test]
fn lock_update_lists_each_package_with_its_old_and_new_version() {
    let world = locked("tool", "");
    publish_newer(&world);
    let lock = world.project.text("demo.lock");
    world.run("lock --update").succeeds().prints(&["Changes
  tools: fresh  1, added
  tools: gone   1, removed
  tools: lib    1:2.8-1 -> 1:2.8-1+deb13u1  security fix, for arm64
  tools: tool   1.0 -> 1.1
"]);
    assert!(
        !world
            .run("lock --update")
            .succeeds()
            .stdout
            .contains("Changes")
    );
    world.project.write("demo.lock", lock);
    let report = world
        .run("lock demo.yaml --update --json")
        .succeeds()
        .json();
    let fix = json!({
        "source": "tools", "package": "lib", "from": "1:2.8-1", "to": "1:2.8-1+deb13u1",
        "security": true, "architectures": ["arm64"],
    });
    assert_eq!(report["changes"][2], fix);
}

#[test]
fn packages_move_in_the_lock_and_outdated_downloads_none() {
    let world = locked("tool", "");
    publish_newer(&world);
    world.bucket.take_paths();
    world
        .run("outdated")
        .succeeds()
        .prints(&["security fix, for arm64"]);
    assert!(
        world
            .bucket
            .take_paths()
            .iter()
            .all(|path| !path.ends_with(".deb"))
    );
    let report = world.update("");
    let expected = [
        "fresh - 1",
        "gone 1 -",
        "lib 1:2.8-1 1:2.8-1+deb13u1",
        "tool 1.0 1.1",
    ];
    assert_eq!(changes(&report), expected);
    assert_eq!(report["written"], json!(["demo.lock"]));
    world.run("build --locked").succeeds();
    assert_eq!(world.project.image().text("/usr/share/tool/version"), "1.1");
}

#[test]
fn an_exact_version_is_rewritten_although_the_repository_has_dropped_it() {
    let world = locked("same=1, 'tool=1.0', 'lib=1:2.8-*'", "");
    publish_newer(&world);
    let before = world.project.text("demo.yaml");
    assert!(changes(&world.update("")).contains(&"tool 1.0 1.1".to_owned()));
    let expected = before.replace("tool=1.0", "tool=1.1");
    assert_eq!(world.project.text("demo.yaml"), expected);
}

#[test]
fn a_snapshots_security_fix_is_taken_and_a_new_prerelease_is_shown() {
    let world = locked("tool", "");
    publish(&world, "one", &["tool 1.0+git2025-1"]);
    world
        .project
        .replace("demo.yaml", "[tool]", "[tool=1.0+git2025-1]");
    world.run("lock").succeeds();
    publish(&world, "one-security", &["tool 1.0+git2025-1+deb13u1"]);
    let fix = "tool 1.0+git2025-1 1.0+git2025-1+deb13u1";
    assert_eq!(changes(&world.update("")), [fix]);
    publish(&world, "one", &["tool 2.0~rc1-1"]);
    let report = world.update("");
    assert_eq!(changes(&report), [""; 0]);
    let reason = "2.0~rc1-1: it takes a prerelease only with `--prerelease`";
    assert_eq!(held(&report), [reason]);
}

#[test]
fn a_track_holds_the_first_package() {
    for packages in ["tool", "tool=1.0"] {
        let world = locked(packages, "track: 1.0");
        publish(&world, "one-security", &["tool 1.1"]);
        let report = world.update("");
        assert_eq!(changes(&report), [""; 0]);
        assert_eq!(held(&report), ["1.1: it has `track: 1.0`"]);
    }
}

#[test]
fn the_track_of_a_pool_that_is_not_named_holds_the_pin_that_it_shares() {
    let world = locked("tool", "");
    let project = &world.project;
    let other = project.text("demo.yaml").replace("demo", "other") + "    track: 1.0\n";
    project.write("other.yaml", other);
    project.write("nodegraft.toml", "recipes = ['*.yaml']");
    world.run("lock").succeeds();
    publish(&world, "one-security", &["tool 1.1"]);
    let report = world.update("demo.yaml");
    assert_eq!(changes(&report), [""; 0]);
    assert_eq!(held(&report), ["1.1: it has `track: 1.0`"]);
}

#[test]
fn the_move_of_another_package_does_not_drag_the_first_off_its_track() {
    let world = locked("tool, same=1", "track: 1.0");
    publish(&world, "one-security", &["tool 1.1", "same 2"]);
    world.assert_update_fails(&["would move to 1.1, which is off its track"]);
}

#[test]
fn a_distributions_runsc_has_gvisors_advisories() {
    let world = locked("tool", "");
    publish(&world, "one", &["runsc 0.0~20240729.0-4"]);
    world.project.replace("demo.yaml", "[tool]", "[runsc]");
    let report = world.run("outdated --json").succeeds().json();
    let advisory = listed(&report, "advisories").next().unwrap();
    assert_eq!(advisory["version"], "20240729.0");
    assert_eq!(advisory["fixed"], false);
}
