//! Adds a build's output to a flat directory that nodes fetch from, with the files that tell them to.

mod daemonset;
mod directory;
mod followers;
mod plan;
mod run;
mod signature;
mod staging;
mod sums;
mod version_order;
mod warnings;

pub use run::{Options, Published, publish};
