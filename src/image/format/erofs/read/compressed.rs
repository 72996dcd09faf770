//! Compressed files. Their index has an entry for each cluster, which is 4096 bytes of the file.

use std::io;

use super::super::BLOCK;
use super::super::data::{INDEX_ENTRY_SIZE, INDEX_HEADER_SIZE, NO_HEAD, PLAIN_HEAD};
use super::super::inode::COMPRESSED;
use super::placement::{Placement, address};
use crate::image::format::bytes::{Fields, Region, damaged};
use crate::image::format::reader::Pieces;

const CLUSTER: u64 = BLOCK as u64;
/// The kernel's own limits, on an extent's bytes in the file and in the image.
const MAX_EXTENT: u64 = 12 << 20;
const MAX_STORED: u64 = 1 << 20;

const HAS_DENSE_PACKS: u16 = 0x1;
const HAS_LONG_EXTENTS: u16 = 0x2;
const HAS_INLINE_EXTENT: u16 = 0x8;
/// Set in the entry after a head, if the rest of its value is the extent's count of blocks.
const BLOCK_COUNT: u16 = 1 << 11;
const PACKED_HEADER_SIZE: u64 = 8;

pub struct CompressedFile {
    image: Region,
    content: Placement,
    header_at: u64,
    flags: u16,
    inline_size: u16,
    /// The block of the index that was read last, and where it is.
    window: (u64, Vec<u8>),
}

#[derive(Clone, Copy)]
struct Entry {
    kind: u16,
    /// For a head, where in the cluster its extent starts.
    value: u16,
    /// For a head, its extent's first block.
    block: u32,
    /// Where the entry, or the pack that holds it, ends.
    end: u64,
}

impl Entry {
    fn block_count(self) -> Option<u16> {
        (self.kind == NO_HEAD && self.value & BLOCK_COUNT != 0).then_some(self.value & !BLOCK_COUNT)
    }
}

fn invalid() -> io::Error {
    damaged("a file's index is not valid")
}

impl CompressedFile {
    pub fn open(image: Region, content: Placement) -> io::Result<Self> {
        let header_at = content.after_inode.next_multiple_of(8);
        let header = image.read(header_at, PACKED_HEADER_SIZE as usize)?;
        let mut fields = &header[..];
        let [_reserved, inline_size, flags] = [fields.u16()?, fields.u16()?, fields.u16()?];
        let other_compressor_or_cluster_size = fields.u16()?;
        if other_compressor_or_cluster_size != 0 {
            return Err(invalid());
        }
        Ok(Self {
            image,
            content,
            header_at,
            flags,
            inline_size,
            window: (0, Vec::new()),
        })
    }

    fn clusters(&self) -> u64 {
        self.content.size.div_ceil(CLUSTER)
    }

    /// Entries and packs are aligned to their size, so none crosses into another block.
    fn index_bytes(&mut self, at: u64, size: u64) -> io::Result<&[u8]> {
        let offset = at % BLOCK as u64;
        if self.window.1.is_empty() || self.window.0 != at - offset {
            self.window = (at - offset, self.image.read(at - offset, BLOCK)?);
        }
        let range = offset as usize..(offset + size) as usize;
        self.window.1.get(range).ok_or_else(invalid)
    }

    fn entry(&mut self, cluster: u64) -> io::Result<Entry> {
        if self.content.layout != COMPRESSED {
            return self.packed_entry(cluster);
        }
        let at = self.header_at + INDEX_HEADER_SIZE + cluster * INDEX_ENTRY_SIZE;
        let mut fields = self.index_bytes(at, INDEX_ENTRY_SIZE)?;
        let (kind, offset, block) = (fields.u16()? & 3, fields.u16()?, fields.u32()?);
        Ok(Entry {
            kind,
            value: if kind == NO_HEAD {
                block as u16
            } else {
                offset
            },
            block,
            end: at + INDEX_ENTRY_SIZE,
        })
    }

