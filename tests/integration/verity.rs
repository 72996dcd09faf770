//! dm-verity: `outputs.sysext.verity`, `--verity-key` and `--verity-cert`. The lab has systemd judge the images.

use std::io::Cursor;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use cms::content_info::ContentInfo;
use cms::signed_data::SignedData;
use p256::ecdsa::signature::{Signer, Verifier};
use p256::ecdsa::{DerSignature, SigningKey};
use p256::pkcs8::{EncodePrivateKey, LineEnding};
use testkit::{Project, Server, noise, sha256};
use x509_cert::der::asn1::{BitString, UtcTime};
use x509_cert::der::{Decode, Encode, EncodePem};
use x509_cert::spki::{AlgorithmIdentifierOwned, SubjectPublicKeyInfoOwned};
use x509_cert::time::Validity;
use x509_cert::{Certificate, TbsCertificate};

const RAW: &str = "output/demo/amd64/demo.raw";
const SIGNED: [&str; 4] = ["--verity-key", "1.key", "--verity-cert", "1.crt"];

/// Writes `NUMBER.key` and `NUMBER.crt`. All certificates have one name and serial number.
pub fn make_key(project: &Project, number: u8) -> SigningKey {
    let key = SigningKey::from_slice(&[number; 32]).unwrap();
    let algorithm = AlgorithmIdentifierOwned {
        oid: "1.2.840.10045.4.3.2".parse().unwrap(),
        parameters: None,
    };
    let time = UtcTime::from_unix_duration(Duration::ZERO).unwrap().into();
    let tbs_certificate = TbsCertificate {
        version: x509_cert::Version::V1,
        serial_number: 1u8.into(),
        signature: algorithm.clone(),
        issuer: "CN=site".parse().unwrap(),
        validity: Validity {
            not_before: time,
            not_after: time,
        },
        subject: "CN=site".parse().unwrap(),
        subject_public_key_info: SubjectPublicKeyInfoOwned::from_key(*key.verifying_key()).unwrap(),
        issuer_unique_id: None,
        subject_unique_id: None,
        extensions: None,
    };
    let signature: DerSignature = key.sign(&tbs_certificate.to_der().unwrap());
    let certificate = Certificate {
        tbs_certificate,
        signature_algorithm: algorithm,
        signature: BitString::from_bytes(signature.as_bytes()).unwrap(),
    };
    let key_pem = key.to_pkcs8_pem(LineEnding::LF).unwrap();
    project.write(&format!("{number}.key"), key_pem.as_bytes());
    project.write(
        &format!("{number}.crt"),
        certificate.to_pem(LineEnding::LF).unwrap(),
    );
    key
}

fn sample(outputs: &str) -> Project {
    let project = Project::new();
    project.write("tree/usr/share/noise", noise(1, 1 << 20));
    project.recipe(&format!(
        "sources: {{tree: {{path: tree}}}}\noutputs: {outputs}"
    ));
    project
}

fn partitions(project: &Project) -> Vec<Vec<u8>> {
    let disk = project.bytes(RAW);
    let table = gptman::GPT::read_from(&mut Cursor::new(&disk), 512).unwrap();
    let used = table.iter().filter(|(_, entry)| entry.is_used());
    used.map(|(_, partition)| {
        disk[partition.starting_lba as usize * 512..(partition.ending_lba as usize + 1) * 512]
            .into()
    })
    .collect()
}

fn root_hash(project: &Project) -> String {
    project
        .text("output/demo/amd64/demo.roothash")
        .trim_end()
        .to_owned()
}

#[test]
fn the_root_hash_beside_the_image_is_that_of_its_file_system() {
    for format in ["squashfs", "erofs"] {
        let project = sample(&format!("{{sysext: {{format: {format}, verity: true}}}}"));
        project.build(&[]).succeeds();
        let [mut level, hashes] = partitions(&project).try_into().unwrap();
        let digest = |block: &[u8]| sha256([&hashes[88..120], block].concat());
        while level.len() > 4096 {
            level = hex::decode(level.chunks(4096).map(digest).collect::<String>()).unwrap();
            level.resize(level.len().next_multiple_of(4096), 0);
        }
        assert_eq!(root_hash(&project), digest(&level));
        assert!(
            project
                .text("output/demo/SHA256SUMS")
                .contains("  amd64/demo.roothash\n")
        );
    }
}

