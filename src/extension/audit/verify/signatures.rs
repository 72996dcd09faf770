//! `signatures/`: each file is as it was written, and signs what the folder holds.

use std::collections::BTreeMap;

use super::folder::{Folder, is_signature};
use crate::extension::file_names::{self, SIGNER_KEY, SUMS_SIGNATURE};
use crate::extension::manifest::Manifest;
use crate::extension::signatures;
use crate::extension::sums::SUMS_FILE;
use crate::remote::sign::{Message, PublicKey, Signature, Signer};
use crate::support::error::error;

/// Returns the key that the folder says it is signed by, if all its signatures bear that out.
pub fn check(folder: &mut Folder, manifest: Option<&Manifest>) -> Option<PublicKey> {
    let names = folder.files.keys().filter(|name| is_signature(name));
    let mut names: Vec<_> = names.cloned().collect();
    if names.is_empty() {
        return None;
    }
    // `cosign sign-blob` makes this one alone, with a key that nodegraft cannot hold.
    if names == [SUMS_SIGNATURE] {
        let signature = folder.parse(SUMS_SIGNATURE, Signature::parse)?;
        if signature.message != Message::File(folder.require(SUMS_FILE)?.sha256) {
            folder.fault(
                SUMS_FILE,
                format!("has changed since {SUMS_SIGNATURE} signed it"),
            );
        }
        return None;
    }
    names.retain(|name| name != SIGNER_KEY);
    let key = folder.parse(SIGNER_KEY, |bytes| {
        let key = PublicKey::parse(str::from_utf8(bytes)?).ok();
        let key = key.filter(|key| key.pem().as_bytes() == bytes);
        key.ok_or_else(|| error!("it is not a public key as nodegraft writes it"))
    })?;
    let signed = signed_messages(folder, &names, &key)?;

    let covered = [SUMS_FILE, file_names::PROVENANCE, file_names::SBOM];
    let manifest = manifest.filter(|_| !covered.iter().any(|name| folder.has_fault(name)))?;
    let wanted = signatures::messages(manifest, &|name| folder.read(name));
    let wanted = folder.blame(crate::extension::manifest::FILE_NAME, wanted)?;
    let is_stale = |name: &str| {
        signed
            .get(name)
            .is_some_and(|it| wanted.get(name) != Some(it))
    };
    if is_stale(SUMS_SIGNATURE) {
        // Every other signature is then likely to be stale too.
        folder.fault(
            SUMS_FILE,
            format!("has changed since {SUMS_SIGNATURE} signed it"),
        );
        return None;
    }
    for name in names.iter().filter(|name| is_stale(name)) {
        folder.fault(name, "signs something that is not in this folder");
    }
    for name in wanted.keys() {
        folder.require(name);
    }
    Some(key)
}

/// What each sound signature signs; `None` if it is the key that is wrong.
fn signed_messages(
    folder: &mut Folder,
    names: &[String],
    key: &PublicKey,
) -> Option<BTreeMap<String, Message>> {
    let (mut signed, mut failed) = (BTreeMap::new(), Vec::new());
    for name in names {
        let parsed = folder.parse(name, |bytes| {
            let signature = Signature::parse(bytes)?;
            // No signature covers the JSON around it, so that is held to the bytes that we write.
            let is_sound = signature.is_by(key) && signature.to_json(key) == bytes;
            Ok(is_sound.then_some(signature.message))
        });
        match parsed {
            Some(Some(message)) => drop(signed.insert(name.clone(), message)),
            Some(None) => failed.push(name),
            None => {}
        }
    }
    if signed.is_empty() && !failed.is_empty() {
        folder.fault(SIGNER_KEY, "is not the key that made the signatures");
        return None;
    }
    for name in failed {
        folder.fault(name, "has changed since it was signed");
    }
    Some(signed)
}

/// Who signed `SHA256SUMS`, and with it all that it lists.
pub fn signer(folder: &Folder, key: &PublicKey) -> Signer {
    let Ok(signature) = (folder.read(SUMS_SIGNATURE)).and_then(|bytes| Signature::parse(&bytes))
    else {
        return Signer::Nobody;
    };
    let sums = folder.files.get(SUMS_FILE);
    let sums = sums.map(|checksum| Message::File(checksum.sha256));
    match signature.is_by(key) {
        true if Some(signature.message) == sums => Signer::Key,
        true => Signer::KeyForOtherContent,
        false => Signer::AnotherKey,
    }
}
