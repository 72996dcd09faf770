//! What goes to a registry, and what comes back.

use serde_json::{Value, json};

use super::{DIRECTORY, REPOSITORY, Setup};
use testkit::mock_registry::{MANIFEST, Registry, descriptor, digest};
use testkit::sha256;

const TITLE: &str = "org.opencontainers.image.title";

fn uploads(registry: &Registry) -> Vec<String> {
    let mut requests = registry.take_requests();
    requests.retain(|line| line.starts_with("PUT") && line.contains("/blobs/"));
    requests
}

#[test]
fn a_directory_comes_back_with_the_referrers_api_and_without() {
    for has_api in [false, true] {
        let setup = Setup::new();
        setup.registry.state().has_referrers_api = has_api;
        let pushed = setup
            .push_to(&setup.registry.reference(REPOSITORY))
            .succeeds()
            .json();
        let tagged = setup.registry.reference("team/demo:1.0_a");
        assert_eq!(pushed["reference"], tagged);
        let requests = setup.registry.take_requests();
        assert_eq!(
            requests.last().unwrap(),
            "PUT /v2/team/demo/manifests/1.0_a"
        );

        let index = digest(setup.registry.manifest(REPOSITORY, "1.0_a").unwrap());
        let layout = setup.project.json("output/demo/oci/index.json");
        assert_eq!(layout["manifests"][0]["digest"], index);
        assert_eq!(pushed["digest"], index);
        let fallback = setup
            .registry
            .manifest(REPOSITORY, &index.replace(':', "-"));
        assert_eq!(fallback.is_none(), has_api);

        let pinned = setup.registry.reference(&format!("team/demo@{index}"));
        for reference in [
            &tagged,
            &format!("oci://{pinned}"),
            pushed["folder"].as_str().unwrap(),
        ] {
            let pulled = setup.comes_back(reference, &["--json"]).json();
            assert_eq!(pulled["digest"], index);
            std::fs::remove_dir_all(setup.project.path("pulled")).unwrap();
        }
    }
}

#[test]
fn each_sysext_is_an_artifact_of_its_own() {
    let setup = Setup::new();
    let pushed = setup.push().succeeds().json();
    for arch in ["amd64", "arm64"] {
        let artifact = setup.document(&pushed["sysexts"][arch]);
        let image = setup.project.bytes(&format!("{DIRECTORY}/{arch}/demo.raw"));
        assert_eq!(artifact["subject"]["digest"], pushed["digest"]);
        assert_eq!(artifact["layers"].as_array().unwrap().len(), 1);
        assert_eq!(artifact["layers"][0]["digest"], digest(image));
        assert_eq!(artifact["layers"][0]["annotations"][TITLE], "demo.raw");
    }
}

#[test]
fn a_directory_with_one_kind_of_image_comes_back() {
    let setup = Setup::new();
    for (outputs, absent) in [("sysext", "oci"), ("oci", "amd64")] {
        setup.build(&format!("outputs: {{{outputs}: {{}}}}"), &[]);
        assert!(!setup.project.path(DIRECTORY).join(absent).exists());
        setup.round_trip();
    }
}

#[test]
fn what_a_registry_has_is_not_sent_again() {
    let setup = Setup::new();
    setup.push().succeeds();
    assert!(!uploads(&setup.registry).is_empty());
    let before = setup.registry.state().manifests.clone();
    assert_eq!(setup.push().succeeds().json()["bytes_sent"], 0);
    assert_eq!(uploads(&setup.registry), [""; 0]);
    assert_eq!(setup.registry.state().manifests, before);

    let other = setup.registry.reference("other/demo:1");
    assert_eq!(setup.push_to(&other).succeeds().json()["bytes_sent"], 0);
    let sysext = sha256(setup.sysext());
    assert!(
        !uploads(&setup.registry)
            .iter()
            .any(|line| line.contains(&sysext))
    );
    setup.comes_back(&other, &[]);
}

#[test]
fn every_registry_gets_the_same_bytes() {
    let (first, second) = (Setup::new(), Setup::new());
    first.push().succeeds();
    second.push().succeeds();
    assert_eq!(
        first.registry.state().manifests,
        second.registry.state().manifests
    );
}

#[test]
fn a_tag_gives_the_directory_last_pushed_under_it_though_the_image_is_the_same() {
    use std::os::unix::fs::PermissionsExt;
    for has_api in [false, true] {
        let setup = Setup::new();
        setup.registry.state().has_referrers_api = has_api;
        let file = |directory: &str| setup.project.path(directory).join("kubernetes/node-labels");
        let reference = |tag| setup.registry.reference(&format!("team/demo:{tag}"));
        let mut expected = std::collections::BTreeMap::new();
        for (tag, mode) in [
            ("a", 0o644),
            ("b", 0o755),
            ("a", 0o755),
            ("a", 0o644),
            ("b", 0o644),
        ] {
            std::fs::set_permissions(file(DIRECTORY), PermissionsExt::from_mode(mode)).unwrap();
            setup.push_to(&reference(tag)).succeeds();
            expected.insert(tag, mode & 0o100);
            for (tag, bit) in &expected {
                setup.comes_back(&reference(tag), &[]);
                let found = file("pulled/demo").metadata().unwrap().permissions();
                assert_eq!(found.mode() & 0o100, *bit, "{tag}");
            }
        }
    }
}

