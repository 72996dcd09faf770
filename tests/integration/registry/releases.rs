//! A release stays what it was, unless `--force` says otherwise.

use std::sync::Arc;

use serde_json::json;

use super::{DIRECTORY, RECIPE, REPOSITORY, Setup};
use testkit::mock_registry::{INDEX, MANIFEST, digest};
use testkit::{Reply, Run};

/// The tag of the recipe's version, `1.0+a`.
const VERSION_TAG: &str = "1.0_a";
/// With an overlay image the tag names its index, and without one it names the listing.
const OUTPUTS: [&str; 2] = ["", "outputs: {sysext: {}}"];

fn push(setup: &Setup, tag: &str, more: &[&str]) -> Run {
    let reference = setup.registry.reference(&format!("{REPOSITORY}:{tag}"));
    let arguments = [&["push", DIRECTORY, &reference], more].concat();
    setup.project.run(&arguments)
}

fn digest_under(setup: &Setup, tag: &str) -> String {
    digest(setup.registry.manifest(REPOSITORY, tag).unwrap())
}

#[track_caller]
fn is_refused(setup: &Setup, tag: &str, words: &[&str]) {
    setup.registry.take_requests();
    let refused = push(setup, tag, &[]).fails(words);
    refused.says(&[&digest_under(setup, tag), "--force"]);
    let mut writes = setup.registry.take_requests();
    writes.retain(|line| line.starts_with("PUT") || line.starts_with("POST"));
    assert_eq!(writes, [""; 0]);
}

#[test]
fn a_versions_tag_stays_and_other_tags_move() {
    for outputs in OUTPUTS {
        let setup = Setup::new();
        setup.build(outputs, &[]);
        for tag in [VERSION_TAG, VERSION_TAG, "v1.0_a", "main"] {
            push(&setup, tag, &[]).succeeds();
        }
        let released = digest_under(&setup, VERSION_TAG);
        setup.project.write("data/usr/share/demo/more", "more");
        setup.build(outputs, &[]);
        push(&setup, "main", &[]).succeeds();
        let changed = digest_under(&setup, "main");
        assert_ne!(changed, released);

        is_refused(&setup, VERSION_TAG, &[&changed]);
        is_refused(&setup, "v1.0_a", &[&changed]);
        let untagged = setup.registry.reference(REPOSITORY);
        setup.push_to(&untagged).fails(&[&released, &changed]);
        push(&setup, VERSION_TAG, &["--force"]).succeeds();
        assert_eq!(digest_under(&setup, VERSION_TAG), changed);
    }
}

#[test]
fn another_version_does_not_take_a_released_tag() {
    for outputs in OUTPUTS {
        let setup = Setup::new();
        setup.build(outputs, &[]);
        push(&setup, VERSION_TAG, &[]).succeeds();
        let recipe = RECIPE.replace("1.0+a", "'2.0'") + outputs;
        let project = setup.project.write("demo.yaml", recipe);
        project.build(&[]).succeeds();
        is_refused(&setup, VERSION_TAG, &["released version"]);
    }
}

#[test]
fn latest_moves_for_a_recipe_without_a_version() {
    let setup = Setup::new();
    let reference = setup.registry.reference(REPOSITORY);
    let recipe = RECIPE.replace("version: 1.0+a\n", "");
    setup.project.write("demo.yaml", recipe);
    for contents in ["first", "second"] {
        setup.project.write("data/usr/share/demo/more", contents);
        setup.project.build(&[]).succeeds();
        setup.push_to(&reference).succeeds();
        setup.comes_back(&reference, &[]);
    }
}

#[test]
fn no_tag_loses_an_architecture() {
    for outputs in OUTPUTS {
        let setup = Setup::new();
        setup.build(outputs, &[]);
        for tag in [VERSION_TAG, "main"] {
            push(&setup, tag, &[]).succeeds();
        }
        setup.build(outputs, &["--arch", "amd64"]);
        for tag in [VERSION_TAG, "main"] {
            is_refused(&setup, tag, &["would lose arm64"]);
        }
        push(&setup, "main", &["--force"]).succeeds();
        setup.comes_back(&setup.registry.reference("team/demo:main"), &[]);
        setup.build(outputs, &[]);
        push(&setup, "main", &[]).succeeds();
    }
}

