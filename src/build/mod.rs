//! From a recipe to an output directory: locks, sources, checks, writers and bundles.

pub mod apt;
pub mod bundle;
pub mod check;
pub mod lock;
pub mod output;
pub mod pipeline;
pub mod source;
