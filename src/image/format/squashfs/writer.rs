//! Writes an image's parts in order, and then the superblock that points at them.

use std::io::{self, BufWriter, Seek, SeekFrom, Write};

use super::table::Output;
use super::{Compressor, FLAGS_UNCOMPRESSED, MAGIC, SUPERBLOCK_SIZE, data, inode, narrow};
use crate::image::format::bytes::Record;
use crate::image::store::Store;
use crate::image::tree::{BLOCK_SIZE, Tree};
use crate::support::progress::Task;

/// A loop device and dm-verity both read whole blocks of this size.
const ALIGNMENT: u64 = 4096;
const NO_TABLE: u64 = u64::MAX;

const FLAG_DEDUPLICATED: u16 = 0x0040;
const FLAG_EXPORTABLE: u16 = 0x0080;
const FLAG_NO_XATTRS: u16 = 0x0200;
const FLAG_COMPRESSOR_OPTIONS: u16 = 0x0400;

/// Writes `tree` from where `out` stands, with `time` as every time.
/// `store` spares compressing what an earlier build has, and changes no byte. `task` advances by the size of each file.
pub fn write(
    tree: &Tree,
    compressor: Compressor,
    time: u32,
    store: Option<&Store>,
    mut out: impl Write + Seek,
    task: &dyn Task,
) -> io::Result<()> {
    let start = out.stream_position()?;
    let mut out = Output::new(BufWriter::with_capacity(64 << 10, out));
    out.append(&[0; SUPERBLOCK_SIZE])?;
    out.append(&compressor.options())?;
    let data = data::write(tree, compressor, store, &mut out, task)?;
    let tables = inode::tables(tree, &data, compressor, time)?;

    let inodes_at = out.append(&tables.inodes.finish()?)?;
    let directories_at = out.append(&tables.directories.finish()?)?;
    let fragments = data.fragments.iter().map(data::WrittenBlock::record);
    let fragments_at = out.append_indexed(compressor, &Record::new(), fragments)?;
    let by_number = tables.by_number.iter();
    let by_number = by_number.map(|position| Record::new().u64(position.reference()));
    let by_number_at = out.append_indexed(compressor, &Record::new(), by_number)?;
    let root_user = Record::new().u32(0);
    let owners_at = out.append_indexed(compressor, &Record::new(), [root_user])?;
    let xattrs_at = tables.xattrs.write(compressor, &mut out)?;
    let size = out.position();
    out.append(&vec![0; (size.next_multiple_of(ALIGNMENT) - size) as usize])?;

    let mut flags = FLAG_DEDUPLICATED | FLAG_EXPORTABLE;
    if compressor == Compressor::None {
        flags |= FLAGS_UNCOMPRESSED;
    }
    if !compressor.options().is_empty() {
        flags |= FLAG_COMPRESSOR_OPTIONS;
    }
    if xattrs_at.is_none() {
        flags |= FLAG_NO_XATTRS;
    }
    let (owner_count, major_version, minor_version) = (1, 4, 0);
    let superblock = Record::new()
        .bytes(MAGIC)
        .u32(narrow(tables.by_number.len())?)
        .u32(time)
        .u32(BLOCK_SIZE as u32)
        .u32(narrow(data.fragments.len())?)
        .u16(compressor.id())
        .u16(BLOCK_SIZE.ilog2() as u16)
        .u16(flags)
        .u16(owner_count)
        .u16(major_version)
        .u16(minor_version)
        .u64(tables.root.reference())
        .u64(size)
        .u64(owners_at)
        .u64(xattrs_at.unwrap_or(NO_TABLE))
        .u64(inodes_at)
        .u64(directories_at)
        .u64(fragments_at)
        .u64(by_number_at);
    let mut out = out.into_inner();
    out.seek(SeekFrom::Start(start))?;
    out.write_all(&superblock)?;
    out.flush()
}
