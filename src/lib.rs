//! Builds verified, reproducible system extensions that add container runtimes to immutable
//! Kubernetes nodes.
//!
//! The stable interface is the command line, its JSON and the files that it reads and writes.
#![warn(clippy::unwrap_used)]

mod build;
mod cli;
mod deliver;
mod extension;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod image;
mod node;
mod recipe;
mod remote;
mod support;
mod target;
mod wiring;

pub use cli::run;
