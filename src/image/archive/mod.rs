//! Reads archives, packages and local directories into prepared sources.
//!
//! [`read_local`] and [`read_verified`] recognise a file by its content, and [`read_directory`] reads a
//! directory. Nothing is unpacked onto this machine's file system, so no member can escape.

mod compression;
mod deb;
mod directory;
mod pax;
mod read;
mod rpm;
mod sparse;
mod tar;
mod zip;

pub use compression::{Codec, decompress};
pub use deb::CONTROL_DIRECTORY;
pub use directory::{Choice, has_capabilities, plain_mode, read_directory};
pub use read::{Reading, Tracked, read_local, read_verified, unread_format};
pub use tar::walk as walk_tar;
