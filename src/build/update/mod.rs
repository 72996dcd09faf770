//! Finds what is newer than the recipes and their locks, and moves them to it.
//!
//! [`run()`] asks `upstream` for the versions of each source, chooses the `moves` of the versions that the
//! recipes state, renews their `digests`, and then resolves packages and images again, within their `tracks`.

mod changes;
mod digests;
mod moves;
mod pool;
mod report;
mod run;
mod tracks;
mod upstream;
mod version;

pub use changes::{VersionChange, changes, pins_of};
pub use pool::Scope;
pub use report::Report;
pub use run::{Mode, Outcome, run};
