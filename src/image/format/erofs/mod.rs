//! EROFS, written from a tree and read back.
//!
//! An image is a block with the superblock, the files' blocks, the blocks of large directories and
//! links, and then the inodes. It uses nothing that Linux 5.4 lacks.

mod data;
mod directory;
mod inode;
mod lz4;
mod read;
mod xattr;

use std::io::{self, BufWriter, Seek, SeekFrom, Write};

pub use read::Reader;

use super::bytes::Record;
use crate::image::tree::Tree;
use crate::support::progress::Task;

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

/// Writes `tree` from where `out` stands, with `time` as every time.
/// `task` advances by the size of each file.
pub fn write(
    tree: &Tree,
    compressor: Compressor,
    time: u32,
    mut out: impl Write + Seek,
    task: &dyn Task,
) -> io::Result<()> {
    let start = out.stream_position()?;
    let mut out = Output {
        inner: BufWriter::with_capacity(64 << 10, out),
        position: 0,
    };
    out.append(&[0; BLOCK])?;
    let mut inodes = inode::Inodes::of(tree)?;
    let stored = data::write(&inodes.files_in_blocks(), compressor, &mut out, task)?;
    task.advance(inodes.bytes_not_in_blocks());
    let root = inodes.place(&stored);
    inodes.write_blocks(&mut out)?;
    let inodes_at = out.block()?;
    inodes.write(&stored, time, &mut out)?;

    let (features, lz4_distance) = match compressor {
        Compressor::Lz4 => (FEATURE_ZERO_PADDING, lz4::MAX_DISTANCE),
        Compressor::None => (0, 0),
    };
    let (unknown_checksum, extra_slots, nanoseconds, shared_xattrs_at) = (0, 0, 0, 0);
    let superblock = Record::new()
        .bytes(MAGIC)
        .u32(unknown_checksum)
        .u32(COMPATIBLE_CHECKSUM)
        .bytes(&[BLOCK.ilog2() as u8, extra_slots])
        .u16(narrow(root)?)
        .u64(inodes.count())
        .u64(time.into())
        .u32(nanoseconds)
        .u32(out.block()?)
        .u32(inodes_at)
        .u32(shared_xattrs_at)
        .bytes(&super::derived_uuid(super::seed(tree), "erofs"))
        .bytes(&[0; 16])
        .u32(features)
        .u16(lz4_distance);
    let mut superblock = superblock.to_vec();
    superblock.resize(BLOCK - SUPERBLOCK_AT, 0);
    let checksum = checksum(&superblock);
    superblock[4..8].copy_from_slice(&checksum.to_le_bytes());
    let mut out = out.inner;
    out.seek(SeekFrom::Start(start + SUPERBLOCK_AT as u64))?;
    out.write_all(&superblock)?;
    out.flush()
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
