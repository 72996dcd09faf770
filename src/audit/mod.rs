//! Looking at what a build made.

mod files;
mod inspect;
mod subject;

pub use files::{FileKind, ListedFile};
pub use inspect::{Identity, Inspection, inspect};
pub use subject::Subject;
