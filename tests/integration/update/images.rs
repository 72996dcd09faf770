//! The tags and digests of images.

use serde_json::json;
use testkit::mock_registry::Registry;
use testkit::{ContainerImage, HEAD, Reply};

use super::{World, changes, held};

const FILES: &str = "files: [{from: mark, to: /usr/share/mark}]";

/// A registry whose repository `tool` has these tags, and lists them two on a page.
fn registry_with(tags: &'static [&str]) -> Registry {
    let registry = Registry::start();
    for tag in tags {
        ContainerImage::marked(tag).push(&registry, "tool", tag);
    }
    registry.misbehave(move |request| {
        let query = request.path.strip_prefix("/v2/tool/tags/list")?;
        let start = query
            .strip_prefix("?from=")
            .map_or(0, |from| from.parse().unwrap());
        let end = tags.len().min(start + 2);
        let reply = Reply::ok(json!({"name": "tool", "tags": tags[start..end]}).to_string());
        if end == tags.len() {
            return Some(reply);
        }
        Some(reply.header(
            "Link",
            &format!("</v2/tool/tags/list?from={end}>; rel=\"next\""),
        ))
    });
    registry
}

#[test]
fn a_tag_moves_to_the_newest_of_its_own_kind() {
    let registry = registry_with(&[
        "1.9",
        "1.10",
        "1.10.1",
        "2",
        "2.0-rc1",
        "20260101.0",
        "latest",
        "1.9-alpine",
        "1.11-alpine",
        "1.9-dev",
        "1.10-dev",
        "v1.0-amd64",
        "v1.1-amd64",
        "v1.2-arm64",
    ]);
    let world = World::new();
    let image = registry.reference("tool");
    for (tag, keys, old, new, taken) in [
        ("@", "", "1.9", "1.10", "1.10"),
        ("@", "", "1.9-alpine", "1.11-alpine", "1.11-alpine"),
        ("@", "", "1.9-dev", "1.10-dev", "1.10-dev"),
        ("@-{arch}", "", "v1.0", "v1.1", "v1.1-amd64"),
        (
            "{version}-alpine",
            "version: @,",
            "1.9",
            "1.11",
            "1.11-alpine",
        ),
        ("@", "track: 1.9,", "1.9", "1.9", "1.9"),
    ] {
        let recipe = format!("{HEAD}sources: {{tool: {{image: '{image}:{tag}', {keys} {FILES}}}}}");
        world.project.write("demo.yaml", recipe.replace('@', old));
        world.run("lock").succeeds();
        world.update("");
        assert_eq!(world.project.text("demo.yaml"), recipe.replace('@', new));
        world.run("build --locked").succeeds();
        assert_eq!(world.project.image().text("/usr/share/mark"), taken);
    }
}

#[test]
fn a_tag_that_was_pushed_again_gets_its_new_digest() {
    let registry = registry_with(&["1", "latest"]);
    let push = |text, tag| ContainerImage::marked(text).push(&registry, "tool", tag);
    let (world, image) = (World::new(), registry.reference("tool"));
    let recipe = |reference: &str| {
        format!(
            "{HEAD}sources:
  floating: {{image: '{image}', {FILES}}}
  pinned: {{image: '{image}:{reference}', files: [{{from: mark, to: /usr/share/pinned}}]}}"
        )
    };
    let (first, old) = (push("first", "1"), push("old", "latest"));
    world
        .project
        .write("demo.yaml", recipe(&format!("1@{first}")));
    world.run("lock").succeeds();
    let (second, new) = (push("second", "1"), push("new", "latest"));
    let expected = [
        format!("floating {old:.19} {new:.19}"),
        format!("pinned 1 {first:.19} 1 {second:.19}"),
    ];
    assert_eq!(changes(&world.update("")), expected);
    assert_eq!(
        world.project.text("demo.yaml"),
        recipe(&format!("1@{second}"))
    );
}

#[test]
fn a_tag_and_its_digest_move_together() {
    let registry = registry_with(&["1", "20"]);
    let recipe = |tag: &str| {
        let digest = ContainerImage::marked(tag).push(&registry, "tool", tag);
        let image = registry.reference("tool");
        format!("{HEAD}sources: {{tool: {{image: '{image}:{tag}@{digest}', {FILES}}}}}")
    };
    let world = World::new();
    world.project.write("demo.yaml", recipe("1"));
    assert_eq!(changes(&world.update("")), ["tool 1 20"]);
    assert_eq!(world.project.text("demo.yaml"), recipe("20"));
}

#[test]
fn the_tag_of_a_carried_image_moves_only_when_it_is_named() {
    let registry = registry_with(&["3.10", "3.11"]);
    let recipe = |tag| {
        format!(
            "{HEAD}host:\n  images: ['{}:{tag}']",
            registry.reference("tool")
        )
    };
    let world = World::new();
    world.project.write("demo.yaml", recipe("3.10"));
    world.run("lock").succeeds();
    let digest = ContainerImage::marked("rebuilt").push(&registry, "tool", "3.10");
    let report = world.update("");
    assert!(changes(&report)[0].ends_with(&digest[..19]), "{report}");
    assert!(held(&report)[0].ends_with("`--source host.images.tool` moves it"));
    assert_eq!(world.project.text("demo.yaml"), recipe("3.10"));
    world.update("--source host.images.tool");
    assert_eq!(world.project.text("demo.yaml"), recipe("3.11"));
}

#[test]
fn the_base_keeps_its_tag() {
    let registry = registry_with(&["13", "14"]);
    let push = |text: &str| {
        let release = format!("ID=debian\nVERSION_ID=13\n# {text}\n");
        let root = [testkit::Item::file("usr/lib/os-release", release)];
        ContainerImage::new(&root).push(&registry, "tool", "13")
    };
    let base = format!("image: '{}:13'", registry.reference("tool"));
    let recipe = HEAD.replace("distro: any", &base) + "handlers: {plain: {type: runc}}";
    let world = World::new();
    world.project.write("demo.yaml", &recipe);
    let old = push("old");
    world.run("lock").succeeds();
    let new = push("new");
    let expected = format!("base.image 13 {old:.19} 13 {new:.19}");
    assert_eq!(changes(&world.update("")), [expected]);
    assert_eq!(world.project.text("demo.yaml"), recipe);
}
