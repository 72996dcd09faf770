//! What the checks look at.

use crate::build::apt::dpkg::Installation;
use crate::build::credentials::Credential;
use crate::extension::manifest::{self, Manifest};
use crate::image::tree::{Holdings, Stray, Tree};
use crate::recipe::{Handler, Recipe};
use crate::target::Base;

/// One recipe on one architecture.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub recipe: &'a Recipe,
    pub base: &'a Base,
    /// The settings of the recipe's drop-ins and handlers that hold a credential.
    pub credentials: &'a [Credential],
    /// The image is `None` before anything is downloaded.
    pub image: Option<CheckedImage<'a>>,
}

#[derive(Clone, Copy)]
pub struct CheckedImage<'a> {
    /// The tree includes the files of the wiring.
    pub tree: &'a Tree,
    pub strays: &'a [Stray],
    pub holdings: &'a [Holdings],
    pub debs: &'a Installation,
    pub manifest: &'a Manifest,
}

impl<'a> CheckedImage<'a> {
    /// What the wiring has found for one of the recipe's handlers.
    pub(super) fn wired(&self, handler: &Handler) -> Option<&'a manifest::Handler> {
        self.manifest
            .handlers
            .iter()
            .find(|wired| wired.name == handler.name)
    }
}
