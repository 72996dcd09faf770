//! cosign and nodegraft accept each other's signatures, and SPDX's validator accepts the SBOM.

use std::collections::BTreeSet;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::guides::blocks;
use crate::harness::{self, GVISOR_RELEASE, Suite, cache, debian_repository, shell};
use crate::registry::Registry;
use testkit::{Project, Run, Server, nodegraft, sha256};

const RECIPE: &str = "schema: 1\nname: gvisor\nversion: 1\narch: [amd64, arm64]\nbase: {distro: any}\n\
    sources: {data: {path: data}}\n";
/// With these, cosign asks nothing of Sigstore's services.
const VERIFY: &str = "--insecure-ignore-tlog";
const SIGN: &str = "--use-signing-config=false --tlog-upload=false";
/// cosign 3's form, and cosign 2's.
const FORMS: [&str; 2] = ["--new-bundle-format=true", "--new-bundle-format=false"];
const SUMS: &str =
    "--bundle output/gvisor/signatures/SHA256SUMS.sigstore.json output/gvisor/SHA256SUMS";

fn project() -> Project {
    let project = Project::new();
    project.write("data/usr/share/demo/text", "text");
    project.write("gvisor.yaml", RECIPE);
    project
}

/// With the key pairs `our` and `other`, which cosign makes.
fn with_keys() -> Project {
    let project = project();
    let script = "for key in our other; do cosign generate-key-pair --output-key-prefix $key; done";
    run(&project, script).succeeds();
    project
}

fn run(project: &Project, script: &str) -> Run {
    let (home, directory) = (
        project.root().display(),
        Path::new(nodegraft()).parent().unwrap(),
    );
    let head = format!(
        "export HOME='{home}' NODEGRAFT_CACHE_DIR=cache COSIGN_PASSWORD='pass wörd' PATH='{}':$PATH",
        directory.display()
    );
    shell(project.root(), &format!("{head}\n{script}"))
}

