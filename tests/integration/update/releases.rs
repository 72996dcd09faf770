//! Which release of gVisor, or on GitHub, is taken.

use testkit::apt_repository::Key;
use testkit::{Image, Reply, gvisor_items, sha256};

use super::{TOOL, World, changes, held, listed};

const GVISOR: &str = "version: 20260817.0
sources:
  runsc: {gvisor: 20260817.0, keyring: key}
handlers:
  runsc: {type: gvisor}";

fn with_tool(keys: &str, tags: &[&str]) -> World {
    let world = World::new();
    let recipe = format!("sources:\n  tool: {TOOL}, {keys}}}");
    world.tool(tags).project.recipe(&recipe);
    world.run("lock").succeeds();
    world
}

#[test]
fn a_newer_gvisor_in_the_mirror_is_shown_with_its_advisories_and_taken() {
    let world = World::new();
    world.gvisor(&["20260817.0"]).project.recipe(GVISOR);
    world.run("lock").succeeds();
    world.run("outdated").succeeds().prints(&[
        "runsc 20260817.0 has CVE-2026-96812 (NOT fixed, which takes 20260824.0)",
        "Nothing to update",
    ]);

    world.gvisor(&["20260824.0"]).bucket.take_paths();
    world.run("outdated").succeeds().prints(&[
        "  runsc    20260817.0 -> 20260824.0\n",
        "CVE-2026-96812 (fixed by the update)",
        "CVE-2026-95702 (NOT fixed, which takes 20260831.0)",
    ]);
    let asked = world.bucket.take_paths();
    assert!(
        asked.iter().all(|path| path.starts_with("/dists/")),
        "{asked:?}"
    );

    let before = world.project.text("demo.yaml");
    let report = world.update("");
    assert_eq!(changes(&report), ["runsc 20260817.0 20260824.0"]);
    assert_eq!(
        report["written"],
        serde_json::json!(["demo.yaml", "demo.lock"])
    );
    let fixed = listed(&report, "advisories").map(|known| known["fixed"] == true);
    assert_eq!(Vec::from_iter(fixed), [true, false]);
    assert_eq!(
        world.project.text("demo.yaml"),
        before.replace("0817", "0824")
    );
    world.run("build --locked").succeeds();
    let runsc = &gvisor_items("amd64", "20260824.0")[0].data;
    assert_eq!(world.project.image().bytes("/usr/bin/runsc"), runsc);
}

#[test]
fn gvisors_latest_moves_in_the_lock_alone_and_keeps_to_its_track() {
    let world = World::new();
    let recipe = "sources: {runsc: {gvisor: latest, keyring: key, track: 202611}}";
    world.gvisor(&["20261109.0"]).project.recipe(recipe);
    world.run("lock").succeeds();
    let report = world.gvisor(&["20261116.0"]).update("");
    assert_eq!(changes(&report), ["runsc 20261109.0 20261116.0"]);
    assert_eq!(report["written"], serde_json::json!(["demo.lock"]));
    let report = world.gvisor(&["20261207.0"]).update("");
    assert_eq!(changes(&report), [""; 0]);
    assert_eq!(held(&report), ["20261207.0: it has `track: 202611`"]);
}

#[test]
fn an_index_that_is_behind_or_forged_moves_nothing() {
    let world = World::new();
    world
        .gvisor(&["20260817.0", "20260810.0"])
        .project
        .recipe(GVISOR);
    world.run("lock").succeeds();
    assert_eq!(changes(&world.update("")), [""; 0]);
    world
        .gvisor(&["20261116.0"])
        .project
        .write("key", Key::rsa().armoured());
    let words = [
        "cannot tell which versions source `runsc` has",
        "demo.yaml:7",
    ];
    world.assert_update_fails(&words);
    world.run("outdated").fails(&words);
}