#[test]
fn a_key_implies_verity_and_signs_the_root_hash() {
    let project = sample("{sysext: {}}");
    let key = make_key(&project, 1);
    project.build(&SIGNED).succeeds();
    let [_, _, signature] = partitions(&project).try_into().unwrap();
    let json = str::from_utf8(&signature).unwrap().trim_end_matches('\0');
    let json: serde_json::Value = serde_json::from_str(json).unwrap();
    assert_eq!(json["rootHash"], root_hash(&project));
    let der = BASE64_STANDARD
        .decode(json["signature"].as_str().unwrap())
        .unwrap();
    let signed: SignedData = ContentInfo::from_der(&der)
        .unwrap()
        .content
        .decode_as()
        .unwrap();
    let signature = signed.signer_infos.0.get(0).unwrap().signature.as_bytes();
    let signature = DerSignature::try_from(signature).unwrap();
    let message = root_hash(&project);
    key.verifying_key()
        .verify(message.as_bytes(), &signature)
        .unwrap();
    assert_eq!(
        project.text("output/demo/demo.verity.crt"),
        project.text("1.crt")
    );

    let again = [&SIGNED[..], &["-o", "again", "--jobs", "1"]].concat();
    project.build(&again).succeeds();
    assert_eq!(
        project.digests("again/demo"),
        project.digests("output/demo")
    );
}

#[test]
fn one_file_may_hold_both_and_its_key_reaches_no_output() {
    let project = sample("{sysext: {}}");
    make_key(&project, 1);
    let both = project.text("1.key") + &project.text("1.crt");
    project.write("both.pem", both.replace('\n', "\r\n"));
    let arguments = ["--verity-key", "both.pem", "--verity-cert", "both.pem"];
    project.build(&arguments).succeeds();
    assert_eq!(
        project.text("output/demo/demo.verity.crt"),
        project.text("1.crt")
    );
}

#[test]
fn a_bad_pair_stops_the_build_before_any_download() {
    let project = Project::new();
    let server = Server::directory(project.path("served"));
    let (url, digest) = (&server.url, sha256(""));
    project.recipe(&format!(
        "sources: {{a: {{url: {url}/a.tar, sha256: '{digest}'}}}}"
    ));
    make_key(&project, 1);
    make_key(&project, 2);
    project.write("cut.crt", &project.text("1.crt")[..100]);
    for (key, certificate, words) in [
        ("1.key", "2.crt", "2.crt is not for the key 1.key"),
        ("1.crt", "1.key", "no private key"),
        ("1.key", "1.key", "no certificate"),
        ("1.key", "cut.crt", "cut short"),
        ("1.key", "missing.crt", "missing.crt"),
    ] {
        let arguments = ["--verity-key", key, "--verity-cert", certificate];
        project.build(&arguments).fails(&[words]);
    }
    project
        .build(&SIGNED[..2])
        .exits(2)
        .says(&["--verity-cert"]);
    project.build(&SIGNED[2..]).exits(2).says(&["--verity-key"]);
    assert!(server.requests().is_empty());
}

#[test]
fn a_key_with_no_sysext_to_sign_is_pointed_out() {
    let project = sample("{oci: {}}");
    make_key(&project, 1);
    project.build(&SIGNED).succeeds().says(&["no sysext"]);
}

#[test]
fn a_node_takes_a_signed_image_only_with_its_certificate() {
    let project = sample("{sysext: {}}");
    make_key(&project, 1);
    make_key(&project, 2);
    project.build(&SIGNED).succeeds();
    project.write("root/usr/bin/systemd-sysext", "");
    let install = || project.run(&["node", "install", "output/demo", "--root", "root"]);
    let refusal = ["does not trust", "/etc/verity.d/demo.crt"];
    install().fails(&refusal);

    // Another key's certificate with the same name and serial number hides the right one.
    project.write("root/usr/lib/verity.d/site.crt", project.bytes("1.crt"));
    project.write("root/etc/verity.d/site.crt", project.bytes("2.crt"));
    install().fails(&refusal);
    assert!(!project.path("root/var").exists());

    std::fs::remove_file(project.path("root/etc/verity.d/site.crt")).unwrap();
    project.write("root/etc/verity.d/broken.crt", "no certificate");
    install().succeeds();
    let installed = project.bytes("root/var/lib/extensions/demo.raw");
    assert!(installed == project.bytes(RAW));
}
