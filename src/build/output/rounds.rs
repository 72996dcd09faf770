//! The order in which the files of an output are written.

use super::{Build, install, kubernetes, oci, provenance, sbom, sysext};
use crate::extension::artifact::ArtifactKind;
use crate::extension::binding;
use crate::extension::manifest::{self, Artifact, Manifest};
use crate::extension::staging::Staging;
use crate::extension::sums::{SUMS_FILE, sums_line};
use crate::support::digest::Sha256;
use crate::support::error::Result;
use crate::support::{disk, parallel};

/// Writes one kind of output, and lists what it made.
type Writer = fn(Build<'_>, &Staging) -> Result<Vec<Artifact>>;

/// The outputs of one round are written side by side, and see the artifacts of the rounds before.
/// Every file outside the OCI layout has to be listed as an artifact.
const ROUNDS: &[&[Writer]] = &[
    &[
        sysext::write,
        oci::write_images,
        kubernetes::write,
        sbom::write,
    ],
    &[install::write],
];

/// Small text files that name the image index's digest. Each is written twice: see [`binding`].
const AFTER_INDEX: &[Writer] = &[provenance::write];

/// Fills the directory, and returns its manifest.
pub fn write_all(build: Build<'_>, directory: &Staging) -> Result<Manifest> {
    let mut manifest = build.manifest.clone();
    for round in ROUNDS {
        let build = Build {
            manifest: &manifest,
            ..build
        };
        // A short writer that waited for a thread would end up running alone.
        let threads = if parallel::jobs() > 1 { round.len() } else { 1 };
        let made = parallel::map(*round, threads, |write| write(build, directory))?;
        manifest.artifacts.extend(made.into_iter().flatten());
    }
    let build = Build {
        manifest: &manifest,
        ..build
    };
    let mut manifest = write_last(build, directory, Sha256([0; 32]))?;
    let draft = manifest
        .artifacts_of(ArtifactKind::OciIndex)
        .next()
        .cloned();
    if let Some(draft) = draft {
        let files = directory.files()?.clone();
        let binding = binding::digest(&manifest, &files, &|name| directory.read(name))?;
        directory.files()?.remove(&draft.path);
        disk::remove(&directory.path(&draft.path))?;
        manifest = write_last(build, directory, binding)?;
    }
    let sums: String = directory
        .files()?
        .iter()
        .map(|(name, checksum)| sums_line(name, checksum.sha256))
        .collect();
    directory.write(SUMS_FILE, sums.as_bytes())?;
    Ok(manifest)
}

/// Writes the image index, the files that name it, and the manifest.
fn write_last(build: Build<'_>, directory: &Staging, binding: Sha256) -> Result<Manifest> {
    let mut manifest = build.manifest.clone();
    let index = oci::write_index(&manifest, directory, binding)?;
    manifest.artifacts.extend(index);
    for write in AFTER_INDEX {
        let build = Build {
            manifest: &manifest,
            ..build
        };
        let made = write(build, directory)?;
        manifest.artifacts.extend(made);
    }
    directory.write(manifest::FILE_NAME, &manifest.to_json()?)?;
    Ok(manifest)
}
