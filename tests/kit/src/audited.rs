//! What the tests of `verify`, `diff` and signing share: a sample output, keys, and a forger.

use std::fs;

use p256::pkcs8::{EncodePrivateKey, EncodePublicKey, LineEnding};

use crate::{Project, Run, sha256};

pub const OUT: &str = "output/demo";
pub const RAW: &str = "output/demo/amd64/demo.raw";
pub const RECIPE: &str = "schema: 1
name: demo
version: '1'
arch: [amd64, arm64]
base: {distro: any}
sources:
  tree: {path: tree}
handlers:
  plain: {type: runc}
";

pub fn secret(seed: u8) -> p256::SecretKey {
    p256::SecretKey::from_slice(&[seed; 32]).unwrap()
}

/// `demo.yaml` with `rest` at its end, and the key pairs `our` and `other`. Nothing is built yet.
pub fn sample(rest: &str) -> Project {
    let project = Project::new();
    project.write("demo.yaml", format!("{RECIPE}{rest}\n"));
    project.write("tree/usr/share/demo/text", "one");
    project.symlink("tree/usr/share/demo/link", "text");
    for (name, key) in [("our", secret(1)), ("other", secret(2))] {
        let private = key.to_pkcs8_pem(LineEnding::LF).unwrap();
        let public = key.public_key().to_public_key_pem(LineEnding::LF).unwrap();
        project.write(&format!("{name}.key"), private.as_bytes());
        project.write(&format!("{name}.pub"), public);
    }
    project
}

pub fn built(rest: &str, arguments: &[&str]) -> Project {
    let project = sample(rest);
    project.build(arguments).succeeds();
    project
}

pub fn verify(project: &Project, arguments: &[&str]) -> Run {
    project.run(&[&["verify", OUT], arguments].concat())
}

pub fn in_output(name: &str) -> String {
    format!("{OUT}/{name}")
}

/// The path of the first artifact of this kind.
pub fn artifact(project: &Project, kind: &str) -> String {
    let manifest = project.json(&in_output("manifest.json"));
    let mut all = manifest["artifacts"].as_array().unwrap().iter();
    let found = all.find(|artifact| artifact["kind"] == kind).unwrap();
    found["path"].as_str().unwrap().to_owned()
}

/// Replaces a file of the output, and every digest that led to it, as a forger with no key would.
/// The files that name it keep their sizes, so a blob has to keep its own.
pub fn forge(project: &Project, name: &str, bytes: &[u8]) {
    let path = in_output(name);
    let (old, new) = (sha256(project.bytes(&path)), sha256(bytes));
    fs::remove_file(project.path(&path)).unwrap();
    project.write(&path.replace(&old, &new), bytes);
    let names_it = |name: &String| {
        let text = String::from_utf8(project.bytes(&in_output(name)));
        !name.starts_with("signatures/") && text.is_ok_and(|text| text.contains(&old))
    };
    while let Some(next) = project
        .digests(OUT)
        .into_keys()
        .find(|file| old != new && names_it(file))
    {
        let text = project.text(&in_output(&next)).replace(&old, &new);
        forge(project, &next, text.as_bytes());
    }
}

/// [`forge`] with one piece of a text file replaced.
pub fn forge_text(project: &Project, name: &str, from: &str, to: &str) {
    let text = project.text(&in_output(name));
    assert!(text.contains(from), "`{from}` is not in {name}");
    forge(project, name, text.replace(from, to).as_bytes());
}

/// Writes `SHA256SUMS` anew.
pub fn sum_again(project: &Project) {
    let lines = project
        .digests(OUT)
        .into_iter()
        .filter(|(name, _)| name != "SHA256SUMS" && !name.starts_with("signatures/"))
        .map(|(name, digest)| format!("{digest}  {name}\n"));
    project.write(&in_output("SHA256SUMS"), lines.collect::<String>());
}
