//! A recipe's sources: resolving them, reading them, and placing their files in the tree.
//!
//! Each kind of remote source implements [`Remote`], which pins it and fetches what is pinned.
//! [`assemble`] then reads all sources side by side, and applies each one's `files`, `exclude` and
//! `modes` in the recipe's order.

mod advice;
mod apt;
mod assembly;
mod bulk;
mod etc;
mod filter;
mod github;
mod gvisor;
mod host;
mod image;
mod path;
mod payload;
mod pinned;
mod place;
mod read;
mod reading;
mod remote;
mod replace;
mod rules;
mod select;
pub mod sums;
mod url;

pub use assembly::{Assembly, assemble, entries};
pub use gvisor::releases as gvisor_releases;
pub use pinned::{Pinned, fetch, remote_of};
pub use remote::{Remote, SourceContext};
