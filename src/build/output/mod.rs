//! The files of an output folder.

pub mod binding;
mod install;
pub mod kubernetes;
pub mod oci;
pub mod provenance;
mod reuse;
pub mod sbom;
pub mod signatures;
mod staging;
mod sysext;

pub use staging::Staging;
pub use sysext::SysextSettings;

use crate::extension::manifest::{self, Artifact, Manifest};
use crate::image::store::Store;
use crate::image::tree::Tree;
use crate::recipe::Recipe;
use crate::remote::sign::pkcs7::VeritySigner;
use crate::support::digest::Sha256;
use crate::support::disk;
use crate::support::error::Result;
use crate::support::parallel;
use crate::support::progress::Progress;
use crate::target::Base;

pub const SUMS_FILE: &str = "SHA256SUMS";

/// One architecture's finished, checked tree.
pub struct Image {
    pub base: Base,
    pub tree: Tree,
    /// The one that the tree carries.
    pub manifest: Manifest,
}

/// All that an output is made from.
#[derive(Clone, Copy)]
pub struct Build<'a> {
    pub recipe: &'a Recipe,
    /// Over all architectures, with the artifacts that earlier outputs made.
    pub manifest: &'a Manifest,
    /// In order of architecture.
    pub images: &'a [Image],
    pub verity_signer: Option<&'a VeritySigner>,
    pub store: &'a Store,
    pub progress: &'a dyn Progress,
}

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

/// Fills the folder, and returns its manifest.
pub fn write_all(build: Build<'_>, folder: &Staging) -> Result<Manifest> {
    let mut manifest = build.manifest.clone();
    for round in ROUNDS {
        let build = Build {
            manifest: &manifest,
            ..build
        };
        let made = parallel::map(*round, parallel::jobs(), |write| write(build, folder))?;
        manifest.artifacts.extend(made.into_iter().flatten());
    }
    let build = Build {
        manifest: &manifest,
        ..build
    };
    let mut manifest = write_last(build, folder, Sha256([0; 32]))?;
    if let Some(draft) = (manifest.artifacts.iter()).find(|it| it.kind == oci::INDEX_KIND) {
        let files = folder.files()?.clone();
        let binding = binding::digest(&manifest, &files, &|name| read_back(folder, name))?;
        folder.files()?.remove(&draft.path);
        disk::remove(&folder.path(&draft.path))?;
        manifest = write_last(build, folder, binding)?;
    }
    let sums: String = (folder.files()?.iter())
        .map(|(name, checksum)| sums_line(name, checksum.sha256))
        .collect();
    folder.write(SUMS_FILE, sums.as_bytes())?;
    Ok(manifest)
}

/// Writes the image index, the files that name it, and the manifest.
fn write_last(build: Build<'_>, folder: &Staging, binding: Sha256) -> Result<Manifest> {
    let mut manifest = build.manifest.clone();
    let index = oci::write_index(&manifest, folder, binding)?;
    manifest.artifacts.extend(index);
    for write in AFTER_INDEX {
        let build = Build {
            manifest: &manifest,
            ..build
        };
        let made = write(build, folder)?;
        manifest.artifacts.extend(made);
    }
    folder.write(manifest::FILE_NAME, &manifest.to_json()?)?;
    Ok(manifest)
}

/// The build's time, as RFC 3339 has it.
fn created(manifest: &Manifest) -> Result<String> {
    Ok(jiff::Timestamp::from_second(manifest.epoch.into())?.to_string())
}

/// As `sha256sum` prints it.
pub fn sums_line(name: &str, digest: Sha256) -> String {
    format!("{digest}  {name}\n")
}

fn read_back(folder: &Staging, name: &str) -> Result<Vec<u8>> {
    let path = folder.path(name);
    std::fs::read(&path).map_err(|cause| disk::failure("read", &path, cause))
}
