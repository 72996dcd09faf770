//! An image's superblock and its compressed blocks. Every length is checked before it is used.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::{Arc, Mutex, PoisonError};

use super::super::data::PLAIN_BLOCK;
use super::super::table::TABLE_BLOCK;
use super::super::{FLAGS_UNCOMPRESSED, PLAIN_TABLE_BLOCK, SUPERBLOCK_SIZE};
use crate::image::format::bytes::{Fields, Region, cut_short, damaged};
use crate::support::error::{Result, error};

/// This many blocks cover the tables and fragments that a walk moves between.
const CACHED_BLOCKS: usize = 24;
const XZ_MEMORY_LIMIT: u64 = 32 << 20;
const FRAGMENT_RECORD_SIZE: u64 = 16;

/// Where a block is, and its length with the [`PLAIN_BLOCK`] bit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Block {
    pub start: u64,
    pub length: u32,
}

impl Block {
    pub fn stored_size(self) -> u32 {
        self.length & !PLAIN_BLOCK
    }

    pub fn end(self) -> u64 {
        self.start.saturating_add(self.stored_size().into())
    }
}

/// Decompresses to at most the given size.
type Decompress = fn(&[u8], usize) -> io::Result<Vec<u8>>;

pub struct Blocks {
    image: Region,
    decompress: Decompress,
    /// The most recently used block comes first.
    cache: Mutex<VecDeque<(Block, Arc<Vec<u8>>)>>,
    fragments_at: u64,
    fragment_count: u32,
    pub compression: &'static str,
    pub block_size: usize,
    pub root: u64,
    pub inodes_at: u64,
    pub directories_at: u64,
}

impl Blocks {
    pub fn open(image: &Region) -> Result<Self> {
        let superblock = image.read(0, SUPERBLOCK_SIZE).map_err(|_| cut_short())?;
        let mut fields = &superblock[..];
        let [_magic, _inode_count, _time] = [fields.u32()?, fields.u32()?, fields.u32()?];
        let [block_size, fragment_count] = [fields.u32()?, fields.u32()?];
        let [compressor, block_log, flags] = [fields.u16()?, fields.u16()?, fields.u16()?];
        let [_owner_count, major, minor] = [fields.u16()?, fields.u16()?, fields.u16()?];
        let [root, size] = [fields.u64()?, fields.u64()?];
        let [_owners_at, _xattrs_at] = [fields.u64()?, fields.u64()?];
        let [inodes_at, directories_at, fragments_at] =
            [fields.u64()?, fields.u64()?, fields.u64()?];
        if (major, minor) != (4, 0) {
            return Err(error!(
                "it is squashfs {major}.{minor}, and Linux reads only 4.0"
            ));
        }
        if !(12..=20).contains(&block_log) || block_size != 1 << block_log {
            return Err(damaged("its block size is not valid").into());
        }
        let image = image.part(0, size).map_err(|_| cut_short())?;
        let (compression, decompress) = decompressor(compressor)?;
        let is_plain = flags & FLAGS_UNCOMPRESSED == FLAGS_UNCOMPRESSED;
        Ok(Self {
            image,
            decompress,
            cache: Mutex::default(),
            fragments_at,
            fragment_count,
            compression: if is_plain { "none" } else { compression },
            block_size: block_size as usize,
            root,
            inodes_at,
            directories_at,
        })
    }

    /// A block that unpacks to at most `limit` bytes.
    pub fn unpack(&self, block: Block, limit: usize) -> io::Result<Vec<u8>> {
        let length = block.stored_size() as usize;
        if length > limit {
            return Err(damaged("a block is too long"));
        }
        let stored = self.image.read(block.start, length)?;
        if block.length & PLAIN_BLOCK != 0 {
            return Ok(stored);
        }
        match (self.decompress)(&stored, limit) {
            Ok(plain) if plain.len() <= limit => Ok(plain),
            _ => Err(damaged("a block does not decompress")),
        }
    }

    fn cached(&self, block: Block, limit: usize) -> io::Result<Arc<Vec<u8>>> {
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        let place = cache.iter().position(|(cached, _)| *cached == block);
        let plain = match place.and_then(|place| cache.remove(place)) {
            Some((_, plain)) => plain,
            None => Arc::new(self.unpack(block, limit)?),
        };
        cache.push_front((block, plain.clone()));
        cache.truncate(CACHED_BLOCKS);
        Ok(plain)
    }

    /// Reads on from `offset` in the table's block that starts at `start`.
    pub fn table(&self, start: u64, offset: u16) -> TableReader<'_> {
        TableReader {
            blocks: self,
            next: start,
            block: Arc::default(),
            offset: offset.into(),
        }
    }

    pub fn fragment(&self, index: u32) -> io::Result<Arc<Vec<u8>>> {
        if index >= self.fragment_count {
            return Err(damaged("a file's fragment is missing"));
        }
        let place = u64::from(index) * FRAGMENT_RECORD_SIZE;
        let (number, offset) = (place / TABLE_BLOCK as u64, place % TABLE_BLOCK as u64);
        let address = self
            .image
            .read(self.fragments_at.saturating_add(8 * number), 8)?;
        let mut record = self.table(address.as_slice().u64()?, offset as u16);
        let (start, length) = (record.u64()?, record.u32()?);
        self.cached(Block { start, length }, self.block_size)
    }
}

fn decompressor(id: u16) -> Result<(&'static str, Decompress)> {
    fn read_at_most(decoder: impl Read, limit: usize) -> io::Result<Vec<u8>> {
        let mut plain = Vec::with_capacity(limit);
        decoder.take(limit as u64 + 1).read_to_end(&mut plain)?;
        Ok(plain)
    }
    Ok(match id {
        1 => ("gzip", |stored, limit| {
            read_at_most(flate2::bufread::ZlibDecoder::new(stored), limit)
        }),
        4 => ("xz", |stored, limit| {
            let stream = liblzma::stream::Stream::new_stream_decoder(XZ_MEMORY_LIMIT, 0)?;
            read_at_most(
                liblzma::bufread::XzDecoder::new_stream(stored, stream),
                limit,
            )
        }),
        5 => ("lz4", |stored, limit| {
            lz4_flex::block::decompress(stored, limit).map_err(io::Error::other)
        }),
        6 => ("zstd", zstd::bulk::decompress),
        2 | 3 => {
            return Err(
                error!("it is compressed with lzma or lzo, which nodegraft does not read")
                    .hint("list it with `unsquashfs -ll`"),
            );
        }
        _ => return Err(damaged("it names no known compressor").into()),
    })
}

/// Reads a table, which has no end of its own: the caller knows how much to read.
pub struct TableReader<'a> {
    blocks: &'a Blocks,
    next: u64,
    block: Arc<Vec<u8>>,
    offset: usize,
}

impl Read for TableReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.offset >= self.block.len() {
            self.offset -= self.block.len();
            let header = self.blocks.image.read(self.next, 2)?.as_slice().u16()?;
            let plain = if header & PLAIN_TABLE_BLOCK == 0 {
                0
            } else {
                PLAIN_BLOCK
            };
            let block = Block {
                start: self.next + 2,
                length: u32::from(header & !PLAIN_TABLE_BLOCK) | plain,
            };
            self.block = self.blocks.cached(block, TABLE_BLOCK)?;
            self.next = block.end();
        }
        let rest = self
            .block
            .get(self.offset..)
            .filter(|rest| !rest.is_empty());
        let count = rest
            .ok_or_else(|| damaged("a table ends early"))?
            .read(buffer)?;
        self.offset += count;
        Ok(count)
    }
}
