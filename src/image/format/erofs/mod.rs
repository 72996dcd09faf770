//! EROFS, written from a tree and read back.
//!
//! An image is a block with the superblock, the files' blocks, the blocks of large directories and
//! links, and then the inodes. It uses nothing that Linux 5.4 lacks.

mod data;
mod directory;
mod inode;
mod lz4;
mod read;
mod writer;
mod xattr;

use std::io::{self, Write};

pub use read::Reader;
pub use writer::write;

pub const MAGIC: &[u8; 4] = &[0xe2, 0xe1, 0xf5, 0xe0];
pub const SUPERBLOCK_AT: usize = 1024;
/// No kernel mounts blocks that are larger than its pages.
const BLOCK: usize = 4096;
/// Inodes are named by their offset in these units.
const SLOT: u64 = 32;

const COMPATIBLE_CHECKSUM: u32 = 1;
/// Compressed bytes end where their block does, with zeros before them.
const FEATURE_ZERO_PADDING: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compressor {
    Lz4,
    None,
}

/// CRC32C without its last inversion, of all from the superblock to the end of its block.
fn checksum(bytes: &[u8]) -> u32 {
    static CRC32C: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_ISCSI);
    !CRC32C.checksum(bytes)
}

/// The image so far.
struct Output<W> {
    inner: W,
    position: u64,
}

impl<W: Write> Output<W> {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.position += bytes.len() as u64;
        self.inner.write_all(bytes)
    }

    fn pad_to(&mut self, position: u64) -> io::Result<()> {
        self.append(&vec![0; position.saturating_sub(self.position) as usize])
    }

    /// Ends the block that has been begun, and returns the number of the next.
    fn block(&mut self) -> io::Result<u32> {
        self.pad_to(self.position.next_multiple_of(BLOCK as u64))?;
        narrow(self.position / BLOCK as u64)
    }
}

/// Fits a count or a size into its field.
fn narrow<T: TryFrom<N>, N>(value: N) -> io::Result<T> {
    T::try_from(value).map_err(|_| io::Error::other("the tree is too large for EROFS"))
}