#[test]
fn a_damaged_directory_is_not_pushed() {
    let setup = Setup::new();
    setup
        .project
        .write("output/demo/kubernetes/node-labels", "a=b\n");
    setup.push().fails(&["kubernetes/node-labels"]);
    setup
        .project
        .run(&["push", "output", &setup.reference])
        .fails(&["output/demo"]);
    assert_eq!(setup.registry.take_requests(), [""; 0]);
}

#[test]
fn what_nodegraft_did_not_push_is_named() {
    let setup = Setup::new();
    setup
        .pull(&setup.reference, &[])
        .fails(&[&setup.reference, "404", "the tag"]);
    let config = setup.registry.add_blob(
        REPOSITORY,
        "application/vnd.oci.image.config.v1+json",
        b"{}",
    );
    let image = json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": []});
    setup.registry.add_manifest(REPOSITORY, Some("1"), &image);
    setup
        .pull(&setup.reference, &[])
        .fails(&["no output directory of nodegraft"]);
    assert!(!setup.project.path("pulled").exists());
}

#[test]
fn a_changed_listing_is_refused_and_the_last_directory_stays() {
    let setup = Setup::new();
    let pushed = setup.push().succeeds().json();
    setup.comes_back(&setup.reference, &[]);
    let before = setup.project.digests("");
    let listing = setup.document(&pushed["folder"]);
    let outside = setup.project.path("escaped").display().to_string();
    let with = |name: &str, replaces: bool| {
        let mut layer = setup
            .registry
            .add_blob(REPOSITORY, "text/plain", b"changed");
        layer["annotations"] = json!({TITLE: name});
        let mut changed = listing.clone();
        let layers = changed["layers"].as_array_mut().unwrap();
        layers.retain(|layer| !replaces || layer["annotations"][TITLE] != name);
        layers.push(layer);
        setup
            .registry
            .add_manifest(REPOSITORY, Some("changed"), &changed);
        setup.pull(&setup.registry.reference("team/demo:changed"), &[])
    };
    for name in [
        "../../escaped",
        &outside,
        "a/../../../escaped",
        "",
        ".",
        "a\nb",
    ] {
        with(name, false).fails(&["not a plain path"]);
    }
    with("SHA256SUMS", false).fails(&["twice"]);
    with("extra", false).fails(&["extra"]);
    with("amd64/demo.raw", true).fails(&["amd64/demo.raw"]);
    with("manifest.json", true).fails(&["manifest.json"]);
    assert_eq!(setup.project.digests(""), before);
}

#[test]
fn mirrors_serve_a_pull_and_not_a_push() {
    let setup = Setup::new();
    setup.push().succeeds();
    let (origin, mirror) = (Registry::start(), &setup.registry);
    let (from, to) = (&origin.host, &mirror.host);
    for rule in [
        format!("{from}/up={to}/team"),
        format!("oci://{from}/up/demo=http://{to}/team/demo"),
        format!("https://{from}/v2/up/demo=http://{to}/v2/team/demo"),
    ] {
        setup.comes_back(&origin.reference("up/demo:1"), &["--mirror", &rule]);
    }
    let rule = format!("{from}=./directory");
    setup
        .pull(&origin.reference("up/demo:1"), &["--mirror", &rule])
        .fails(&["not a registry"]);
    assert_eq!(origin.take_requests(), [""; 0]);

    mirror.take_requests();
    let rule = format!("{from}={to}");
    let push = [
        "push",
        DIRECTORY,
        &origin.reference("team/demo:1"),
        "--mirror",
        &rule,
    ];
    setup.project.run(&push).succeeds();
    assert!(origin.manifest(REPOSITORY, "1").is_some());
    assert_eq!(mirror.take_requests(), [""; 0]);
}

#[test]
fn a_kairos_image_gets_a_tag_of_its_own() {
    let setup = Setup::new();
    setup.project.write(
        "demo.yaml",
        super::RECIPE.replace("distro: any", "distro: kairos"),
    );
    setup.project.build(&[]).succeeds();
    let pushed = setup
        .project
        .run(&["push", DIRECTORY, &setup.reference])
        .succeeds();
    for arch in ["amd64", "arm64"] {
        let tag = format!("1-kairos-{arch}");
        assert!(pushed.stdout.contains(&format!("{REPOSITORY}:{tag}")));
        let artifact: Value =
            serde_json::from_slice(&setup.registry.manifest(REPOSITORY, &tag).unwrap()).unwrap();
        let kind = "application/vnd.kairos.sysext.raw";
        let image = setup
            .project
            .bytes(&format!("{DIRECTORY}/{arch}/demo.sysext.raw"));
        let mut layer = descriptor(kind, &image);
        layer["annotations"] = json!({TITLE: "demo.sysext.raw"});
        assert_eq!(artifact["artifactType"], kind);
        assert_eq!(
            artifact["config"],
            descriptor("application/vnd.oci.empty.v1+json", b"{}")
        );
        assert_eq!(artifact["layers"], json!([layer]));
    }
    setup.comes_back(&setup.reference, &[]);
}
