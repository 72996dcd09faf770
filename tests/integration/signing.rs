//! `build --key`, and what `verify --key` accepts.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use crypto_secretbox::aead::{Aead, KeyInit};
use p256::pkcs8::{EncodePrivateKey, EncodePublicKey, LineEnding};
use rand::SeedableRng;
use rsa::pkcs1::EncodeRsaPrivateKey;
use testkit::audited::*;
use testkit::{Project, Run, Server};

fn pem(label: &str, bytes: impl AsRef<[u8]>) -> String {
    let body = BASE64_STANDARD.encode(bytes);
    format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----\n")
}

/// Returns `our.key` as cosign encrypts it. The file claims the scrypt cost `n`, whatever was used.
fn encrypted(password: &str, n: u32) -> String {
    let (salt, nonce, mut key) = ([7; 32], [9; 24], [0; 32]);
    let cost = scrypt::Params::new(15, 8, 1, 32).unwrap();
    scrypt::scrypt(password.as_bytes(), &salt, &cost, &mut key).unwrap();
    let der = secret(1).to_pkcs8_der().unwrap();
    let cipher = crypto_secretbox::XSalsa20Poly1305::new(&key.into());
    let sealed = cipher.encrypt(&nonce.into(), der.as_bytes()).unwrap();
    let [salt, nonce, sealed] =
        [&salt[..], &nonce, &sealed].map(|bytes| BASE64_STANDARD.encode(bytes));
    let json = serde_json::json!({
        "kdf": {"name": "scrypt", "params": {"N": n, "r": 8, "p": 1}, "salt": salt},
        "cipher": {"name": "nacl/secretbox", "nonce": nonce},
        "ciphertext": sealed,
    });
    pem("ENCRYPTED SIGSTORE PRIVATE KEY", json.to_string())
}

fn build_with(project: &Project, key: &str, variables: &[(&str, &str)]) -> Run {
    let mut command = project.command(&["build", "demo.yaml", "--key", key]);
    Run::of(command.envs(variables.iter().copied()))
}

#[test]
fn signing_adds_files_and_changes_none() {
    let project = built("", &["--key", "our.key"]);
    let mut signed = project.digests(OUT);
    project.build(&[]).succeeds();
    let count = signed.len();
    signed.retain(|name, _| !name.starts_with("signatures/"));
    // The key, the sums, two attestations, and two forms for the index and for each image.
    assert_eq!(count - signed.len(), 4 + 2 * 3);
    assert_eq!(project.digests(OUT), signed);
}

#[test]
fn every_form_of_one_key_gives_the_same_signatures() {
    let project = built("", &["--key", "our.key"]);
    let signed = project.digests(OUT);
    let sec1 = secret(1).to_sec1_pem(LineEnding::CRLF).unwrap();
    let parameters = pem("EC PARAMETERS", b"\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07");
    project.write("sec1.key", format!("\u{feff}{parameters}{}", *sec1));
    project.write("cosign.key", encrypted("pass word", 32_768));
    project.write(
        "open.key",
        encrypted("", 32_768).replace("SIGSTORE", "COSIGN"),
    );
    for (key, variables) in [
        ("sec1.key", &[][..]),
        ("cosign.key", &[("COSIGN_PASSWORD", "pass word")]),
        ("open.key", &[]),
        ("env://KEY", &[("KEY", &*sec1)]),
    ] {
        build_with(&project, key, variables).succeeds();
        assert_eq!(project.digests(OUT), signed, "{key}");
    }
}

#[test]
fn an_rsa_key_signs_too() {
    let project = sample("");
    let key = rsa::RsaPrivateKey::new(&mut rand::rngs::StdRng::seed_from_u64(1), 2048).unwrap();
    project.write(
        "pkcs8.key",
        key.to_pkcs8_pem(LineEnding::LF).unwrap().as_bytes(),
    );
    project.write(
        "pkcs1.key",
        key.to_pkcs1_pem(LineEnding::LF).unwrap().as_bytes(),
    );
    let public = key
        .to_public_key()
        .to_public_key_pem(LineEnding::LF)
        .unwrap();
    project.write("rsa.pub", &public);
    project.build(&["--key", "pkcs8.key"]).succeeds();
    let signed = project.digests(OUT);
    project.build(&["--key", "pkcs1.key"]).succeeds();
    assert_eq!(project.digests(OUT), signed);
    verify(&project, &["--key", "rsa.pub"]).succeeds();
    verify(&project, &["--key", "our.pub"]).fails(&["another key"]);

    // An RSA key with a changed modulus still parses, so only the signatures can show the change.
    let mut changed = public.into_bytes();
    changed[200] = if changed[200] == b'A' { b'C' } else { b'A' };
    project.write(&in_output("signatures/signer.pub"), changed);
    verify(&project, &[]).fails(&["signatures/signer.pub is not the key", "1 fault"]);
}

