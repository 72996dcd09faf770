//! The tables of compressed blocks that hold records, and the image that they are added to.

use std::io::{self, Write};

use super::{Compressor, PLAIN_TABLE_BLOCK, narrow};
use crate::image::format::bytes::Record;

/// A table is compressed in blocks of this size. A record may cross from one into the next.
pub const TABLE_BLOCK: usize = 8192;

/// A place in a table.
#[derive(Clone, Copy, Debug, Default)]
pub struct Position {
    /// Where the compressed block starts, from the table's start.
    pub block: u32,
    /// The offset within the decompressed block.
    pub offset: u16,
}

impl Position {
    pub fn reference(self) -> u64 {
        u64::from(self.block) << 16 | u64::from(self.offset)
    }
}

pub struct Table {
    compressor: Compressor,
    packed: Vec<u8>,
    block_starts: Vec<usize>,
    /// The block that is being filled. It is closed as soon as it is full.
    open_block: Vec<u8>,
}

impl Table {
    pub fn new(compressor: Compressor) -> Self {
        Self {
            compressor,
            packed: Vec::new(),
            block_starts: Vec::new(),
            open_block: Vec::new(),
        }
    }

    /// Where the next record will go.
    pub fn position(&self) -> io::Result<Position> {
        Ok(Position {
            block: narrow(self.packed.len())?,
            offset: narrow(self.open_block.len())?,
        })
    }

    /// Returns where the record went.
    pub fn append(&mut self, mut record: &[u8]) -> io::Result<Position> {
        let position = self.position()?;
        while let Some((head, rest)) = record.split_at_checked(TABLE_BLOCK - self.open_block.len())
        {
            self.open_block.extend_from_slice(head);
            self.close_block()?;
            record = rest;
        }
        self.open_block.extend_from_slice(record);
        Ok(position)
    }

    fn close_block(&mut self) -> io::Result<()> {
        if self.open_block.is_empty() {
            return Ok(());
        }
        let block = self.compressor.pack(std::mem::take(&mut self.open_block))?;
        let mut length: u16 = narrow(block.bytes.len())?;
        if !block.is_compressed {
            length |= PLAIN_TABLE_BLOCK;
        }
        self.block_starts.push(self.packed.len());
        self.packed.extend(length.to_le_bytes());
        self.packed.extend(block.bytes);
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<Vec<u8>> {
        self.close_block()?;
        Ok(self.packed)
    }
}

/// The image so far.
pub struct Output<W> {
    writer: W,
    position: u64,
}

impl<W: Write> Output<W> {
    pub fn new(writer: W) -> Self {
        Self {
            writer,
            position: 0,
        }
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// Returns where the bytes went.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<u64> {
        self.writer.write_all(bytes)?;
        let start = self.position;
        self.position += bytes.len() as u64;
        Ok(start)
    }

    /// Writes a table of `records`, then its index: `head` and the address of each block.
    /// Returns where the index went.
    pub fn append_indexed(
        &mut self,
        compressor: Compressor,
        head: &Record,
        records: impl IntoIterator<Item = Record>,
    ) -> io::Result<u64> {
        let mut table = Table::new(compressor);
        for record in records {
            table.append(&record)?;
        }
        table.close_block()?;
        let start = self.append(&table.packed)?;
        let addresses = table.block_starts.iter().map(|&block| start + block as u64);
        self.append(&addresses.fold(Record::new().bytes(head), Record::u64))
    }

    pub fn into_inner(self) -> W {
        self.writer
    }
}
