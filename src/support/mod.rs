//! Errors, digests, names and the other small types that every area uses.
//!
//! Nothing here imports from another area.

pub mod allocator;
pub mod arch;
pub mod digest;
pub mod disk;
pub mod error;
#[cfg(test)]
pub mod generated;
pub mod interrupt;
pub mod names;
pub mod parallel;
pub mod progress;
pub mod secrets;
#[cfg(test)]
pub mod seeded;
pub mod text;