#[test]
fn the_highest_release_is_taken_and_no_prerelease_unasked() {
    let tags = [
        "v1.9",
        "v1.10.1",
        "1.10.0",
        "v1.9.1",
        "v2.0.0-rc1",
        "nightly",
        "v3-docs",
        "v2.1",
    ];
    let world = with_tool("version: 1.9", &tags);
    world.github.amend(|release| release.prerelease = true);
    world
        .tool(&["v4"])
        .github
        .amend(|release| release.draft = true);
    assert_eq!(changes(&world.update("")), ["tool 1.9 1.10.1"]);
    assert_eq!(changes(&world.update("--prerelease")), ["tool 1.10.1 2.1"]);

    let world = with_tool("version: v2.0.0-rc1", &["v2.0.0-rc1", "v2.0.0-rc2"]);
    assert_eq!(changes(&world.update("")), [""; 0]);
    let report = world.tool(&["v2.0.0"]).update("");
    assert_eq!(changes(&report), ["tool v2.0.0-rc1 v2.0.0"]);
}

#[test]
fn a_track_holds_a_series_and_says_what_lies_beyond() {
    let tags = ["1.2", "1.2.10", "1.2.9", "1.20", "1.3"];
    let report = with_tool("version: 1.2, track: 1.2", &tags).update("");
    assert_eq!(changes(&report), ["tool 1.2 1.2.10"]);
    assert_eq!(held(&report), ["1.20: it has `track: 1.2`"]);
}

#[test]
fn releases_are_found_on_later_pages_and_by_the_form_of_their_tag() {
    let world = with_tool("version: 1, tag: 'shim/v{version}'", &["shim/v1"]);
    let publish_others = |numbers: std::ops::Range<u32>| {
        for number in numbers {
            world
                .github
                .upload("acme/tool", &format!("other/v{number}"), "file", "");
        }
    };
    // GitHub refuses to list more than 1,000, so the first of these are out of sight.
    publish_others(10..200);
    world.tool(&["shim/v2"]);
    publish_others(200..1150);
    world.github.api.take_paths();
    world.run("outdated").succeeds().prints(&["1 -> 2"]);
    assert_eq!(world.github.api.take_paths().len(), 10);
}