#[test]
fn a_pkcs12_file_is_refused_only_if_it_has_a_key() {
    let project = Project::new();
    let script = "mkdir a
        openssl req -x509 -nodes -subj /CN=a -newkey rsa:2048 -keyout key -out certificate
        openssl pkcs12 -export -passout pass: -in certificate -inkey key -out a/with-key
        openssl pkcs12 -export -passout pass: -in certificate -nokeys -out a/without
        chmod 644 a/*";
    shell(project.root(), script).succeeds();
    project.recipe("sources: {a: {path: a, files: [{to: /usr/share/a/}]}}");
    project.build(&[]).fails(&["private-key", "with-key"]);
    project.replace("demo.yaml", "path: a,", "path: a, exclude: [with-key],");
    project.build(&[]).succeeds();
}

#[test]
fn cosign_accepts_our_signatures_with_the_key_alone() {
    let project = with_keys();
    let registry = Registry::plain(&project);
    let name = format!("{}/gvisor", registry.host);
    let script =
        format!("nodegraft build gvisor.yaml --key our.key; nodegraft push output/gvisor {name}:1");
    run(&project, &script).succeeds();
    let manifest = project.json("output/gvisor/manifest.json");
    let mut artifacts = manifest["artifacts"].as_array().unwrap().iter();
    let image = artifacts
        .rfind(|artifact| artifact["kind"] == "oci-manifest")
        .unwrap();
    let image = format!("{name}@sha256:{}", image["sha256"].as_str().unwrap());

    let cosign = |command: &str| {
        let other = run(
            &project,
            &format!("cosign {command} {VERIFY} --key other.pub"),
        );
        assert!(
            other.code != Some(0) && other.stderr.contains("signature"),
            "{other:?}"
        );
        run(
            &project,
            &format!("cosign {command} {VERIFY} --key our.pub"),
        )
        .succeeds()
    };
    for form in FORMS {
        for reference in [&format!("{name}:1"), &image] {
            let ended = cosign(&format!("verify {form} {reference}"));
            // cosign 3 would be content with an attestation.
            assert!(
                ended.stdout.contains("cosign/sign/v1")
                    || ended.stdout.contains("cosign container image signature")
            );
        }
        for (kind, file) in [
            ("slsaprovenance1", "provenance.json"),
            ("spdxjson", "sbom.spdx.json"),
        ] {
            let command = format!("verify-attestation {form} --type {kind} {name}:1");
            let envelope = cosign(&command).json();
            let payload = BASE64_STANDARD.decode(envelope["payload"].as_str().unwrap());
            let statement: Value = serde_json::from_slice(&payload.unwrap()).unwrap();
            let ours = project.json(&format!("output/gvisor/{file}"));
            assert_eq!(
                &statement["predicate"],
                ours.get("predicate").unwrap_or(&ours)
            );
        }
    }
    cosign(&format!("verify-blob {SUMS}"));
}

#[test]
fn cosign_accepts_what_openssl_keys_sign() {
    let project = project();
    let registry = Registry::plain(&project);
    for (number, make) in [
        "openssl ecparam -genkey -name prime256v1",
        "openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256",
        "openssl genrsa -traditional 3072",
    ]
    .into_iter()
    .enumerate()
    {
        let reference = format!("{}/key{number}:1", registry.host);
        let script = format!(
            "{make} >key; openssl pkey -in key -pubout >public
            openssl pkey -in key >bare; cosign import-key-pair --key bare --yes
            nodegraft build gvisor.yaml --key import-cosign.key -o imported
            nodegraft build gvisor.yaml --key <(cat key)
            diff -r output imported
            nodegraft push output/gvisor {reference}
            cosign verify {VERIFY} --key public {reference}
            cosign verify-blob {VERIFY} --key public {SUMS}"
        );
        run(&project, &script).succeeds();
    }
    for curve in ["secp384r1", "secp256k1"] {
        let script = format!(
            "openssl ecparam -genkey -name {curve} >key; nodegraft build gvisor.yaml --key key"
        );
        run(&project, &script).fails(&["neither a P-256 key"]);
    }
}

#[test]
fn we_accept_what_cosign_signs() {
    let project = with_keys();
    let registry = Registry::plain(&project);
    for (number, (form, outputs)) in [
        (FORMS[0], ""),
        (FORMS[1], ""),
        (FORMS[0], "outputs: {sysext: {}}"),
    ]
    .into_iter()
    .enumerate()
    {
        let reference = format!("{}/form{number}:1", registry.host);
        let verify = |key| {
            run(
                &project,
                &format!("nodegraft verify {reference} --key {key}.pub"),
            )
        };
        project.write("gvisor.yaml", format!("{RECIPE}{outputs}"));
        let script = format!(
            "nodegraft build gvisor.yaml; nodegraft push output/gvisor {reference}
            cosign attest {SIGN} {form} --key our.key --type spdxjson \
              --predicate output/gvisor/sbom.spdx.json {reference}"
        );
        run(&project, &script).succeeds();
        verify("our").fails(&["is not signed"]);
        run(
            &project,
            &format!("cosign sign {SIGN} {form} --key our.key {reference}"),
        )
        .succeeds();
        verify("our").succeeds().prints(&["signed by your key"]);
        verify("other").fails(&["is signed by another key"]);
        let script = format!(
            "nodegraft pull {reference} -o pulled --key our.pub; diff -r output pulled
            cosign sign {SIGN} {form} --key other.key {reference}"
        );
        run(&project, &script).succeeds();
        verify("our").succeeds();
        verify("other").succeeds();
    }
}

#[test]
fn the_commands_in_the_docs_work() {
    let project = project();
    let registry = Registry::plain(&project);
    let mut commands = blocks("docs/supply-chain.md", "sh");
    // `guides/scanning.rs` runs the scanners, with no network.
    commands.retain(|block| !block.contains("syft "));
    let script = commands.concat();
    run(
        &project,
        &script.replace("registry.example.org", &registry.host),
    )
    .succeeds()
    .prints(&["a rebuild gave the same bytes", "No differences"]);

    // The directory that `cosign sign-blob` signed.
    let verify = |key| {
        run(
            &project,
            &format!("nodegraft verify unsigned/gvisor --key {key}"),
        )
    };
    run(
        &project,
        "cosign generate-key-pair --output-key-prefix other",
    )
    .succeeds();
    verify("other.pub").fails(&["is signed by another key"]);
    project.write("data/usr/share/demo/text", "changed");
    let script = "mv unsigned/gvisor/signatures .; nodegraft build gvisor.yaml -o unsigned; mv signatures unsigned/gvisor";
    run(&project, script).succeeds();
    verify("cosign.pub").fails(&["SHA256SUMS has changed since"]);
}

#[test]
fn the_validator_accepts_the_sbom_and_it_has_a_real_programs_modules() {
    let project = Project::new();
    let crane = std::fs::canonicalize(cache("bin/crane")).unwrap();
    let server = Server::directory(project.path("served"));
    project.write("served/note", "text");
    let recipe = format!(
        "schema: 1\nname: demo\nversion: 1.0+a~b\narch: amd64\nbase: {{distro: debian, release: 13}}
sources:
  runsc: {{gvisor: {GVISOR_RELEASE}}}
  tools: {{apt: [socat], repository: {}}}
  crane: {{path: '{}', files: [{{to: /usr/bin/crane}}]}}
  note: {{url: '{}/note', sha256: '{}', files: [{{to: /usr/share/note}}]}}
",
        debian_repository(Suite::Trixie),
        crane.display(),
        server.url,
        sha256("text"),
    );
    project.write("demo.yaml", recipe);
    harness::build(&project, &["demo.yaml"]).succeeds();
    run(&project, "pyspdxtools -i output/demo/sbom.spdx.json").succeeds();
    let text = project.text("output/demo/sbom.spdx.json");
    project.write(
        "bad.spdx.json",
        text.replacen("NOASSERTION", "no address", 1),
    );
    run(&project, "pyspdxtools -i bad.spdx.json").fails(&["download_location"]);

    let sbom = project.json("output/demo/sbom.spdx.json");
    let purls: BTreeSet<_> = sbom["packages"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|package| package["externalRefs"][0]["referenceLocator"].as_str())
        .collect();
    for start in [
        "pkg:deb/debian/socat@1.",
        "pkg:golang/stdlib@1.",
        "pkg:generic/gvisor@2024",
    ] {
        assert!(
            purls.iter().any(|purl| purl.starts_with(start)),
            "{start}: {purls:#?}"
        );
    }
    let script = format!("grep -aP '^dep\\t' '{}' | cut -f 2,3", crane.display());
    let modules = run(&project, &script).succeeds().stdout;
    assert!(modules.lines().count() > 10);
    for module in modules.lines() {
        let purl = format!(
            "pkg:golang/{}",
            module.replace('\t', "@").replace('+', "%2B")
        );
        assert!(purls.contains(&*purl), "{purl}: {purls:#?}");
    }
}

#[test]
fn a_verity_signature_is_checked_and_made_again() {
    let project = project();
    let keys = "--verity-key verity.key --verity-cert verity.crt";
    let rebuild = "nodegraft verify output/gvisor --rebuild gvisor.yaml";
    let script = format!(
        "openssl req -x509 -newkey rsa:2048 -noenc -subj /CN=lab -keyout verity.key -out verity.crt
        nodegraft build gvisor.yaml {keys}; {rebuild} {keys}"
    );
    run(&project, &script).succeeds();
    run(&project, rebuild).fails(&["has a verity signature", "--verity-key"]);

    let mut image = project.bytes("output/gvisor/amd64/gvisor.raw");
    let end = image
        .windows(3)
        .rposition(|window| window == b"\"}\0")
        .unwrap();
    image[end - 20] = if image[end - 20] == b'A' { b'B' } else { b'A' };
    project.write("alone.raw", image);
    run(&project, "nodegraft verify alone.raw")
        .fails(&["the signature of its root hash is damaged"]);
}
