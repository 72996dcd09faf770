//! A regular file's bytes, which stay in the store until a writer asks for a block.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::secret::SecretKind;
use crate::support::digest::{Checksum, Sha256};

/// Contents are cut into blocks of this size, which is also the squashfs block size.
pub const BLOCK_SIZE: usize = 256 << 10;
const ZSTD_LEVEL: i32 = 4;

/// Compresses at most one block into a zstd frame, which both squashfs and OCI layers take as it is.
pub fn compress_frame(block: &[u8]) -> io::Result<Vec<u8>> {
    thread_local!(static CONTEXT: RefCell<zstd::zstd_safe::CCtx<'static>> = RefCell::default());
    let mut frame = Vec::with_capacity(zstd::zstd_safe::compress_bound(block.len()));
    CONTEXT
        .with_borrow_mut(|context| context.compress(&mut frame, block, ZSTD_LEVEL))
        .map_err(zstd_error)?;
    Ok(frame)
}

fn decompress_frame(frame: &[u8], size: usize) -> io::Result<Vec<u8>> {
    thread_local!(static CONTEXT: RefCell<zstd::zstd_safe::DCtx<'static>> = RefCell::default());
    let mut block = Vec::with_capacity(size);
    CONTEXT
        .with_borrow_mut(|context| context.decompress(&mut block, frame))
        .map_err(zstd_error)?;
    if block.len() != size {
        return Err(io::Error::other("a stored block has the wrong size"));
    }
    Ok(block)
}

fn zstd_error(code: usize) -> io::Error {
    io::Error::other(zstd::zstd_safe::get_error_name(code))
}

/// Whether a block holds nothing but zeros.
pub fn is_hole(block: &[u8]) -> bool {
    block
        .chunks(64)
        .all(|chunk| chunk.iter().fold(0, |bits, byte| bits | byte) == 0)
}

/// Where a file's bytes lie in a data file of the store.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub enum Extent {
    /// A file shorter than a block is kept as it is, because writers compress several together.
    Plain { offset: u64 },
    /// The offset and the length of each block's frame. A block of zeros has the length 0.
    Frames(Vec<(u64, u32)>),
}

impl Extent {
    /// The same extent, once its data file has been copied to the offset `start` of another.
    pub fn moved_to(mut self, start: u64) -> Self {
        match &mut self {
            Self::Plain { offset } => *offset += start,
            Self::Frames(frames) => frames.iter_mut().for_each(|(offset, _)| *offset += start),
        }
        self
    }
}

/// A file's content is cheap to clone. Clones are the same inode; equal bytes alone are not.
#[derive(Clone, Debug)]
pub struct Content(Arc<Inner>);

#[derive(Clone, Debug)]
struct Inner {
    checksum: Checksum,
    traits: Traits,
    body: Body,
}

/// What is learnt about a file while its source is read, so that no later build has to read it for that.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Traits {
    magic: [u8; 4],
    secret: Option<SecretKind>,
    had_capabilities: bool,
}

impl Traits {
    /// `start` is the whole file, or at least its first block.
    pub fn of(start: &[u8], had_capabilities: bool) -> Self {
        // Programs and large files are not searched: a key in one is nearly always test data.
        let is_searched = start.len() < BLOCK_SIZE && !start.starts_with(b"\x7fELF");
        Self {
            magic: std::array::from_fn(|index| start.get(index).copied().unwrap_or(0)),
            secret: is_searched.then(|| SecretKind::of(start)).flatten(),
            had_capabilities,
        }
    }
}

#[derive(Clone, Debug)]
enum Body {
    Memory(Vec<u8>),
    Stored(Arc<File>, Extent),
}

/// Whether these first bytes are those of an ELF program or a script.
pub fn is_program(start: &[u8]) -> bool {
    start.starts_with(b"\x7fELF") || start.starts_with(b"#!")
}

impl Content {
    /// Holds the bytes in memory, which suits the small files that nodegraft generates.
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Self {
        let bytes = bytes.into();
        Self(Arc::new(Inner {
            checksum: Checksum::of(&bytes),
            traits: Traits::of(&bytes, false),
            body: Body::Memory(bytes),
        }))
    }

