//! Writes an image's parts in order, and then the superblock that points at them.

use std::io::{self, BufWriter, Seek, SeekFrom, Write};

use super::{
    BLOCK, COMPATIBLE_CHECKSUM, Compressor, FEATURE_ZERO_PADDING, MAGIC, Output, SUPERBLOCK_AT,
    checksum, data, inode, lz4, narrow,
};
use crate::image::format::bytes::Record;
use crate::image::format::{derived_uuid, seed};
use crate::image::tree::Tree;
use crate::support::progress::Task;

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
        .bytes(&derived_uuid(seed(tree), "erofs"))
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
