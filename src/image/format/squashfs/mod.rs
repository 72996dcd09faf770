//! Squashfs 4.0, written from a tree and read back.
//!
//! An image is a superblock, the files' blocks, and then the tables of inodes, directories,
//! fragments, inodes by number, owners and extended attributes. The kernel insists on that order.

mod compressor;
mod data;
mod directory;
mod fragments;
mod inode;
mod read;
mod table;
mod writer;
mod xattr;

use std::io;

pub use compressor::Compressor;
pub use read::Reader;
pub use writer::write;

pub const MAGIC: &[u8; 4] = b"hsqs";
const SUPERBLOCK_SIZE: usize = 96;
/// The index of no fragment and of no extended attributes.
const NO_INDEX: u32 = u32::MAX;

const FLAGS_UNCOMPRESSED: u16 = 0x090b;
/// Set in the length before a table's block that is not compressed.
const PLAIN_TABLE_BLOCK: u16 = 1 << 15;

/// Fits a count or a size into its field.
fn narrow<T: TryFrom<usize>>(value: usize) -> io::Result<T> {
    T::try_from(value).map_err(|_| io::Error::other("the tree is too large for squashfs"))
}