#[test]
fn a_list_whose_next_page_cannot_be_had_is_an_error() {
    let world = with_tool("version: 1", &["1", "2"]);
    let local = format!(
        "<file://{}>; rel=\"next\"",
        world.project.path("key").display()
    );
    let page = Reply::ok(r#"[{"tag_name": "1"}]"#).header("Link", &local);
    world.github.state().refusals.push(page);
    world.assert_update_fails(&["its next page has no web address"]);
}

#[test]
fn the_shipped_canary_moves_and_leaves_the_stable_release() {
    let world = World::new();
    let recipe = include_str!("../../../recipes/gvisor-canary.yaml");
    let recipe = recipe.replace("    gvisor: 2", "    keyring: key\n    gvisor: 2");
    world.project.write("canary.yaml", &recipe);
    world.gvisor(&["20261109.0", "20261207.0"]);
    world.run("update").succeeds();
    let expected = recipe.replace("20261116.0", "20261207.0");
    assert_eq!(world.project.text("canary.yaml"), expected);
}

#[test]
fn a_release_that_lacks_an_architectures_asset_is_passed_over_aloud() {
    let world = with_tool("version: 1", &["1", "2"]);
    world.github.upload("acme/tool", "3", "tool-amd64", "early");
    let project = &world.project;
    project.replace("demo.yaml", "arch: amd64", "arch: [amd64, arm64]");
    let report = world.update("");
    assert_eq!(changes(&report), ["tool 1 2"]);
    assert_eq!(held(&report), ["3: it finds no asset `tool-arm64`"]);
    world.run("build --locked").succeeds();
    let image = Image::read(&project.path("output/demo/arm64/demo.raw"));
    assert_eq!(image.text("/usr/share/tool"), "2 arm64");
}

#[test]
fn new_bytes_under_an_old_version_are_not_taken() {
    let world = with_tool("version: 1", &["1"]);
    world
        .github
        .amend(|release| release.assets[0].1 = b"swapped".into());
    assert_eq!(world.update("")["written"], serde_json::json!([]));
    assert!(world.project.text("demo.lock").contains(&sha256("1 amd64")));
}

#[test]
fn only_the_named_source_moves() {
    let world = World::new();
    world
        .tool(&["1", "2"])
        .gvisor(&["20260817.0", "20261116.0"]);
    let recipe = GVISOR.replace(
        "sources:",
        &format!("sources:\n  tool: {TOOL}, version: 1}}"),
    );
    world.project.recipe(&recipe);
    world.run("lock").succeeds();
    world.bucket.take_paths();
    assert_eq!(changes(&world.update("--source tool")), ["tool 1 2"]);
    assert_eq!(world.bucket.take_paths(), [""; 0]);
    world
        .run("update --source tol")
        .fails(&["no source `tol`", "runsc, tool"]);
}

#[test]
fn a_url_is_said_to_be_unchecked_and_follows_a_shared_version_if_it_can_be_verified() {
    let world = World::new();
    let project = &world.tool(&["1", "2"]).project;
    for version in ["1", "2"] {
        project.write(&format!("bucket/{version}/doc"), version);
        project.write(&format!("bucket/{version}/sum"), sha256(version));
    }
    let url = format!("{}/{{version}}", world.bucket.url);
    let recipe = |verified: &str| {
        project.recipe(&format!(
            "version: 1\nsources:\n  tool: {TOOL}}}\n  doc: {{url: '{url}/doc', {verified}, files: [{{to: /usr/share/x}}]}}"
        ));
        world.run("lock").succeeds();
    };
    recipe(&format!("sha256: {}", sha256("1")));
    world.run("update").succeeds().prints(&[
        "tool 2 is not taken: `doc` shares the version, and must be moved by hand",
        "doc is not checked",
        "Nothing to update",
    ]);
    recipe(&format!("checksums: '{url}/sum'"));
    assert_eq!(changes(&world.update("")), ["doc 1 2", "tool 1 2"]);
}

#[test]
fn nothing_is_written_if_any_step_fails() {
    let world = World::new();
    let project = &world.tool(&["1"]).gvisor(&["20260406.0"]).project;
    project.write("nodegraft.toml", "recipes = ['a.yaml', 'demo.yaml']");
    project.recipe(&format!("sources: {{tool: {TOOL}, version: 1}}}}"));
    project.write("a.yaml", project.text("demo.yaml").replace("demo", "a"));
    project.recipe(&GVISOR.replace("0817", "0406"));
    world.run("lock").succeeds();
    world.tool(&["2"]).gvisor(&["20261116.0"]);

    // The new release fails a check.
    project.replace(
        "demo.yaml",
        "distro: any",
        "distro: any, containerd: 1.6.30",
    );
    world.assert_update_fails(&["needs containerd 1.7"]);
    project.replace("demo.yaml", "1.6.30", "1.7.30");

    // The last recipe's download is damaged.
    let archive = "bucket/release/20261116.0/x86_64/gvisor.tar.zstd";
    let sound = project.bytes(archive);
    project.write(archive, "damaged");
    world.assert_update_fails(&["its digest is wrong"]);
    project.write(archive, sound);

    // The last recipe cannot be written, when the lock has been already.
    let obstacle = project.path(".demo.yaml.nodegraft-partial");
    std::fs::create_dir(&obstacle).unwrap();
    world.assert_update_fails(&["cannot write", "demo.yaml"]);
    std::fs::remove_dir(obstacle).unwrap();

    assert_eq!(changes(&world.update("")).len(), 2);
}

#[test]
fn the_manuals_example_runs() {
    let page = include_str!("../../../docs/updating.md");
    let block = |language: &str| {
        let (_, rest) = page.split_once(&format!("```{language}\n")).unwrap();
        rest.split_once("```").unwrap().0
    };
    let world = World::new();
    for version in ["1.29.0", "1.29.1", "1.30"] {
        let name = format!("crun-{version}-linux-amd64");
        let program = testkit::static_elf("amd64", version);
        world
            .github
            .upload("containers/crun", version, &name, program);
    }
    let recipe =
        block("yaml").replace("gvisor: 20261109.0", "gvisor: 20261109.0\n    keyring: key");
    world.project.write("sandbox.yaml", recipe);
    world
        .gvisor(&["20261109.0", "20261116.0"])
        .run("lock")
        .succeeds();
    world.run("outdated").succeeds().prints(&[block("text")]);
    let mut last = String::new();
    for line in block("sh").lines() {
        let line = line.strip_prefix("nodegraft ").unwrap();
        last = world
            .run(line.split(" >").next().unwrap())
            .succeeds()
            .stdout;
    }
    testkit::assert_contains(&last, &["| `crun` | `github 1.29.0` | `github 1.29.1` |"]);
}
