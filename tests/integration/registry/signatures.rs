//! Signatures on their way through a registry.

use serde_json::Value;

use super::Setup;
use testkit::audited::sample;
use testkit::mock_registry::Registry;

fn with_keys() -> Setup {
    let registry = Registry::start();
    let reference = registry.reference("team/demo:1");
    Setup {
        project: sample(""),
        registry,
        reference,
    }
}

fn push_built_with(setup: &Setup, arguments: &[&str]) -> Value {
    setup.project.build(arguments).succeeds();
    setup.push().succeeds().json()
}

#[test]
fn a_key_lets_only_what_it_signed_appear() {
    let setup = with_keys();
    let pull = |key| setup.pull(&setup.reference, &["--key", key]);
    pull("absent.pub").fails(&["absent.pub"]);
    assert_eq!(setup.registry.take_requests(), [""; 0]);
    push_built_with(&setup, &[]);
    pull("our.pub").fails(&["not signed"]);
    push_built_with(&setup, &["--key", "other.key"]);
    pull("our.pub").fails(&["another key"]);
    assert!(setup.project.digests("pulled").is_empty());
    push_built_with(&setup, &["--key", "our.key"]);
    setup.comes_back(&setup.reference, &["--key", "our.pub"]);
}

#[test]
fn signatures_add_up_and_either_form_vouches_for_the_directory() {
    for (has_api, keeps_tagged) in [(false, false), (true, false), (true, true)] {
        let setup = with_keys();
        setup.registry.state().has_referrers_api = has_api;
        for key in ["our.key", "other.key", "our.key"] {
            push_built_with(&setup, &["--key", key]);
        }
        let pushed = push_built_with(&setup, &[]);
        let tag = format!(
            "{}.sig",
            pushed["digest"].as_str().unwrap().replace(':', "-")
        );
        let tagged: Value =
            serde_json::from_slice(&setup.registry.manifest("team/demo", &tag).unwrap()).unwrap();
        assert_eq!(tagged["layers"].as_array().unwrap().len(), 2);
        setup.registry.state().manifests.retain(|(_, name), bytes| {
            if keeps_tagged {
                !String::from_utf8_lossy(bytes).contains("sigstore.bundle")
            } else {
                *name != tag
            }
        });
        for key in ["our.pub", "other.pub"] {
            setup.comes_back(&setup.reference, &["--key", key]);
        }
    }
}
