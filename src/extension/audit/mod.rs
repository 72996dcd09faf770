//! Looking at what a build made.

mod diff;
mod files;
mod inspect;
mod subject;
mod target;
mod verify;

pub use diff::{Change, ChangeKind, Diff, diff};
pub use files::{FileKind, ListedFile};
pub use inspect::{Identity, Inspection, RawFileFacts, inspect};
pub use subject::Subject;
pub use target::{Download, Scratch, Target};
pub use verify::{Depth, Fetched, Trust, Verified, check_folder};
