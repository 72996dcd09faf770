//! Debian packages: a system's apt settings, the chain from a key to a package, the choice of
//! dependencies, and what dpkg would make of the packages. No maintainer script is ever run.

mod catalog;
mod client;
mod config;
pub mod dpkg;
mod files;
mod index;
mod installed;
mod lists;
mod package;
pub mod ports;
pub mod release;
mod repository;
mod resolver;
mod security;
mod set;
mod stanza;
mod suites;
mod system;
pub mod tie;

pub use crate::remote::sign::Keyring;
pub use client::{Fallback, Plan, Selected};
pub use installed::Installed;
pub use package::Relation;
pub use repository::{DateChecks, Repository};
pub use resolver::{CONFLICT_CHECK, Demand};
pub use suites::Client;
pub use system::System;
