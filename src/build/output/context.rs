//! What every writer of an output is given.

use super::Lineage;
use crate::extension::manifest::Manifest;
use crate::image::store::Store;
use crate::image::tree::Tree;
use crate::recipe::Recipe;
use crate::remote::sign::pkcs7::VeritySigner;
use crate::support::error::Result;
use crate::support::progress::Progress;
use crate::target::Base;

/// One architecture's finished, checked tree.
pub struct FinishedImage {
    pub base: Base,
    pub tree: Tree,
    /// The manifest that the tree carries.
    pub manifest: Manifest,
}

/// All that an output is made from.
#[derive(Clone, Copy)]
pub struct Build<'a> {
    pub recipe: &'a Recipe,
    pub lineage: &'a Lineage<'a>,
    /// The manifest over all architectures, with the artifacts that earlier outputs made.
    pub manifest: &'a Manifest,
    /// The images, in order of architecture.
    pub images: &'a [FinishedImage],
    pub verity_signer: Option<&'a VeritySigner>,
    pub store: &'a Store,
    pub progress: &'a dyn Progress,
}

/// The build's time in the form of RFC 3339.
pub fn created(manifest: &Manifest) -> Result<String> {
    Ok(jiff::Timestamp::from_second(manifest.epoch.into())?.to_string())
}