#[test]
fn the_architectures_of_other_builders_images_count_too() {
    let setup = Setup::new();
    let registry = &setup.registry;
    let config_type = "application/vnd.oci.image.config.v1+json";
    let config = registry.add_blob(REPOSITORY, config_type, br#"{"architecture": "s390x"}"#);
    let image = json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": []});
    let mut entry = registry.add_manifest(REPOSITORY, Some("single"), &image);
    for architecture in ["riscv64", "unknown"] {
        entry["platform"] = json!({"os": "linux", "architecture": architecture});
        let index = json!({
            "schemaVersion": 2,
            "mediaType": INDEX,
            "manifests": [entry],
            "annotations": {"org.opencontainers.image.version": architecture},
        });
        registry.add_manifest(REPOSITORY, Some(architecture), &index);
    }
    is_refused(&setup, "single", &["would lose s390x"]);
    is_refused(&setup, "riscv64", &["would lose riscv64"]);
    push(&setup, "unknown", &[]).succeeds();
}

#[test]
fn a_tag_that_cannot_be_read_is_not_taken_for_a_free_one() {
    let setup = Setup::new();
    setup.registry.misbehave(|request| {
        let reads_tag = request.method != "PUT" && request.path.ends_with(VERSION_TAG);
        reads_tag.then(|| Reply::status(503).header("Retry-After", "0"))
    });
    push(&setup, VERSION_TAG, &[]).fails(&["cannot read what the tag", "503"]);
    assert_eq!(setup.registry.manifest(REPOSITORY, VERSION_TAG), None);
}

#[test]
fn a_release_that_appears_during_the_upload_stays() {
    let Setup {
        project, registry, ..
    } = Setup::new();
    let rival = json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": []});
    let rival_digest = digest(rival.to_string());
    let registry = Arc::new(registry);
    let for_rival = registry.clone();
    registry.misbehave(move |request| {
        if request.method == "POST" {
            for_rival.add_manifest(REPOSITORY, Some(VERSION_TAG), &rival);
        }
        None
    });
    let push = project.run(&["push", DIRECTORY, &registry.reference(REPOSITORY)]);
    push.fails(&["released version", &rival_digest]);
    let tagged = registry.manifest(REPOSITORY, VERSION_TAG).unwrap();
    assert_eq!(digest(tagged), rival_digest);
}

#[test]
fn the_daemonsets_image_is_guarded_like_a_release() {
    let setup = Setup::new();
    // Each run gets a directory of its own, so that only the registry can refuse it.
    let runs = std::cell::Cell::new(0);
    let publish = |tag: &str, more: &[&str]| {
        let site = format!("site-{}", runs.replace(runs.get() + 1));
        let image = setup.registry.reference(&format!("{REPOSITORY}{tag}"));
        let arguments = [
            "publish",
            DIRECTORY,
            &site,
            "--url",
            "https://example.org/site",
        ];
        let pushing = ["--image", &image, "--push-image"];
        setup
            .project
            .run(&[&arguments[..], &pushing, more].concat())
    };
    for tag in ["", "", ":main"] {
        publish(tag, &[]).succeeds();
    }
    let released = digest_under(&setup, "1.0_a-daemonset");
    setup.project.write("data/usr/share/demo/more", "more");
    setup.build("", &[]);
    publish(":main", &[]).succeeds();
    let changed = digest_under(&setup, "main-daemonset");
    publish("", &[]).fails(&[&released, &changed, "--force"]);
    assert_eq!(digest_under(&setup, "1.0_a-daemonset"), released);
    publish("", &["--force"]).succeeds();
    assert_eq!(digest_under(&setup, "1.0_a-daemonset"), changed);

    setup.build("", &["--arch", "amd64"]);
    publish(":main", &[]).fails(&["would lose arm64"]);
    assert_eq!(digest_under(&setup, "main-daemonset"), changed);
}
