//! Bundles: one file from which recipes build with no network and no other input.
//!
//! A bundle is a plain tar archive:
//!
//! - `SHA256SUMS`, for every other member;
//! - `bundle.json`, which describes each recipe;
//! - `recipes/NAME/`, each recipe's files and its lock;
//! - `inputs/SHA256/FILE`, every download, local file, local directory (as a tar) and file of a base.

mod index;
mod open;
mod pack;
mod snapshot;
mod write;

pub use open::open;
pub use pack::pack;
