//! Files that are not compressed.

use std::io;

use super::super::BLOCK;
use super::super::inode::INLINE;
use super::placement::{Placement, address};
use crate::image::format::bytes::{Fields, Region};
use crate::image::format::reader::Pieces;

/// The most that is read at once.
const PIECE: u64 = 128 << 10;
const CHUNK_LOG: u32 = 0x1f;
/// A chunk's entry names a device before its block.
const WIDE_ENTRIES: u32 = 0x20;
const HOLE: u32 = u32::MAX;

/// A file whose blocks follow one another.
pub struct FlatFile {
    pub image: Region,
    pub content: Placement,
}

impl Pieces for FlatFile {
    fn size(&self) -> u64 {
        self.content.size
    }

    fn piece_at(&mut self, position: u64) -> io::Result<(u64, Vec<u8>)> {
        let Placement { size, place, .. } = self.content;
        let in_blocks = match self.content.layout {
            INLINE => (size - 1) / BLOCK as u64 * BLOCK as u64,
            _ => size,
        };
        let (at, length) = match position.checked_sub(in_blocks) {
            Some(offset) => (self.content.after_inode + offset, size - position),
            None => (address(place) + position, PIECE.min(in_blocks - position)),
        };
        Ok((position, self.image.read(at, length as usize)?))
    }
}

/// A file in chunks of one size. A table after its inode says where each chunk is.
pub struct ChunkedFile {
    pub image: Region,
    pub content: Placement,
}

impl Pieces for ChunkedFile {
    fn size(&self) -> u64 {
        self.content.size
    }

    fn piece_at(&mut self, position: u64) -> io::Result<(u64, Vec<u8>)> {
        let Placement { size, place, .. } = self.content;
        let chunk = (BLOCK as u64) << (place & CHUNK_LOG);
        let entry_size = if place & WIDE_ENTRIES == 0 { 4 } else { 8 };
        let table = self.content.after_inode.next_multiple_of(entry_size);
        let entry_end = table + (position / chunk + 1) * entry_size;
        let offset = position % chunk;
        let length = PIECE.min(chunk - offset).min(size - position) as usize;
        let bytes = match self.image.read(entry_end - 4, 4)?.as_slice().u32()? {
            HOLE => vec![0; length],
            block => self.image.read(address(block) + offset, length)?,
        };
        Ok((position, bytes))
    }
}