    /// A pack is 2 entries in 8 bytes, or if dense 16 in 32, and ends in the block that they count from.
    /// Dense packs lie between a start that aligns them and a rest that fills none.
    fn packed_entry(&mut self, cluster: u64) -> io::Result<Entry> {
        let first_at = self.header_at + PACKED_HEADER_SIZE;
        let leading = (first_at.next_multiple_of(32) - first_at) / 4;
        let dense = match self.flags & HAS_DENSE_PACKS {
            0 => 0,
            _ => self.clusters().saturating_sub(leading) / 16 * 16,
        };
        let dense_before = cluster.saturating_sub(leading).min(dense);
        let at = first_at + cluster * 4 - dense_before * 2;
        let (size, count, bits) = if (leading..leading + dense).contains(&cluster) {
            (32, 16, 14)
        } else {
            (8, 2, 16)
        };
        let (pack_at, index) = (at - at % size, at % size / (size / count));
        let has_long_extents = self.flags & HAS_LONG_EXTENTS != 0;
        let pack = self.index_bytes(pack_at, size)?;
        let word = |at: u64| pack.get(at as usize..).unwrap_or_default().u32();
        let unpack = |index: u64| {
            word(index * bits / 8).map(|word| Entry {
                kind: (word >> (index * bits % 8 + 12) & 3) as u16,
                value: (word >> (index * bits % 8) & 0xfff) as u16,
                block: 0,
                end: pack_at + size,
            })
        };
        let mut block = word(size - 4)?.wrapping_add(u32::from(!has_long_extents));
        for earlier in 0..index {
            let (entry, next) = (unpack(earlier)?, unpack(earlier + 1)?);
            let blocks = match (entry.block_count(), next.block_count()) {
                (Some(count), _) if has_long_extents => count,
                (_, Some(_)) if has_long_extents => 0,
                _ => u16::from(entry.kind != NO_HEAD),
            };
            block = block.wrapping_add(blocks.into());
        }
        unpack(index).map(|entry| Entry { block, ..entry })
    }

    /// The first of these clusters in which an extent starts at a position that `accept` takes.
    fn find_head(
        &mut self,
        clusters: impl Iterator<Item = u64>,
        accept: impl Fn(u64) -> bool,
    ) -> io::Result<Option<(u64, Entry)>> {
        for cluster in clusters.take((MAX_EXTENT / CLUSTER + 2) as usize) {
            let entry = self.entry(cluster)?;
            let start = cluster * CLUSTER + u64::from(entry.value) % CLUSTER;
            if entry.kind != NO_HEAD && accept(start) {
                return Ok(Some((start, entry)));
            }
        }
        Ok(None)
    }

    fn stored_bytes(&mut self, head: Entry, cluster: u64, is_last: bool) -> io::Result<Vec<u8>> {
        if is_last && self.flags & HAS_INLINE_EXTENT != 0 {
            let at = self.entry(self.clusters() - 1)?.end;
            return self.image.read(at, self.inline_size.into());
        }
        let mut blocks = 1;
        if self.flags & HAS_LONG_EXTENTS != 0 && cluster + 1 < self.clusters() {
            blocks = self.entry(cluster + 1)?.block_count().unwrap_or(1);
        }
        match address(blocks.into()) {
            size @ ..=MAX_STORED => self.image.read(address(head.block), size as usize),
            _ => Err(invalid()),
        }
    }
}

impl Pieces for CompressedFile {
    fn size(&self) -> u64 {
        self.content.size
    }

    fn piece_at(&mut self, position: u64) -> io::Result<(u64, Vec<u8>)> {
        let (size, cluster) = (self.content.size, position / CLUSTER);
        let head = self.find_head((0..=cluster).rev(), |start| start <= position)?;
        let (start, head) = head.ok_or_else(invalid)?;
        let next = self.find_head(cluster..self.clusters(), |start| start > position)?;
        let end = next.map_or(size, |(next, _)| next.min(size));
        if end - start > MAX_EXTENT {
            return Err(invalid());
        }
        let length = (end - start) as usize;
        let stored = self.stored_bytes(head, start / CLUSTER, end == size)?;
        let plain = match head.kind {
            PLAIN_HEAD => stored.get(..length).map(<[u8]>::to_vec),
            _ => {
                let padding = stored.iter().take_while(|byte| **byte == 0).count();
                lz4_flex::block::decompress(&stored[padding..], length).ok()
            }
        };
        let plain = plain.filter(|plain| plain.len() == length);
        Ok((
            start,
            plain.ok_or_else(|| damaged("a block does not decompress"))?,
        ))
    }
}
