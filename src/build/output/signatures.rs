//! `signatures/`: all that cosign needs, of the folder and of its image in any registry.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{SUMS_FILE, Staging, oci, provenance, sbom};
use crate::extension::manifest::Manifest;
use crate::remote::sign::{self, Message, PrivateKey, Signature};
use crate::support::digest::Sha256;
use crate::support::error::Result;

/// Lets a verifier with no key of its own tell a damaged signature. It proves nothing else.
pub const KEY_FILE: &str = "signatures/signer.pub";
/// Covers the whole folder.
pub const SUMS_SIGNATURE: &str = "signatures/SHA256SUMS.sigstore.json";
const SPDX_PREDICATE: &str = "https://spdx.dev/Document";

/// Signs a folder that is otherwise finished.
pub fn write(manifest: &Manifest, folder: &Staging, key: &PrivateKey) -> Result<()> {
    let public = key.public()?;
    folder.write(KEY_FILE, public.pem().as_bytes())?;
    for (name, message) in messages(manifest, &|name| super::read_back(folder, name))? {
        folder.write(&name, &Signature::new(message, key)?.to_json(&public))?;
    }
    Ok(())
}

/// The name of each signature that the folder is to have, and what it signs.
pub fn messages(
    manifest: &Manifest,
    read: &dyn Fn(&str) -> Result<Vec<u8>>,
) -> Result<BTreeMap<String, Message>> {
    let provenance = read(provenance::FILE_NAME)?;
    let subjects = serde_json::from_slice::<Value>(&provenance)?;
    let subjects = subjects.get("subject").cloned().unwrap_or_default();
    let sbom = serde_json::from_slice(&read(sbom::FILE_NAME)?)?;
    let mut messages = vec![
        (
            "provenance.sigstore.json".to_owned(),
            Message::Statement(provenance),
        ),
        (
            "sbom.sigstore.json".to_owned(),
            Message::statement(subjects, SPDX_PREDICATE, sbom),
        ),
    ];
    for artifact in &manifest.artifacts {
        if matches!(&*artifact.kind, oci::INDEX_KIND | oci::IMAGE_KIND) {
            let digest = artifact.sha256;
            messages.push((
                format!("sha256-{digest}.sigstore.json"),
                Message::image_statement(digest),
            ));
            messages.push((
                format!("sha256-{digest}.sig.json"),
                Message::image_claim(&manifest.name, digest),
            ));
        }
    }
    let sums = Message::File(Sha256::of(read(SUMS_FILE)?));
    Ok((messages.into_iter())
        .map(|(name, message)| (format!("{}/{name}", sign::FOLDER), message))
        .chain([(SUMS_SIGNATURE.to_owned(), sums)])
        .collect())
}
