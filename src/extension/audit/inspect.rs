//! What `inspect` says of a subject.

use std::collections::BTreeMap;

use serde::Serialize;

use super::files::{self, ListedFile};
use super::subject::{Subject, Sysext};
use crate::extension::artifact::ArtifactKind;
use crate::extension::manifest::Manifest;
use crate::image::os_release::{FIRST_SYSTEMD_WITH_WILDCARD, OsRelease, WILDCARD};
use crate::support::digest::{Checksum, Sha256};
use crate::support::error::Result;

#[derive(Serialize)]
pub struct Inspection<'s> {
    #[serde(flatten)]
    pub identity: Identity<'s>,
    /// Which nodes merge it, in words.
    pub accepted_by: String,
    /// Only a `.raw` file has these facts.
    #[serde(flatten)]
    pub sysext: Option<SysextFacts<'s>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<Vec<ListedFile>>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Identity<'s> {
    Manifest(&'s Manifest),
    /// A sysext that nodegraft did not build.
    Foreign {
        name: &'s str,
        version: Option<&'s str>,
    },
}

#[derive(Serialize)]
pub struct SysextFacts<'s> {
    pub image: RawFileFacts,
    pub extension_release: &'s BTreeMap<String, String>,
}

#[derive(Serialize)]
pub struct RawFileFacts {
    pub format: &'static str,
    pub compression: &'static str,
    #[serde(flatten)]
    pub checksum: Checksum,
    /// The file name under which every systemd finds its extension-release.
    pub install_as: String,
    pub verity: Option<VerityFacts>,
}

/// What the image states about its hash tree. Only `verify` checks it.
#[derive(Serialize)]
pub struct VerityFacts {
    pub root_hash: Sha256,
    pub signed: bool,
    /// The fingerprint of the signer's certificate.
    pub certificate: Option<Sha256>,
}

pub fn inspect(subject: &Subject, with_files: bool) -> Result<Inspection<'_>> {
    let (identity, accepted_by, sysext) = match subject {
        Subject::Directory(directory) => {
            let manifest = &directory.manifest;
            let accepted_by = if manifest.has_artifact(ArtifactKind::Sysext) {
                accepted_by(&OsRelease(manifest.base.matches.clone()))
            } else {
                "image builders, since it has no sysext".to_owned()
            };
            (Identity::Manifest(manifest), accepted_by, None)
        }
        Subject::Sysext(sysext) => (
            identity(sysext),
            accepted_by(&sysext.release),
            Some(facts(sysext)?),
        ),
    };
    Ok(Inspection {
        identity,
        accepted_by,
        sysext,
        files: with_files.then(|| files::list(subject)).transpose()?,
    })
}

fn identity(sysext: &Sysext) -> Identity<'_> {
    match &sysext.manifest {
        Some(manifest) => Identity::Manifest(manifest),
        None => Identity::Foreign {
            name: &sysext.name,
            version: sysext.release.get("SYSEXT_VERSION_ID"),
        },
    }
}

fn facts(sysext: &Sysext) -> Result<SysextFacts<'_>> {
    Ok(SysextFacts {
        image: RawFileFacts {
            format: sysext.raw.format(),
            compression: sysext.raw.compression(),
            checksum: Checksum::of_file(&sysext.path)?,
            install_as: format!("{}.raw", sysext.name),
            verity: sysext.raw.verity().map(|verity| VerityFacts {
                root_hash: verity.root_hash,
                signed: verity.signature.is_some(),
                certificate: verity
                    .signature
                    .as_ref()
                    .and_then(|signature| signature.certificate),
            }),
        },
        extension_release: &sysext.release.0,
    })
}

/// Puts the rules of [`OsRelease::accepts`] into words, except for the architecture.
fn accepted_by(release: &OsRelease) -> String {
    let scopes = release.get("SYSEXT_SCOPE").unwrap_or("system");
    if !scopes.split_whitespace().any(|scope| scope == "system") {
        return format!("no booted node, since SYSEXT_SCOPE is {scopes}");
    }
    let id = match release.get("ID") {
        None => return "no node, since it has no ID".to_owned(),
        Some(WILDCARD) => {
            return format!("any node with systemd {FIRST_SYSTEMD_WITH_WILDCARD} or later");
        }
        Some(id) => id,
    };
    let condition = match (release.get("SYSEXT_LEVEL"), release.get("VERSION_ID")) {
        (None, None) => "no VERSION_ID".to_owned(),
        (None, Some(version)) => format!("VERSION_ID={version}"),
        (Some(level), None) => format!("SYSEXT_LEVEL={level}"),
        (Some(level), Some(version)) => {
            format!("SYSEXT_LEVEL={level}, or no level and VERSION_ID={version}")
        }
    };
    format!("nodes whose os-release has ID={id} and {condition}")
}
