//! A regular file in an image.

use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;

use super::super::NO_INDEX;
use super::blocks::{Block, Blocks, Fields, damaged};

/// 1 TiB in our own blocks. It bounds the memory that a false size can claim.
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

/// Reads from any position, holding one block at a time.
pub struct FileReader {
    image: Arc<Blocks>,
    layout: Layout,
    position: u64,
    loaded: Option<(u64, Vec<u8>)>,
}

impl FileReader {
    pub fn new(image: Arc<Blocks>, layout: Layout) -> Self {
        Self {
            image,
            layout,
            position: 0,
            loaded: None,
        }
    }

    fn load(&self, index: u64) -> io::Result<Vec<u8>> {
        let block_size = self.image.block_size as u64;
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
        match bytes.len() == size {
            true => Ok(bytes),
            false => Err(damaged("a block has the wrong size")),
        }
    }
}

impl Read for FileReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position >= self.layout.size {
            return Ok(0);
        }
        let block_size = self.image.block_size as u64;
        let index = self.position / block_size;
        let block = match self.loaded.take() {
            Some((loaded, block)) if loaded == index => block,
            _ => self.load(index)?,
        };
        let count = (&block[(self.position % block_size) as usize..]).read(buffer)?;
        self.position += count as u64;
        self.loaded = Some((index, block));
        Ok(count)
    }
}

impl Seek for FileReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(delta) => self.layout.size.checked_add_signed(delta),
            SeekFrom::Current(delta) => self.position.checked_add_signed(delta),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
