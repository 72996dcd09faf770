//! What is refused changes nothing.

use p256::pkcs8::{EncodePrivateKey, EncodePublicKey, LineEnding};

use super::*;

#[test]
fn a_copy_that_collides_changes_nothing() {
    let project = with_root(257);
    project.write("root/usr/taken/file", "");
    build(&project, "demo", "1", "{content: a, to: /usr/x}");
    build(&project, "other", "2", "{content: b, to: /usr/x}");
    build(&project, "demo", "3", "{content: b, to: /usr/taken}");
    install(&project, "1/demo", &["--copy"]).succeeds();
    let before = snapshot(&project);
    install(&project, "2/other", &["--copy"]).fails(&["`demo` has another /usr/x"]);
    install(&project, "3/demo", &["--copy"]).fails(&["/usr/taken is a directory"]);
    assert_eq!(snapshot(&project), before);
}

#[test]
fn the_root_decides_the_architecture_the_release_and_the_role() {
    let project = with_root(252);
    build(&project, "demo", "1", "");
    build_with(
        &project,
        "demo",
        "2",
        "",
        "arch: amd64\nbase: {distro: debian, release: 13}",
    );
    let anywhere =
        "arch: [amd64, arm64]\nbase: {distro: any}\nnodes: {roles: [worker, control-plane]}";
    build_with(&project, "demo", "3", "", anywhere);
    let refused = |subject, words: &[&str]| {
        let before = snapshot(&project);
        for form in FORMS {
            install(&project, subject, form).fails(words);
        }
        assert_eq!(snapshot(&project), before);
    };
    refused("2/demo", &["VERSION_ID is", "13", "12"]);
    project.write("root/etc/kubernetes/manifests/kube-apiserver.yaml", "");
    refused("1/demo", &["control-plane", "nodes.roles"]);
    set_machine(&project, 183);
    refused("1/demo", &["amd64", "arm64"]);
    refused("3/demo/amd64/demo.raw", &["amd64", "arm64"]);
    install(&project, "3/demo", &[]).succeeds();
    assert_eq!(project.bytes(IMAGE), project.bytes("3/demo/arm64/demo.raw"));

    let project = with_root(249);
    build(&project, "demo", "1", "");
    install(&project, "1/demo", &[]).fails(&["_any", "systemd 252"]);
}

#[test]
fn damage_never_reaches_the_root() {
    let project = with_root(252);
    let words = (0..40_000).map(|number| format!("{number} "));
    project.write("payload-1/usr/share/words", words.collect::<String>());
    build(&project, "demo", "1", "");
    let (raw, manifest) = ("1/demo/amd64/demo.raw", "1/demo/manifest.json");
    let good = project.bytes(raw);
    let mut damaged = good.clone();
    damaged[good.len() / 2..][..512].fill(0);
    let before = snapshot(&project);
    for form in FORMS {
        project
            .write("lone", &damaged)
            .write("short.raw", &good[..good.len() / 2]);
        install(&project, "lone", form).fails(&["lone is damaged"]);
        install(&project, "short.raw", form).fails(&["short.raw", "cut short"]);
        project.write(raw, &damaged);
        install(&project, "1/demo", form).fails(&[&sha256(&good), &sha256(&damaged)]);
        install(&project, raw, form).fails(&["SHA256SUMS"]);
        assert_eq!(snapshot(&project), before);
    }
    let edited = project
        .text(manifest)
        .replace(&sha256(&good), &sha256(&damaged));
    project.write(manifest, edited);
    install(&project, "1/demo", &[]).fails(&["SHA256SUMS", "manifest.json"]);

    project.write("any name", &good);
    install(&project, "any name", &[]).succeeds();
    assert_eq!(project.bytes(IMAGE), good);
}

#[test]
fn a_key_refuses_what_it_has_not_signed() {
    let project = with_root(257);
    for (seed, name) in [(1, "our"), (2, "other")] {
        let key = p256::SecretKey::from_slice(&[seed; 32]).unwrap();
        let public = key.public_key().to_public_key_pem(LineEnding::LF).unwrap();
        project.write(&format!("{name}.pub"), public);
        project.write(name, key.to_pkcs8_pem(LineEnding::LF).unwrap().as_bytes());
    }
    build(&project, "demo", "1", "");
    project
        .run(&["build", "recipe.yaml", "--key", "our"])
        .succeeds();
    install(&project, "1/demo", &["--key", "our.pub"]).fails(&["is not signed"]);
    for subject in ["output/demo", "output/demo/amd64/demo.raw"] {
        install(&project, subject, &["--key", "other.pub"]).fails(&["signed by another key"]);
        assert!(!stands(&project, IMAGE));
        install(&project, subject, &["--key", "our.pub"]).succeeds();
        remove(&project, "demo").succeeds();
    }
}

#[test]
fn a_wrong_root_or_command_line_is_explained() {
    let project = Project::new();
    install(&project, "x", &[]).fails(&["root", "--root"]);
    project
        .run(&["node", "install", "x", "--copy"])
        .exits(2)
        .says(&["--root"]);
    node(&project, &["status", "--probe"], &[]).exits(2);
}
