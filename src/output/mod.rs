//! The files of an output folder.

mod oci;
mod staging;
mod sysext;

pub use staging::Staging;

use crate::base::Base;
use crate::manifest::Manifest;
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
