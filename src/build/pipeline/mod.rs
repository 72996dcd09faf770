//! The build's stages, in order: recipe, lock, store, tree, checks, images, manifest.
//!
//! A command loads a [`Plan`] for each recipe. It then calls [`build()`], or resolves the plans with [`Locks`].

mod base_image;
mod build;
mod image;
mod locks;
mod plan;
mod pools;
mod resolution;
mod resolve;
mod session;

pub use base_image::NAME as BASE_IMAGE;
pub use build::{BuildOptions, Built, BuiltPools, build};
pub use locks::{LockPolicy, Locks, Update};
pub use plan::{Pins, Plan, RecipeFile};
pub use pools::{require_compatible, require_sound, verify_classes};
pub use resolution::Resolution;
pub use session::Session;
