//! Sources: resolving them, reading them into units, and placing their files in the tree.

mod apt;
mod gvisor;
mod remote;

pub use remote::{Remote, Setting};
