//! The files of an output folder.

mod kubernetes;
mod oci;
mod staging;
mod sysext;

pub use staging::Staging;

use crate::base::Base;
use crate::error::Result;
use crate::manifest::{self, Artifact, Manifest};
use crate::parallel;
use crate::progress::Progress;
use crate::recipe::Recipe;
use crate::store::Store;
use crate::tree::Tree;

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
    pub store: &'a Store,
    pub progress: &'a dyn Progress,
}

/// Writes one kind of output, and lists what it made.
type Writer = fn(Build<'_>, &Staging) -> Result<Vec<Artifact>>;

/// The outputs of one round are written side by side, and see the artifacts of the rounds before.
const ROUNDS: &[&[Writer]] = &[&[sysext::write, oci::write, kubernetes::write]];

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
    folder.write(manifest::FILE_NAME, &manifest.to_json()?)?;
    let sums: String = folder
        .files()?
        .iter()
        .map(|(name, checksum)| format!("{}  {name}\n", checksum.sha256))
        .collect();
    folder.write(SUMS_FILE, sums.as_bytes())?;
    Ok(manifest)
}
