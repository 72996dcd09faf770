//! A regular file in an image.

use std::io::{self, Read};
use std::sync::Arc;

use super::super::NO_INDEX;
use super::blocks::{Block, Blocks};
use crate::image::format::bytes::{Fields, damaged};
use crate::image::format::reader::Pieces;

/// This is 1 TiB in blocks of our own size, and bounds the memory that a false size can claim.
const MAX_BLOCKS: u64 = 1 << 22;

pub struct Layout {
    size: u64,
    blocks: Vec<Block>,
    /// The fragment that holds what follows the blocks, and the offset in it.
    tail: (u32, u32),
}

impl Layout {
    /// Reads the blocks' lengths, with which a file's inode ends.
    pub fn read(
        inode: &mut impl Read,
        block_size: usize,
        mut start: u64,
        size: u64,
        tail: (u32, u32),
    ) -> io::Result<Self> {
        let count = match tail {
            (NO_INDEX, _) => size.div_ceil(block_size as u64),
            _ => size / block_size as u64,
        };
        if count > MAX_BLOCKS {
            return Err(damaged("a file is impossibly large"));
        }
        let mut blocks = Vec::new();
        for _ in 0..count {
            let length = inode.u32()?;
            let block = Block { start, length };
            start = block.end();
            blocks.push(block);
        }
        Ok(Self { size, blocks, tail })
    }
}

pub struct StoredFile {
    pub image: Arc<Blocks>,
    pub layout: Layout,
}

impl Pieces for StoredFile {
    fn size(&self) -> u64 {
        self.layout.size
    }

    fn piece_at(&mut self, position: u64) -> io::Result<(u64, Vec<u8>)> {
        let block_size = self.image.block_size as u64;
        let index = position / block_size;
        let size = (self.layout.size - index * block_size).min(block_size) as usize;
        let bytes = match self.layout.blocks.get(index as usize) {
            Some(block) if block.stored_size() == 0 => vec![0; size],
            Some(block) => self.image.unpack(*block, self.image.block_size)?,
            None => {
                let (fragment, offset) = self.layout.tail;
                let fragment = self.image.fragment(fragment)?;
                let share = fragment
                    .get(offset as usize..)
                    .and_then(|rest| rest.get(..size));
                share.unwrap_or_default().to_vec()
            }
        };
        if bytes.len() == size {
            Ok((index * block_size, bytes))
        } else {
            Err(damaged("a block has the wrong size"))
        }
    }
}
