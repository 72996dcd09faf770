//! Bundles: one file from which recipes build with no network and no other input.
//!
//! A bundle is a plain tar archive:
//!
//! - `SHA256SUMS`, for every other member;
//! - `bundle.json`, which describes each recipe;
//! - `recipes/NAME/`, each recipe's files and its lock;
//! - `inputs/SHA256/FILE`, every download, local file, local directory (as a tar) and file of a base;
//! - `signatures/`, the signature of `SHA256SUMS`, which alone is not listed there, and its public key;
//! - `outputs/NAME/signatures/`, the signatures of what each recipe builds;
//! - `nodegraft`, a binary for the far side.

mod audit;
mod binary;
mod contents;
mod index;
mod open;
mod pack;
mod sign;
mod snapshot;
mod write;

pub use audit::{RecipeSummary, Summary, audit, starts_like_bundle};
pub use open::open;
pub use pack::{PackOptions, pack};
