//! The build's stages, in order: recipe, lock, store, tree, checks, images, manifest.

mod base_image;
mod build;
mod image;
mod locks;
mod plan;
mod pools;
mod resolve;

pub use build::{BuildOptions, Built, BuiltPools, build};
pub use locks::{LockPolicy, Locks, Update};
pub use plan::{Pins, Plan, lock_path, require_sound};
pub use resolve::Resolution;

use crate::image::store::Store;
use crate::remote::net::Fetcher;
use crate::remote::registry;
use crate::support::progress::Progress;

/// What the stages of one command share.
#[derive(Clone, Copy)]
pub struct Session<'a> {
    pub store: &'a Store,
    pub fetcher: &'a Fetcher<'a>,
    pub registry: &'a registry::Client<'a>,
    pub shared_cache: Option<&'a registry::Cache<'a>>,
    pub progress: &'a dyn Progress,
}
