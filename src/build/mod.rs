//! From a recipe to an output directory: locks, sources, checks, writers and bundles.

pub mod apt;
pub mod bundle;
pub mod check;
mod credentials;
pub mod lock;
pub mod output;
mod own;
pub mod pipeline;
pub mod rebuild;
pub mod source;
