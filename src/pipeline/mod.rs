//! The build's stages, in order: recipe, lock, store, tree, checks, images, manifest.

mod build;
mod image;
mod plan;
mod resolve;

pub use build::{BuildOptions, Built, build};
pub use plan::Plan;
pub use resolve::{LockPolicy, Resolution, Update};

use crate::net::Fetcher;
use crate::progress::Progress;
use crate::store::Store;

/// What the stages of one command share.
#[derive(Clone, Copy)]
pub struct Session<'a> {
    pub store: &'a Store,
    pub fetcher: &'a Fetcher<'a>,
    pub progress: &'a dyn Progress,
}
