//! `signatures/`: all that cosign needs, of the directory and of its image in any registry.

use std::collections::BTreeMap;

use serde_json::Value;

use super::artifact::ArtifactKind;
use super::file_names;
use super::manifest::Manifest;
use super::staging::Staging;
use super::sums::SUMS_FILE;
use crate::remote::sign::{self, Message, PrivateKey, Signature};
use crate::support::digest::Sha256;
use crate::support::error::{Error, Result, error};
use crate::support::progress::Progress;

const SPDX_PREDICATE: &str = "https://spdx.dev/Document";

/// Signs a directory that is otherwise finished.
pub fn write(manifest: &Manifest, directory: &Staging, key: &PrivateKey) -> Result<()> {
    let public = key.public()?;
    directory.write(file_names::SIGNER_KEY, public.pem().as_bytes())?;
    for (name, message) in messages(manifest, &|name| directory.read(name))? {
        directory.write(&name, &Signature::new(message, key)?.to_json(&public))?;
    }
    Ok(())
}

/// The signatures of an output that was built on another machine.
pub struct SignedElsewhere {
    /// The files of `signatures/`, by their paths in the output.
    pub files: BTreeMap<String, Vec<u8>>,
    /// The version of nodegraft that built what they sign.
    pub nodegraft: String,
}

impl SignedElsewhere {
    /// Writes the signatures into a finished directory, if they sign just what it holds. Otherwise warns.
    pub fn adopt(
        &self,
        manifest: &Manifest,
        directory: &Staging,
        progress: &dyn Progress,
    ) -> Result<()> {
        let messages = messages(manifest, &|name| directory.read(name))?;
        let is_signed = |(name, message): (&String, &Message)| {
            let signature = self.files.get(name).map(|json| Signature::parse(json));
            matches!(signature, Some(Ok(signature)) if signature.message == *message)
        };
        if !messages.iter().all(is_signed) {
            progress.warn(&self.mismatch(manifest));
            return Ok(());
        }
        for (name, bytes) in &self.files {
            if name == file_names::SIGNER_KEY || messages.contains_key(name) {
                directory.write(name, bytes)?;
            }
        }
        Ok(())
    }

    fn mismatch(&self, manifest: &Manifest) -> Error {
        let (then, now) = (&self.nodegraft, &manifest.nodegraft);
        let remedy = if then == now {
            "build without `--arch`, `--verity-key` and SOURCE_DATE_EPOCH".to_owned()
        } else {
            format!("build with nodegraft {then}, and not {now}")
        };
        let name = &manifest.name;
        error!("`{name}` is not signed: the bundle's signatures are for other bytes")
            .hint(format!("{remedy}; or sign it with a `--key` of your own"))
    }
}

/// The name of each signature that the directory is to have, and what it signs.
pub fn messages(
    manifest: &Manifest,
    read: &dyn Fn(&str) -> Result<Vec<u8>>,
) -> Result<BTreeMap<String, Message>> {
    let provenance = read(file_names::PROVENANCE)?;
    let subjects = serde_json::from_slice::<Value>(&provenance)?;
    let subjects = subjects.get("subject").cloned().unwrap_or_default();
    let sbom = serde_json::from_slice(&read(file_names::SBOM)?)?;
    let mut messages = BTreeMap::new();
    let mut add = |name: &str, message| messages.insert(name.to_owned(), message);
    add(
        file_names::SUMS_SIGNATURE,
        Message::File(Sha256::of(read(SUMS_FILE)?)),
    );
    add(
        file_names::PROVENANCE_SIGNATURE,
        Message::Statement(provenance),
    );
    add(
        file_names::SBOM_SIGNATURE,
        Message::statement(subjects, SPDX_PREDICATE, sbom),
    );
    for artifact in &manifest.artifacts {
        if matches!(
            artifact.kind,
            ArtifactKind::OciIndex | ArtifactKind::OciManifest
        ) {
            let digest = artifact.sha256;
            let stem = format!("{}/sha256-{digest}", sign::DIRECTORY);
            add(
                &format!("{stem}.sigstore.json"),
                Message::image_statement(digest),
            );
            add(
                &format!("{stem}.sig.json"),
                Message::image_claim(&manifest.name, digest),
            );
        }
    }
    Ok(messages)
}
