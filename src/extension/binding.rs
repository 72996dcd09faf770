//! One digest over a whole output directory, which the image index carries.
//!
//! A signature in a registry covers only the index, so the index has to vouch for the rest. The
//! files that are written after it name its digest, and each other's. They count with those digests
//! blanked, and a verifier knows what has to stand in each blank.

use std::collections::BTreeMap;

use super::artifact::ArtifactKind;
use super::manifest::{self, Manifest};
use super::sums::sums_line;
use crate::support::digest::{Checksum, Sha256};
use crate::support::error::{Result, error};

pub const ANNOTATION: &str = "nodegraft.folder.v1";

/// `files` are those that `SHA256SUMS` lists.
pub fn digest(
    manifest: &Manifest,
    files: &BTreeMap<String, Checksum>,
    read: &dyn Fn(&str) -> Result<Vec<u8>>,
) -> Result<Sha256> {
    let artifacts = manifest.artifacts.iter();
    let late: Vec<_> = artifacts
        .skip_while(|artifact| artifact.kind != ArtifactKind::OciIndex)
        .collect();
    let blanked = |name: &str| -> Result<Sha256> {
        let mut text = String::from_utf8(read(name)?)?;
        if text.contains('\0') {
            return Err(error!("{name} is not text"));
        }
        for (number, artifact) in late.iter().enumerate() {
            text = text.replace(&artifact.sha256.to_string(), &format!("\0{number}\0"));
        }
        Ok(Sha256::of(text))
    };
    let mut listing = String::new();
    for (name, checksum) in files {
        let digest = match late.iter().position(|artifact| artifact.path == *name) {
            Some(0) => continue,
            None if name != manifest::FILE_NAME => checksum.sha256,
            _ => blanked(name)?,
        };
        listing += &sums_line(name, digest);
    }
    Ok(Sha256::of(listing))
}
