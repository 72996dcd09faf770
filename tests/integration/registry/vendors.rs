//! The ways in which the registries that people use depart from the specification.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::{DIRECTORY, REPOSITORY, Setup};
use testkit::mock_registry::{Login, Quirk, blob_unknown, digest};
use testkit::{Request, sha256};

/// A recipe without a handler leaves this file empty.
const EMPTY_FILE: &str = "kubernetes/runtimeclasses.yaml";

fn with_quirk(quirk: Quirk) -> Setup {
    let setup = Setup::new();
    setup.registry.state().quirk = quirk;
    setup
}

#[track_caller]
fn assert_quirk_showed(setup: &Setup) {
    assert!(setup.registry.state().quirk_count > 0);
}

fn puts_listing(request: &Request) -> bool {
    let body = String::from_utf8_lossy(&request.body);
    request.path.contains("/manifests/sha256:") && body.contains("vnd.nodegraft.folder.v1")
}

#[test]
fn an_empty_file_comes_back_and_no_empty_blob_is_sent() {
    let setup = with_quirk(Quirk::RefusesEmptyBlobs);
    assert_eq!(setup.project.text(&format!("{DIRECTORY}/{EMPTY_FILE}")), "");
    setup.round_trip();
    let requests = setup.registry.take_requests();
    assert!(!requests.iter().any(|line| line.contains(&sha256(""))));
}

#[test]
fn a_listing_of_the_first_schema_opens_and_an_unknown_schema_is_named() {
    let setup = Setup::new();
    let mut listing = setup.document(&setup.push().succeeds().json()["folder"]);
    let reference = setup.registry.reference("team/demo:other");
    listing["annotations"]["vnd.nodegraft.schema"] = "3".into();
    setup
        .registry
        .add_manifest(REPOSITORY, Some("other"), &listing);
    setup.pull(&reference, &[]).fails(&["a newer nodegraft"]);

    // The first schema gives an empty file a layer like any other.
    listing["annotations"] = json!({});
    let layers = listing["layers"].as_array_mut().unwrap();
    let is_placeholder =
        |layer: &&mut Value| layer["annotations"]["vnd.nodegraft.empty-file"] == EMPTY_FILE;
    let layer = layers.iter_mut().find(is_placeholder).unwrap();
    *layer = setup
        .registry
        .add_blob(REPOSITORY, "application/octet-stream", b"");
    layer["annotations"] = json!({"org.opencontainers.image.title": EMPTY_FILE});
    setup
        .registry
        .add_manifest(REPOSITORY, Some("other"), &listing);
    setup.comes_back(&reference, &[]);
}

#[test]
fn a_registry_that_refuses_subjects_gets_the_fallback_tag() {
    for has_api in [false, true] {
        let setup = with_quirk(Quirk::RefusesSubjects);
        setup.registry.state().has_referrers_api = has_api;
        let ended = setup.push().succeeds();
        let warnings = ended.stderr.matches("refuses manifests with a subject");
        assert_eq!(warnings.count(), 1);
        assert_quirk_showed(&setup);
        setup.comes_back(&setup.reference, &[]);
        setup.comes_back(ended.json()["folder"].as_str().unwrap(), &[]);
    }
}

#[test]
fn a_registry_that_promises_referrers_and_lists_none_gets_the_fallback_tag() {
    let setup = with_quirk(Quirk::PromisesReferrers);
    setup.round_trip();
    assert_quirk_showed(&setup);
}

#[test]
fn a_registry_that_takes_no_artifact_of_ours_is_named() {
    for (quirk, words) in [
        (Quirk::RefusesArtifacts, ["405", "OCI 1.1 artifacts"]),
        (
            Quirk::ListsArtifactTypes,
            ["unknown media type", "REGISTRY_FF_DYNAMIC_MEDIA_TYPES"],
        ),
    ] {
        let setup = with_quirk(quirk);
        setup.push().fails(&words);
        assert_eq!(setup.registry.manifest(REPOSITORY, "1"), None);
    }
}

#[test]
fn an_anonymous_pull_from_harbor_outlasts_its_token() {
    let setup = with_quirk(Quirk::AnswersStaleTokensWithBasic);
    let reference = setup.registry.reference("public/demo:1");
    setup.push_to(&reference).succeeds();
    setup.registry.state().login = Login::Bearer(5);
    setup.comes_back(&reference, &[]);
    assert_quirk_showed(&setup);
    setup.pull(&setup.reference, &[]).fails(&["docker login"]);
}

#[test]
fn a_blob_that_the_registry_calls_unknown_is_sent_again() {
    for names_the_blob in [true, false] {
        let setup = Setup::new();
        let sysext = digest(setup.sysext());
        let detail = json!(names_the_blob.then_some(&sysext));
        let has_fired = AtomicBool::new(false);
        setup.registry.misbehave(move |request| {
            let fires = puts_listing(request) && !has_fired.swap(true, Ordering::Relaxed);
            fires.then(|| blob_unknown(&detail))
        });
        setup
            .push()
            .succeeds()
            .says(&["blob unknown", "trying again"]);
        let requests = setup.registry.take_requests();
        let uploads_of = |bytes: Vec<u8>| {
            let digest = sha256(bytes);
            let is_upload = |line: &&String| line.starts_with("PUT") && line.contains(&digest);
            requests.iter().filter(is_upload).count()
        };
        assert_eq!(uploads_of(setup.sysext()), 2);
        let other = setup.project.bytes("output/demo/arm64/demo.raw");
        assert_eq!(uploads_of(other), if names_the_blob { 1 } else { 2 });
        setup.comes_back(&setup.reference, &[]);
    }
}

#[test]
fn a_registry_that_keeps_losing_a_blob_is_named() {
    let setup = Setup::new();
    let detail = json!(digest(setup.sysext()));
    let lose = move |request: &Request| puts_listing(request).then(|| blob_unknown(&detail));
    setup.registry.misbehave(lose);
    setup
        .push()
        .fails(&["blob unknown", "loses what it was sent"]);
    assert_eq!(setup.registry.manifest(REPOSITORY, "1"), None);
}

#[test]
fn a_deleted_referrer_leaves_the_fallback_tag() {
    let setup = Setup::new();
    let pushed = setup.push().succeeds().json();
    let (_, deleted) = pushed["folder"].as_str().unwrap().split_once('@').unwrap();
    let key = (REPOSITORY.to_owned(), deleted.to_owned());
    setup.registry.state().manifests.remove(&key).unwrap();
    let reference = setup.registry.reference("team/demo:main");
    setup.push_to(&reference).succeeds().says(&["blob unknown"]);
    setup.comes_back(&reference, &[]);
}
