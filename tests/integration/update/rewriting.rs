//! `update` changes versions and digests, and no other byte.

use testkit::{HEAD, Project, Run, sha256, sha512};

use super::{TOOL, World, changes, held};

/// `OLD` stands where the version must change. The comments and the label only look the same.
const ODDLY_WRITTEN: &str = "# Café 😀: version 1.9 is from https://me:pw@example.org/é
schema: 1
name:   demo
arch: amd64
base: {distro: any}\t# 1.9

sources:
  plain: &shared
    github: acme/tool
    version: OLD   # 1.9
    asset: tool-{arch}
    files: [{to: /usr/share/plain}]
  merged: {<<: *shared, files: [{to: /usr/share/merged}]}
  double: {<<: *shared, version: &v \"OLD\", files: [{to: /usr/share/é}]}
  alias: {<<: *shared, version: *v, files: [{to: /usr/share/alias}]}
  single: {<<: *shared, version: 'vOLD', files: [{to: /usr/share/single}]}
  tagged: {<<: *shared, version: !!str OLD, files: [{to: /usr/share/tagged}]}
  folded:
    <<: *shared
    version: >-  # 1.9
      OLD
    files: [{to: /usr/share/folded}]
nodes: {labels: {example.org/since: 1.9}}";

#[test]
fn every_encoding_line_end_and_style_stays() {
    fn wide(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
        let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        text.encode_utf16().flat_map(unit).collect()
    }
    let encodings: [fn(&str) -> Vec<u8>; 6] = [
        |text| text.into(),
        |text| format!("\u{feff}{}\r\n", text.replace('\n', "\r\n")).into(),
        |text| text.replace('\n', "\r").into(),
        |text| text.replacen('\n', "\r\n", 10).into(),
        |text| wide(text, u16::to_le_bytes),
        |text| wide(text, u16::to_be_bytes),
    ];
    let world = World::new();
    let project = &world.tool(&["v1.9", "v1.10.0"]).project;
    for encode in encodings {
        project.write("demo.yaml", encode(&ODDLY_WRITTEN.replace("OLD", "1.9")));
        world.run("update demo.yaml").succeeds();
        let expected = encode(&ODDLY_WRITTEN.replace("OLD", "1.10.0"));
        assert_eq!(project.bytes("demo.yaml"), expected);
    }
    world.run("build demo.yaml --locked").succeeds();
    assert_eq!(project.image().text("/usr/share/merged"), "v1.10.0 amd64");
}

#[test]
fn a_value_with_an_escape_is_refused_and_a_files_mode_and_link_stay() {
    let world = World::new();
    let project = &world.tool(&["1", "2"]).project;
    let recipe = |version: &str| format!("{HEAD}sources: {{tool: {TOOL}, version: {version}}}}}");
    project
        .write("real/file", recipe("\"1\\x2e0\""))
        .symlink("demo.yaml", "real/file");
    world.assert_update_fails(&["cannot rewrite this value", "demo.yaml:5"]);
    project
        .write("real/file", recipe("1"))
        .chmod("real/file", 0o660);
    world.update("");
    assert_eq!(project.text("real/file"), recipe("2"));
    assert_eq!(project.mode("real/file"), 0o660);
    assert!(project.path("demo.yaml").is_symlink());
}

#[test]
fn digests_move_with_their_version_for_every_architecture() {
    let world = World::new();
    world
        .tool(&["1", "2"])
        .gvisor(&["20261109.0", "20261116.0"]);
    let project = &world.project;
    let recipe = |tool: &str, gvisor: &str| {
        let archive = project.bytes(&format!("bucket/release/{gvisor}/x86_64/gvisor.tar.zstd"));
        let [amd64, arm64] = ["amd64", "arm64"].map(|arch| format!("{tool} {arch}"));
        format!(
            "{HEAD}sources:
  runsc: {{sha256: \"sha256:{}\", gvisor: release-{gvisor}, keyring: key}}
  tool: {TOOL}, version: {tool}, sha512: {{x86_64: {}, arm64: '{}'}}}}",
            sha256(archive),
            sha512(amd64),
            sha512(arm64),
        )
    };
    project.write("demo.yaml", recipe("1", "20261109.0"));
    world.run("lock").succeeds();

    world.github.state().forgery = Some(b"forged".into());
    world.assert_update_fails(&[
        "cannot renew the digest of source `tool`",
        &sha256("forged"),
    ]);
    world.github.state().forgery = None;
    world.update("");
    assert_eq!(project.text("demo.yaml"), recipe("2", "20261116.0"));
    world.run("build --locked").succeeds();
}

/// Three pools extend a file that has the version. The last has a version of its own.
fn pools(of_second: &str) -> World {
    let world = World::new();
    let common = format!("{HEAD}version: 1.0\nsources:\n  tool: {TOOL}}}\n");
    let project = &world.tool(&["1.0", "1.1", "1.2", "2.0"]).project;
    project.write("common.yaml", common);
    project.write("nodegraft.toml", "recipes = ['pools/*.yaml']");
    let of_third = "sources: {tool: {version: 1.1}}";
    for (name, rest) in [("a", ""), ("b", of_second), ("c", of_third)] {
        let text = format!("extends: ../common.yaml\r\nname: {name}\r\n{rest}");
        project.write(&format!("pools/{name}.yaml"), text);
    }
    world.run("lock").succeeds();
    world
}

#[test]
fn a_version_changes_in_the_file_that_states_it() {
    let world = pools("");
    let read = |name| world.project.text(name);
    let [common, a, c] = ["common.yaml", "pools/a.yaml", "pools/c.yaml"].map(read);
    let report = world.update("");
    assert_eq!(
        changes(&report),
        ["tool 1.0 2.0", "tool 1.0 2.0", "tool 1.1 2.0"]
    );
    assert_eq!(read("common.yaml"), common.replace("1.0", "2.0"));
    assert_eq!(read("pools/a.yaml"), a);
    assert_eq!(read("pools/c.yaml"), c.replace("1.1", "2.0"));
    world.run("build --locked").succeeds();
}

#[test]
fn a_pool_that_is_not_named_limits_a_shared_version_and_is_locked_again() {
    let digest = |tag: &str| sha256(format!("{tag} amd64"));
    let world = pools(&format!(
        "sources: {{tool: {{track: 1, sha256: {}}}}}",
        digest("1.0")
    ));
    let report = world.update("pools/a.yaml");
    assert_eq!(changes(&report), ["tool 1.0 1.2", "tool 1.0 1.2"]);
    assert_eq!(held(&report), ["2.0: `tool` of b has `track: 1`"]);
    assert!(world.project.text("pools/b.yaml").contains(&digest("1.2")));
    assert!(world.project.text("pools/c.yaml").contains("version: 1.1"));
    world.run("build --locked").succeeds();
}

#[test]
fn the_other_pools_count_from_outside_the_project_too() {
    let world = pools("sources: {tool: {track: 1}}");
    let (outside, recipe) = (Project::new(), world.project.path("pools/a.yaml"));
    let mut update = outside.command(&["update", "--json"]);
    let updated = Run::of(update.arg(recipe).args(world.github.mirrors())).succeeds();
    assert_eq!(changes(&updated.json()), ["tool 1.0 1.2", "tool 1.0 1.2"]);

    world.project.write("nodegraft.toml", "[mirrors]");
    let alone = world.run("outdated pools/c.yaml --json").succeeds();
    assert_eq!(changes(&alone.json()), ["tool 1.1 2.0"]);
}

#[test]
fn the_extensions_version_moves_only_with_the_source_that_it_repeats() {
    let world = World::new();
    let project = &world
        .gvisor(&["20261102.0", "20261109.0", "20261116.0"])
        .project;
    let recipe = |version: &str, canary: &str| {
        format!(
            "{HEAD}version: {version}
sources:
  stable: {{gvisor: 20261102.0, keyring: key}}
  canary: {{gvisor: {canary}, keyring: key, prefix: /usr/lib/canary}}"
        )
    };
    for (version, expected) in [
        ("20261109.0", "20261116.0"),
        ("20261102.0", "20261102.0"),
        ("7", "7"),
    ] {
        project.write("demo.yaml", recipe(version, "20261109.0"));
        world.run("update --source canary").succeeds();
        assert_eq!(project.text("demo.yaml"), recipe(expected, "20261116.0"));
    }
}
