//! The lock: the version, address, size and digest of everything remote.

mod pin;

pub use pin::{Pin, PinnedFile};
