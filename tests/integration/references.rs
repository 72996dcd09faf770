//! `inspect`, `verify`, `diff`, `pull` and `node install` on a registry reference, with and without a key.

use base64::prelude::{BASE64_STANDARD, Engine};
use p256::ecdsa::signature::Signer;
use serde_json::{Value, json};
use testkit::audited::*;
use testkit::mock_registry::{MANIFEST, Registry};
use testkit::{Project, sha256};

/// Returns the reference and its digest.
fn push(project: &Project, registry: &Registry) -> (String, String) {
    let reference = registry.reference("demo:1");
    project.run(&["push", OUT, &reference]).succeeds();
    (reference, sha256(registry.manifest("demo", "1").unwrap()))
}

/// Attaches to `digest` a signature of `signed` by `our.key`, as cosign 2 does.
fn sign_in_registry(registry: &Registry, digest: &str, signed: &str) {
    let claim = json!({"critical": {
        "image": {"docker-manifest-digest": format!("sha256:{signed}")},
        "type": "cosign container image signature",
    }});
    let claim = claim.to_string().into_bytes();
    let signature: p256::ecdsa::Signature = p256::ecdsa::SigningKey::from(secret(1)).sign(&claim);
    let kind = "application/vnd.dev.cosign.simplesigning.v1+json";
    let mut layer = registry.add_blob("demo", kind, &claim);
    let signature = BASE64_STANDARD.encode(signature.to_der());
    layer["annotations"] = json!({"dev.cosignproject.cosign/signature": signature});
    let config = registry.add_blob("demo", "application/vnd.oci.image.config.v1+json", b"{}");
    let image =
        json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer]});
    registry.add_manifest("demo", Some(&format!("sha256-{digest}.sig")), &image);
}

/// Each command that takes a key ends with `refusal`, or succeeds if there is none.
#[track_caller]
fn with_key(project: &Project, reference: &str, key: &str, refusal: Option<&str>) {
    project.write("node/etc/os-release", "ID=debian\nVERSION_ID=13\n");
    project.write("node/usr/bin/systemd-sysext", "");
    for command in [
        &["verify", reference][..],
        &["pull", reference, "-o", "pulled"],
        &["node", "install", reference, "--root", "node"],
    ] {
        let run = project.run(&[command, &["--key", key]].concat());
        match refusal {
            Some(words) => run.fails(&[words]),
            None => run.succeeds(),
        };
    }
    assert_eq!(project.path("pulled/demo").exists(), refusal.is_none());
    assert_eq!(project.path("node/var").exists(), refusal.is_none());
    if refusal.is_none() {
        for directory in ["pulled", "node"] {
            std::fs::remove_dir_all(project.path(directory)).unwrap();
        }
    }
}

#[test]
fn a_reference_reads_like_its_directory() {
    for outputs in ["", "outputs: {sysext: {}}", "outputs: {oci: {}}"] {
        let (project, registry) = (built(outputs, &[]), Registry::start());
        let (reference, _) = push(&project, &registry);
        let json = |arguments: &[&str]| {
            project
                .run(&[arguments, &["--json"]].concat())
                .succeeds()
                .json()
        };
        assert_eq!(
            json(&["inspect", "--files", &reference]),
            json(&["inspect", "--files", OUT])
        );
        assert_eq!(json(&["verify", &reference]), json(&["verify", OUT]));
        assert_eq!(json(&["diff", &reference, &reference])["identical"], true);
        assert_eq!(
            json(&["verify", &reference, "--rebuild", "demo.yaml"])["rebuilt"],
            true
        );
    }
}

#[test]
fn only_verify_fetches_the_layers() {
    let (project, registry) = (built("", &[]), Registry::start());
    let (reference, _) = push(&project, &registry);
    let image = project.json(&in_output(&artifact(&project, "oci-manifest")));
    let layer = image["layers"][0]["digest"].as_str().unwrap();
    registry.take_requests();
    for (command, is_fetched) in [("inspect", false), ("verify", true)] {
        project.run(&[command, &reference]).succeeds();
        assert_eq!(
            registry.take_requests().join(" ").contains(layer),
            is_fetched
        );
    }
}

#[test]
fn a_key_refuses_the_unsigned_and_another_signer() {
    let (project, registry) = (built("", &[]), Registry::start());
    let (reference, _) = push(&project, &registry);
    with_key(&project, &reference, "our.pub", Some("is not signed"));
    project.build(&["--key", "our.key"]).succeeds();
    push(&project, &registry);
    with_key(&project, &reference, "our.pub", None);
    with_key(
        &project,
        &reference,
        "other.pub",
        Some("is signed by another key"),
    );
}

#[test]
fn a_signature_in_the_registry_counts_for_its_own_image_alone() {
    let (project, registry) = (built("", &[]), Registry::start());
    let (reference, digest) = push(&project, &registry);
    sign_in_registry(&registry, &digest, &sha256("another image"));
    with_key(
        &project,
        &reference,
        "our.pub",
        Some("has changed since it was signed"),
    );
    sign_in_registry(&registry, &digest, &digest);
    with_key(&project, &reference, "our.pub", None);
}

/// Whoever can push can hang other files from a signed index.
#[test]
fn other_files_under_a_signed_index_are_refused() {
    let (project, registry) = (built("", &[]), Registry::start());
    let (reference, digest) = push(&project, &registry);
    sign_in_registry(&registry, &digest, &digest);
    let before = project.digests(OUT);
    forge_text(&project, "kubernetes/runtimeclasses.yaml", "linux", "linuz");
    let mut manifests = registry.state().manifests.clone().into_iter();
    let has_sums = |bytes: &[u8]| String::from_utf8_lossy(bytes).contains("SHA256SUMS");
    let (_, genuine) = manifests.find(|(_, bytes)| has_sums(bytes)).unwrap();
    let mut listing = String::from_utf8(genuine.clone()).unwrap();
    for (name, digest) in project.digests(OUT) {
        registry.add_blob("demo", "", &project.bytes(&in_output(&name)));
        listing = listing.replace(&before[&name], &digest);
    }
    let listing: Value = serde_json::from_str(&listing).unwrap();
    let forged = registry.add_manifest("demo", None, &listing);
    let forged = forged["digest"].as_str().unwrap();
    let mut state = registry.state();
    state.manifests.retain(|_, bytes| *bytes != genuine);
    for bytes in state.manifests.values_mut() {
        let text = String::from_utf8_lossy(bytes);
        *bytes = text
            .replace(&format!("sha256:{}", sha256(&genuine)), forged)
            .into();
    }
    drop(state);
    let refusal = "other files than those that the OCI image was built with";
    with_key(&project, &reference, "our.pub", Some(refusal));
    project.run(&["inspect", &reference]).fails(&[refusal]);
}

#[test]
fn an_image_that_is_a_source_has_its_purl() {
    let (project, registry) = (built("", &[]), Registry::start());
    let (reference, digest) = push(&project, &registry);
    let files = "[{from: usr/share/demo/text, to: /usr/share/text}]";
    project.recipe(&format!(
        "sources: {{copy: {{image: '{reference}', files: {files}}}}}"
    ));
    project.build(&[]).succeeds();
    let purl = format!(
        "\"pkg:oci/demo@sha256:{digest}?repository_url={}%2Fdemo\"",
        registry.host
    );
    for name in ["sbom.spdx.json", "provenance.json"] {
        testkit::assert_contains(&project.text(&in_output(name)), &[&purl]);
    }
}
