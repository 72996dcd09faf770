//! `signatures/`: each file is as it was written, and signs what the directory holds.

use std::collections::BTreeMap;

use super::directory::{DirectoryAudit, is_signature};
use crate::extension::file_names::{self, SIGNER_KEY, SUMS_SIGNATURE};
use crate::extension::manifest::Manifest;
use crate::extension::signatures;
use crate::extension::sums::SUMS_FILE;
use crate::remote::sign::{Message, PublicKey, Signature, Signer};
use crate::support::error::error;

/// Returns the key that the directory says it is signed by, if all its signatures confirm that.
pub fn check(directory: &mut DirectoryAudit, manifest: Option<&Manifest>) -> Option<PublicKey> {
    let names = directory.files.keys().filter(|name| is_signature(name));
    let mut names: Vec<_> = names.cloned().collect();
    if names.is_empty() {
        return None;
    }
    // `cosign sign-blob` makes this one alone, with a key that nodegraft cannot hold.
    if names == [SUMS_SIGNATURE] {
        let signature = directory.parse(SUMS_SIGNATURE, Signature::parse)?;
        if signature.message != Message::File(directory.require(SUMS_FILE)?.sha256) {
            directory.fault(
                SUMS_FILE,
                format!("has changed since {SUMS_SIGNATURE} signed it"),
            );
        }
        return None;
    }
    names.retain(|name| name != SIGNER_KEY);
    let key = directory.parse(SIGNER_KEY, |bytes| {
        let key = PublicKey::parse(str::from_utf8(bytes)?).ok();
        let key = key.filter(|key| key.pem().as_bytes() == bytes);
        key.ok_or_else(|| error!("it is not a public key as nodegraft writes it"))
    })?;
    let signed = signed_messages(directory, &names, &key)?;

    let covered = [SUMS_FILE, file_names::PROVENANCE, file_names::SBOM];
    let manifest = manifest.filter(|_| !covered.iter().any(|name| directory.has_fault(name)))?;
    let wanted = signatures::messages(manifest, &|name| directory.read(name));
    let wanted = directory.blame(crate::extension::manifest::FILE_NAME, wanted)?;
    let is_stale = |name: &str| {
        signed
            .get(name)
            .is_some_and(|message| wanted.get(name) != Some(message))
    };
    if is_stale(SUMS_SIGNATURE) {
        // Every other signature is then likely to be stale too.
        directory.fault(
            SUMS_FILE,
            format!("has changed since {SUMS_SIGNATURE} signed it"),
        );
        return None;
    }
    for name in names.iter().filter(|name| is_stale(name)) {
        directory.fault(name, "signs something that is not in this directory");
    }
    for name in wanted.keys() {
        directory.require(name);
    }
    Some(key)
}

/// Returns what each sound signature signs, or `None` if it is the key that is wrong.
fn signed_messages(
    directory: &mut DirectoryAudit,
    names: &[String],
    key: &PublicKey,
) -> Option<BTreeMap<String, Message>> {
    let (mut signed, mut failed) = (BTreeMap::new(), Vec::new());
    for name in names {
        let parsed = directory.parse(name, |bytes| {
            let signature = Signature::parse(bytes)?;
            // No signature covers the JSON around it, so that is compared with what nodegraft writes.
            let is_sound = signature.is_by(key) && signature.to_json(key) == bytes;
            Ok(is_sound.then_some(signature.message))
        });
        match parsed {
            Some(Some(message)) => {
                signed.insert(name.clone(), message);
            }
            Some(None) => failed.push(name),
            None => {}
        }
    }
    if signed.is_empty() && !failed.is_empty() {
        directory.fault(SIGNER_KEY, "is not the key that made the signatures");
        return None;
    }
    for name in failed {
        directory.fault(name, "has changed since it was signed");
    }
    Some(signed)
}

/// Returns who signed `SHA256SUMS`, and with it all that it lists.
pub fn signer(directory: &DirectoryAudit, key: &PublicKey) -> Signer {
    let Ok(signature) = directory
        .read(SUMS_SIGNATURE)
        .and_then(|bytes| Signature::parse(&bytes))
    else {
        return Signer::Nobody;
    };
    let sums = directory.files.get(SUMS_FILE);
    let sums = sums.map(|checksum| Message::File(checksum.sha256));
    if !signature.is_by(key) {
        Signer::AnotherKey
    } else if Some(signature.message) == sums {
        Signer::Key
    } else {
        Signer::KeyForOtherContent
    }
}
