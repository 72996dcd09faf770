//! Looking at what a build made.
//!
//! A [`SubjectLocation`] is verified, or opened as a [`Subject`], which [`inspect`] describes and
//! [`diff`] compares with another.

mod diff;
mod files;
mod inspect;
mod location;
mod scratch;
mod subject;
mod verify;

pub use diff::{Change, ChangeKind, Diff, diff};
pub use files::{FileKind, ListedFile};
pub use inspect::{Identity, Inspection, RawFileFacts, inspect};
pub use location::{Download, SubjectLocation};
pub use scratch::Scratch;
pub use subject::Subject;
pub use verify::{Depth, Fetched, Trust, Verified, check_directory, require_signed};
