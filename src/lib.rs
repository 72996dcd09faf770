//! Builds verified, reproducible system extensions that add container runtimes to immutable
//! Kubernetes nodes.
//!
//! The stable interface is the command line, its JSON and the files that it reads and writes.
#![warn(clippy::unwrap_used)]

mod apt;
mod arch;
mod archive;
mod audit;
mod base;
mod bundle;
mod check;
mod cli;
mod digest;
mod disk;
mod error;
mod format;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
#[cfg(test)]
mod generated;
mod interrupt;
mod lock;
mod manifest;
mod names;
mod net;
mod node;
mod os_release;
mod output;
mod parallel;
mod pipeline;
mod progress;
mod provision;
mod publish;
mod recipe;
mod registry;
mod rollout;
mod secrets;
#[cfg(test)]
mod seeded;
mod sign;
mod source;
mod store;
mod text;
mod transport;
mod tree;
mod wiring;

pub use cli::run;