#[test]
fn a_bad_key_stops_the_build_before_any_download() {
    let project = sample("");
    let server = Server::directory(project.path("served"));
    let source = format!("{{url: '{}/a', sha256: '{}'}}", server.url, "0".repeat(64));
    project.recipe(&format!("sources: {{a: {source}}}"));
    let ours = project.text("our.key");
    let weak = rsa::RsaPrivateKey::new(&mut rand::thread_rng(), 1024).unwrap();
    project.write(
        "weak.key",
        weak.to_pkcs8_pem(LineEnding::LF).unwrap().as_bytes(),
    );
    project.write("cosign.key", encrypted("right", 32_768));
    project.write("costly.key", encrypted("wrong", 1 << 30));
    project.write("short.key", &ours[..100]);
    project.write("openssl.key", pem("ENCRYPTED PRIVATE KEY", "x"));
    project.write("ssh.key", pem("OPENSSH PRIVATE KEY", "x"));
    for (key, words) in [
        ("absent.key", "cannot read absent.key"),
        ("our.pub", "it is a public key"),
        ("demo.yaml", "no private key"),
        (
            "cosign.key",
            "the password in COSIGN_PASSWORD does not open it",
        ),
        ("costly.key", "a way that cosign does not use"),
        ("short.key", "cut short"),
        ("openssl.key", "OpenSSL's encryption"),
        ("ssh.key", "neither a P-256 key"),
        ("weak.key", "2048"),
        ("env://KEY", "KEY, which is to hold the key, is not set"),
        ("awskms:///alias/a", "cosign sign"),
    ] {
        build_with(&project, key, &[("COSIGN_PASSWORD", "wrong")]).fails(&[words]);
    }
    build_with(&project, "cosign.key", &[]).fails(&["needs a password", "COSIGN_PASSWORD"]);
    let ended = project
        .build(&[&format!("--key={ours}")])
        .fails(&["env://NAME"]);
    assert!(!ended.stderr.contains(ours.lines().nth(1).unwrap()));
    assert_eq!(server.take_paths(), [""; 0]);
}

#[test]
fn a_key_accepts_only_what_it_signed() {
    for outputs in ["", "outputs: {sysext: {}}"] {
        let project = built(outputs, &[]);
        let with_key = |x, key| project.run(&["verify", x, "--key", key]);
        with_key(OUT, "our.pub").fails(&["output/demo is not signed"]);

        project.build(&["--key", "our.key"]).succeeds();
        verify(&project, &[])
            .succeeds()
            .prints(&["signer not checked"]);
        let report = verify(&project, &["--key", "our.pub", "--json"])
            .succeeds()
            .json();
        let der = secret(1).public_key().to_public_key_der().unwrap();
        assert_eq!(report["signature"], "verified");
        assert_eq!(report["key"], testkit::sha256(der.as_bytes()));
        with_key(RAW, "our.pub")
            .succeeds()
            .prints(&["signed by your key"]);
        with_key(RAW, "other.pub").fails(&["is signed by another key"]);
        with_key(OUT, "our.key").fails(&["it is a private key"]);
        project.write("alone.raw", project.bytes(RAW));
        with_key("alone.raw", "our.pub").fails(&["alone.raw is not signed", "output directory"]);

        forge_text(&project, "kubernetes/runtimeclasses.yaml", "linux", "linuz");
        with_key(OUT, "our.pub").fails(&["has changed", "SHA256SUMS"]);
    }
}

#[test]
fn signatures_do_not_carry_over_to_another_build() {
    let project = built("", &["--key", "our.key"]);
    fs::rename(project.path(&in_output("signatures")), project.path("kept")).unwrap();
    project.write("tree/usr/share/demo/text", "two");

    // One signature of another build, by the same key.
    project.build(&["--key", "our.key"]).succeeds();
    let name = "signatures/provenance.sigstore.json";
    project.write(
        &in_output(name),
        project.bytes("kept/provenance.sigstore.json"),
    );
    verify(&project, &["--key", "our.pub"]).fails(&[name, "not in this directory"]);

    // Our public key beside another key's signatures.
    project.build(&["--key", "other.key"]).succeeds();
    project.write(
        &in_output("signatures/signer.pub"),
        project.bytes("our.pub"),
    );
    verify(&project, &["--key", "our.pub"]).fails(&["signer.pub is not the key"]);

    project.build(&[]).succeeds();
    fs::rename(project.path("kept"), project.path(&in_output("signatures"))).unwrap();
    verify(&project, &["--key", "our.pub"]).fails(&["SHA256SUMS has changed since"]);
}
