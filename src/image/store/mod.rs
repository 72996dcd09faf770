//! The content-addressed cache: verified downloads, prepared sources made from them, and small memos.
//!
//! Entries appear by rename and are checked on every read, so processes may share a cache, and a
//! damaged entry counts as a missing one.
//!
//! It offers the [`Store`], and the [`PreparedSource`] that one pass over a source leaves in it.

mod cache;
mod handles;
mod layout;
mod prepared;
mod upkeep;

pub use cache::{Blob, Limits, Store};
pub use layout::is_part_of_cache;
pub use prepared::{PreparedEntry, PreparedKey, PreparedKind, PreparedSource, Shape};
pub use upkeep::{Overview, Retention};
