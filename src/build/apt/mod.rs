//! apt repositories: a system's settings, the chain from key to package, and dependencies.
//!
//! Nothing here opens a package, so no maintainer script can run.

mod catalog;
mod client;
mod config;
mod index;
mod installed;
mod keyring;
mod lists;
mod package;
pub mod release;
mod repository;
mod resolver;
mod stanza;
mod system;

pub use client::{Client, Fallback, Plan, Selected};
pub use installed::Installed;
pub use keyring::Keyring;
pub use package::Relation;
pub use repository::{DateChecks, Repository};
pub use system::System;
