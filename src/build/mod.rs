//! From a recipe to an output directory: locks, sources, checks, writers and bundles.
//!
//! `pipeline` runs a build's stages in order, and is what the commands call. It pins sources in a
//! `lock`, reads and places each `source`, runs every `check`, and has `output` write the files.

pub mod apt;
pub mod bundle;
pub mod check;
mod credentials;
pub mod lock;
pub mod output;
pub mod own;
pub mod pipeline;
pub mod project;
pub mod rebuild;
pub mod source;
pub mod update;
