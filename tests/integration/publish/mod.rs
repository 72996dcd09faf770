//! `publish`, and the provisioning files that it and `build` write.

mod directory;
mod interruptions;
mod provisioning;
mod updates;

use pgp::composed::{
    Deserializable, DetachedSignature, KeyType, SecretKeyParamsBuilder, SignedPublicKey,
};
use pgp::ser::Serialize;
use serde_json::Value;
use testkit::{Project, Run};

const URL: &str = "https://files.example.org/nodes";
const KEY: [&str; 2] = ["--gpg-key", "key"];
const REST: &str = "
handlers: {extra: {type: runc, options: {NoNewKeyring: true}}}
nodes: {labels: {example.org/pool: 'on'}, taints: ['example.org/pool=on:NoSchedule']}
";

/// Builds `output/demo` from the keys in `head`.
fn build(project: &Project, head: &str) {
    project.write("demo.yaml", format!("schema: 1\n{head}{REST}"));
    project.build(&[]).succeeds();
}

fn build_version(project: &Project, version: &str) {
    let rest = "arch: [amd64, arm64]\nbase: {distro: any}";
    build(project, &format!("name: demo\nversion: {version}\n{rest}"));
}

fn built() -> Project {
    let project = Project::new();
    build_version(&project, "1.0");
    project
}

fn publish_at(project: &Project, url: &str, more: &[&str]) -> Run {
    project.run(&[&["publish", "output/demo", "site", "--url", url], more].concat())
}

fn publish(project: &Project, more: &[&str]) -> Run {
    publish_at(project, URL, more)
}

fn yaml(project: &Project, name: &str) -> Value {
    serde_yaml::from_str(&project.text(&format!("site/{name}"))).unwrap()
}

#[track_caller]
fn assert_sums_cover_the_site(project: &Project) {
    let mut digests = project.digests("site");
    digests.retain(|name, _| !name.starts_with("SHA256SUMS"));
    let lines = digests
        .iter()
        .map(|(name, digest)| format!("{digest}  {name}\n"));
    assert_eq!(project.text("site/SHA256SUMS"), String::from_iter(lines));
}

fn write_key(project: &Project, name: &str, passphrase: Option<&str>) {
    let mut key = SecretKeyParamsBuilder::default();
    key.key_type(KeyType::Ed25519Legacy)
        .can_sign(true)
        .can_certify(true)
        .passphrase(passphrase.map(String::from))
        .primary_user_id("Example".into());
    let key = key.build().unwrap().generate(rand::thread_rng()).unwrap();
    project.write(name, key.to_bytes().unwrap());
    project.write(
        &format!("{name}.pub"),
        key.to_public_key().to_bytes().unwrap(),
    );
}

#[track_caller]
fn assert_signed_by(project: &Project, key: &str) {
    let key = SignedPublicKey::from_bytes(&*project.bytes(&format!("{key}.pub"))).unwrap();
    let signature = DetachedSignature::from_bytes(&*project.bytes("site/SHA256SUMS.gpg")).unwrap();
    signature
        .verify(&key, &project.bytes("site/SHA256SUMS"))
        .unwrap();
}