    pub fn stored(checksum: Checksum, traits: Traits, data: Arc<File>, extent: Extent) -> Self {
        let body = Body::Stored(data, extent);
        Self(Arc::new(Inner {
            checksum,
            traits,
            body,
        }))
    }

    pub fn checksum(&self) -> Checksum {
        self.0.checksum
    }

    pub fn size(&self) -> u64 {
        self.0.checksum.size
    }

    pub fn sha256(&self) -> Sha256 {
        self.0.checksum.sha256
    }

    /// The first four bytes, known without reading.
    pub fn magic(&self) -> [u8; 4] {
        self.0.traits.magic
    }

    /// The kind of secret that the file holds, known without reading.
    pub fn secret(&self) -> Option<SecretKind> {
        self.0.traits.secret
    }

    pub fn mark_capabilities(&mut self) {
        Arc::make_mut(&mut self.0).traits.had_capabilities = true;
    }

    /// Whether the source gave the file Linux capabilities, which no image of ours carries.
    pub fn had_capabilities(&self) -> bool {
        self.0.traits.had_capabilities
    }

    /// Whether the kernel would take the file for an ELF program or a script.
    pub fn is_program(&self) -> bool {
        is_program(&self.magic())
    }

    /// A number that is equal for clones, or `None` if there are none. It differs from run to run,
    /// so it must never decide an order.
    pub(super) fn identity(&self) -> Option<usize> {
        (Arc::strong_count(&self.0) > 1).then(|| Arc::as_ptr(&self.0).addr())
    }

    pub fn block_count(&self) -> usize {
        self.size().div_ceil(BLOCK_SIZE as u64) as usize
    }

    /// [`BLOCK_SIZE`], or less for the last block.
    pub fn block_size(&self, index: usize) -> usize {
        let rest = self.size().saturating_sub(index as u64 * BLOCK_SIZE as u64);
        rest.min(BLOCK_SIZE as u64) as usize
    }

    /// One block's bytes.
    pub fn block(&self, index: usize) -> io::Result<Vec<u8>> {
        let size = self.block_size(index);
        match &self.0.body {
            Body::Memory(bytes) => Ok(bytes
                .chunks(BLOCK_SIZE)
                .nth(index)
                .unwrap_or_default()
                .to_vec()),
            Body::Stored(data, Extent::Plain { offset }) => read_at(data, *offset, size),
            Body::Stored(_, Extent::Frames(_)) => match self.frame(index)? {
                Some(frame) => decompress_frame(&frame, size),
                None => Ok(vec![0; size]),
            },
        }
    }

    /// One block as [`compress_frame`] gives it, or `None` for a block of zeros.
    /// For a stored file of at least one block this is a copy, not a compression.
    pub fn frame(&self, index: usize) -> io::Result<Option<Vec<u8>>> {
        if let Body::Stored(data, Extent::Frames(frames)) = &self.0.body {
            return match frames.get(index) {
                Some((_, 0)) => Ok(None),
                Some(&(offset, length)) => read_at(data, offset, length as usize).map(Some),
                None => Err(io::Error::other("a stored file lacks a block")),
            };
        }
        let block = self.block(index)?;
        if is_hole(&block) {
            return Ok(None);
        }
        compress_frame(&block).map(Some)
    }

    pub fn reader(&self) -> ContentReader {
        ContentReader {
            content: self.clone(),
            position: 0,
            loaded: None,
        }
    }
}

fn read_at(file: &File, offset: u64, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    file.read_exact_at(&mut bytes, offset)?;
    Ok(bytes)
}

/// Reads a [`Content`] from any position, holding one block at a time.
pub struct ContentReader {
    content: Content,
    position: u64,
    loaded: Option<(usize, Vec<u8>)>,
}

impl Read for ContentReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position >= self.content.size() {
            return Ok(0);
        }
        let index = (self.position / BLOCK_SIZE as u64) as usize;
        let block = match &mut self.loaded {
            Some((loaded, block)) if *loaded == index => block,
            slot => &mut slot.insert((index, self.content.block(index)?)).1,
        };
        let count = (&block[(self.position % BLOCK_SIZE as u64) as usize..]).read(buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for ContentReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(delta) => self.content.size().checked_add_signed(delta),
            SeekFrom::Current(delta) => self.position.checked_add_signed(delta),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
