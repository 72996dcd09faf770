//! Little-endian records, and the part of a file that holds a file system or a hash tree.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use crate::support::error::{Error, error};

pub fn cut_short() -> Error {
    error!("the image is cut short").hint("copy or download it again")
}

pub fn damaged(what: &str) -> io::Error {
    io::Error::other(format!("the image is damaged: {what}"))
}

/// Reads little-endian fields.
pub trait Fields: Read {
    fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.read_exact(&mut bytes).map(|()| bytes)
    }

    fn u16(&mut self) -> io::Result<u16> {
        self.array().map(u16::from_le_bytes)
    }

    fn u32(&mut self) -> io::Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> io::Result<u64> {
        self.array().map(u64::from_le_bytes)
    }

    fn text(&mut self, length: usize, limit: usize) -> io::Result<Vec<u8>> {
        if length > limit {
            return Err(damaged("a name is too long"));
        }
        let mut bytes = vec![0; length];
        self.read_exact(&mut bytes).map(|()| bytes)
    }
}

impl<R: Read> Fields for R {}

/// Little-endian fields, one after the other.
#[derive(Default)]
pub struct Record(Vec<u8>);

impl Record {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn bytes(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }

    pub fn u16(self, value: u16) -> Self {
        self.bytes(&value.to_le_bytes())
    }

    pub fn u32(self, value: u32) -> Self {
        self.bytes(&value.to_le_bytes())
    }

    pub fn u64(self, value: u64) -> Self {
        self.bytes(&value.to_le_bytes())
    }
}

impl std::ops::Deref for Record {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

/// A range of a file, read by offsets of its own and never beyond its end.
#[derive(Clone)]
pub struct Region {
    file: Arc<File>,
    start: u64,
    size: u64,
}

impl Region {
    pub fn whole(file: File) -> io::Result<Self> {
        Ok(Self {
            size: file.metadata()?.len(),
            file: Arc::new(file),
            start: 0,
        })
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn part(&self, start: u64, size: u64) -> io::Result<Self> {
        Ok(Self {
            file: self.file.clone(),
            start: self.place(start, size)?,
            size,
        })
    }

    pub fn read(&self, start: u64, length: usize) -> io::Result<Vec<u8>> {
        let place = self.place(start, length as u64)?;
        let mut bytes = vec![0; length];
        self.file.read_exact_at(&mut bytes, place).map(|()| bytes)
    }

    pub fn write(&self, start: u64, bytes: &[u8]) -> io::Result<()> {
        let place = self.place(start, bytes.len() as u64)?;
        self.file.write_all_at(bytes, place)
    }

    /// Whether `magic` stands at `offset`.
    pub fn has(&self, offset: u64, magic: &[u8]) -> io::Result<bool> {
        let fits = self.place(offset, magic.len() as u64).is_ok();
        Ok(fits && self.read(offset, magic.len())? == magic)
    }

    fn place(&self, start: u64, size: u64) -> io::Result<u64> {
        if start.saturating_add(size) <= self.size {
            Ok(self.start + start)
        } else {
            Err(damaged("an address lies beyond its end"))
        }
    }
}
