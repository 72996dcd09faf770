//! A prepared source: what one pass over a source leaves behind for every later stage and build.
//!
//! Its file holds the contents, then a record for each member after its length, then a trailer: the records'
//! offset, the shape, and a checksum of the key and all that came before. The checksum is XXH3, which is
//! ten times as fast as SHA-256. It is there to find damage: whoever can forge the file can forge any digest in it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use xxhash_rust::xxh3::Xxh3;

use super::cache::{Store, damaged};
use super::handles::HeldData;
use super::layout::{PREPARED, mark_used};
use crate::image::tree::content::{Extent, Traits, compress_frame, is_hole};
use crate::image::tree::{
    BLOCK_SIZE, Content, ImagePath, LinkTarget, Member, MemberKind, Mode, Origin, Tree, TreeNode,
};
use crate::support::digest::{Checksum, Hashing, Sha256};
use crate::support::disk;
use crate::support::error::{Context, Result, error};
use crate::support::parallel::Ordered;

/// Raise this whenever the same input would give another prepared source.
const FORMAT: u32 = 5;
/// A damaged length must not exhaust memory. This much lists the blocks of a file of a terabyte.
const MAX_RECORD_SIZE: usize = 64 << 20;
const TRAILER_SIZE: u64 = 8 + 1 + 16;

/// Names a prepared source by its input and by the way that was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PreparedKey(Sha256);

impl PreparedKey {
    pub fn new(reading: &str, input: Sha256) -> Self {
        let version = env!("CARGO_PKG_VERSION");
        let zstd = zstd::zstd_safe::version_number();
        Self(Sha256::of(format!(
            "{version} {FORMAT} {zstd} {reading} {input}"
        )))
    }

    /// `body` has been given all that the seal covers.
    fn seal(self, mut body: Xxh3) -> [u8; 16] {
        body.update(&self.0.0);
        body.digest128().to_le_bytes()
    }
}

/// What the input was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// One file, which is the prepared source's only entry.
    Plain = 0,
    /// A directory, a tar or a zip.
    Archive = 1,
    /// A deb or an rpm.
    Package = 2,
    /// A layer of a container image, which may delete or link to what lower layers hold.
    Layer = 3,
}

pub struct PreparedSource {
    pub shape: Shape,
    /// Of two members with one name, the later. Parents may be missing.
    pub entries: BTreeMap<ImagePath, PreparedEntry>,
}

#[derive(Clone, Debug)]
pub struct PreparedEntry {
    pub mode: Mode,
    pub kind: PreparedKind,
}

#[derive(Clone, Debug)]
pub enum PreparedKind {
    Directory,
    File(Content),
    Symlink(LinkTarget),
    /// A hard link to a file of a lower layer. Only a [`Shape::Layer`] has these.
    LowerLink(ImagePath),
    Special,
}

impl PreparedEntry {
    pub fn content(&self) -> Option<&Content> {
        match &self.kind {
            PreparedKind::File(content) => Some(content),
            _ => None,
        }
    }

    /// `None` for what no tree holds.
    pub fn to_node(&self, origin: &Origin) -> Option<TreeNode> {
        match &self.kind {
            PreparedKind::Directory => Some(TreeNode::directory(origin.clone())),
            PreparedKind::File(content) => {
                Some(TreeNode::file(content.clone(), self.mode, origin.clone()))
            }
            PreparedKind::Symlink(target) => {
                Some(TreeNode::symlink(target.clone(), origin.clone()))
            }
            PreparedKind::LowerLink(_) | PreparedKind::Special => None,
        }
    }
}

impl PreparedSource {
    /// The entries under their own names.
    pub fn to_tree(&self, origin: &Origin) -> Tree {
        let mut tree = Tree::new();
        for (path, entry) in &self.entries {
            if let Some(node) = entry.to_node(origin) {
                tree.insert(path.clone(), node);
            }
        }
        tree
    }

    fn from_records(
        shape: Shape,
        data: HeldData,
        records: impl Iterator<Item = Result<Record>>,
    ) -> Result<Self> {
        let mut entries = BTreeMap::<ImagePath, PreparedEntry>::new();
        for record in records {
            let Record(path, mut mode, stored) = record?;
            let kind = match stored {
                Stored::Directory => PreparedKind::Directory,
                Stored::Symlink(target) => PreparedKind::Symlink(target),
                Stored::Special => PreparedKind::Special,
                Stored::File(stored) => {
                    let checksum = Checksum {
                        size: stored.size,
                        sha256: Sha256(stored.sha256),
                    };
                    let extent = stored.extent.moved_to(data.start);
                    PreparedKind::File(Content::stored(
                        checksum,
                        stored.traits,
                        data.file.clone(),
                        extent,
                    ))
                }
                Stored::HardLink(target) => match entries.get(&target) {
                    Some(linked) if !matches!(linked.kind, PreparedKind::Directory) => {
                        mode = linked.mode;
                        linked.kind.clone()
                    }
                    None if shape == Shape::Layer => PreparedKind::LowerLink(target),
                    _ => {
                        return Err(error!(
                            "{path} is a hard link to {target}, which is no earlier file of the archive"
                        ));
                    }
                },
            };
            entries.insert(path, PreparedEntry { mode, kind });
        }
        Ok(Self { shape, entries })
    }
}

#[derive(Serialize, Deserialize)]
struct Record(ImagePath, Mode, Stored);

#[derive(Serialize, Deserialize)]
enum Stored {
    Directory,
    File(StoredFile),
    Symlink(LinkTarget),
    HardLink(ImagePath),
    Special,
}

#[derive(Serialize, Deserialize)]
struct StoredFile {
    size: u64,
    sha256: [u8; 32],
    traits: Traits,
    extent: Extent,
}

impl Store {
    /// Reads and verifies a prepared source. One that is missing or damaged is a "not found" error.
    pub fn prepared(&self, key: PreparedKey) -> Result<PreparedSource> {
        let path = self.path(PREPARED, key.0);
        let file = disk::open(&path)?;
        mark_used(&path);
        let trailer = Trailer::read(&file).map_err(|_| damaged(&path))?;
        let data = self.hold(file.try_clone()?, trailer.records.start)?;
        // The records are decoded while the file is hashed, and count only if its seal is right.
        let (seal, prepared) = std::thread::scope(|scope| {
            let hashing = scope.spawn(|| {
                let sealed = Section::of(&file, trailer.sealed());
                let mut body = Xxh3::new();
                io::copy(&mut BufReader::with_capacity(128 << 10, sealed), &mut body)?;
                io::Result::Ok(key.seal(body))
            });
            let records = read_records(Section::of(&file, trailer.records.clone()));
            let prepared = PreparedSource::from_records(trailer.shape, data, records);
            (hashing.join(), prepared)
        });
        match (seal, prepared) {
            (Ok(Ok(seal)), Ok(prepared)) if seal == trailer.seal => Ok(prepared),
            _ => Err(damaged(&path)),
        }
    }

    pub fn prepared_writer(&self) -> Result<PreparedWriter<'_>> {
        Ok(PreparedWriter {
            store: self,
            out: BufWriter::with_capacity(64 << 10, self.scratch_file()?),
            body: Xxh3::new(),
            written: 0,
            unpacked: 0,
            records: Vec::new(),
            compressing: Ordered::new(),
        })
    }
}

struct Trailer {
    records: Range<u64>,
    shape: Shape,
    seal: [u8; 16],
}

impl Trailer {
    fn read(file: &File) -> Result<Self> {
        let unsound = || error!("the prepared source has no trailer");
        let size = file.metadata()?.len();
        let start = size.checked_sub(TRAILER_SIZE).ok_or_else(unsound)?;
        let (mut records_at, mut shape, mut seal) = ([0; 8], [0], [0; 16]);
        file.read_exact_at(&mut records_at, start)?;
        file.read_exact_at(&mut shape, start + 8)?;
        file.read_exact_at(&mut seal, start + 9)?;
        let shapes = [Shape::Plain, Shape::Archive, Shape::Package, Shape::Layer];
        Ok(Self {
            records: u64::from_le_bytes(records_at).min(start)..start,
            shape: *shapes.get(usize::from(shape[0])).ok_or_else(unsound)?,
            seal,
        })
    }

    /// The seal covers everything in the file but itself.
    fn sealed(&self) -> Range<u64> {
        0..self.records.end + 9
    }
}

/// Reads a range of a file without moving the file's position, so that threads can share the file.
struct Section<'a> {
    file: &'a File,
    unread: Range<u64>,
}

impl<'a> Section<'a> {
    fn of(file: &'a File, unread: Range<u64>) -> Self {
        Self { file, unread }
    }
}

impl Read for Section<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = (self.unread.end - self.unread.start).min(buffer.len() as u64) as usize;
        let count = self
            .file
            .read_at(&mut buffer[..wanted], self.unread.start)?;
        self.unread.start += count as u64;
        Ok(count)
    }
}

fn read_records(input: impl Read) -> impl Iterator<Item = Result<Record>> {
    let mut input = BufReader::with_capacity(64 << 10, input);
    let mut bytes = Vec::new();
    let mut next = move || {
        if input.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let mut length = [0; 4];
        input.read_exact(&mut length)?;
        let length = u32::from_le_bytes(length) as usize;
        if length > MAX_RECORD_SIZE {
            return Err(error!("a record is too long"));
        }
        bytes.resize(length, 0);
        input.read_exact(&mut bytes)?;
        Ok(Some(postcard::from_bytes(&bytes)?))
    };
    std::iter::from_fn(move || next().transpose())
}

/// Hashes members as they stream in, while the shared pool compresses their blocks.
pub struct PreparedWriter<'a> {
    store: &'a Store,
    out: BufWriter<NamedTempFile>,
    body: Xxh3,
    written: u64,
    unpacked: u64,
    records: Vec<Record>,
    /// Each frame, with the number of its record.
    compressing: Ordered<(usize, io::Result<Vec<u8>>)>,
}

impl PreparedWriter<'_> {
    pub fn add(&mut self, member: Member<'_>) -> Result<()> {
        let Member {
            path,
            mode,
            kind,
            has_capabilities,
        } = member;
        self.store
            .limits
            .admit(self.records.len() + 1, self.unpacked)?;
        let stored = match kind {
            MemberKind::Directory => Stored::Directory,
            MemberKind::Symlink(target) => Stored::Symlink(target),
            MemberKind::HardLink(target) => Stored::HardLink(target),
            MemberKind::Special => Stored::Special,
            MemberKind::File(reader) => {
                return self
                    .add_file(path, mode, has_capabilities, reader)
                    .map(drop);
            }
        };
        self.records.push(Record(path, mode, stored));
        Ok(())
    }

    pub fn add_file(
        &mut self,
        path: ImagePath,
        mode: Mode,
        has_capabilities: bool,
        reader: &mut dyn Read,
    ) -> Result<Checksum> {
        let mut reader = Hashing::new(reader);
        let mut block = self.read_block(&mut reader, &path)?;
        let traits = Traits::of(&block, has_capabilities);
        let stored = |Checksum { size, sha256 }, extent| {
            Stored::File(StoredFile {
                size,
                sha256: sha256.0,
                traits,
                extent,
            })
        };
        if block.len() < BLOCK_SIZE {
            let (checksum, offset) = (reader.checksum(), self.append(&block)?);
            self.records.push(Record(
                path,
                mode,
                stored(checksum, Extent::Plain { offset }),
            ));
            return Ok(checksum);
        }
        let number = self.records.len();
        let pending = stored(reader.checksum(), Extent::Frames(Vec::new()));
        self.records.push(Record(path.clone(), mode, pending));
        while !block.is_empty() {
            let compress = move || {
                if is_hole(&block) {
                    return (number, Ok(Vec::new()));
                }
                (number, compress_frame(&block))
            };
            if let Some((number, frame)) = self.compressing.submit(compress) {
                self.append_frame(number, &frame?)?;
            }
            block = self.read_block(&mut reader, &path)?;
        }
        let checksum = reader.checksum();
        if let Some(Record(_, _, Stored::File(file))) = self.records.get_mut(number) {
            (file.size, file.sha256) = (checksum.size, checksum.sha256.0);
        }
        Ok(checksum)
    }

    fn read_block(&mut self, reader: &mut impl Read, path: &ImagePath) -> Result<Vec<u8>> {
        let mut block = Vec::with_capacity(BLOCK_SIZE);
        let read = reader.take(BLOCK_SIZE as u64).read_to_end(&mut block);
        self.unpacked += read.context(|| format!("cannot read `{}`", path.relative()))? as u64;
        self.store.limits.admit(self.records.len(), self.unpacked)?;
        Ok(block)
    }

    fn append_frame(&mut self, number: usize, frame: &[u8]) -> Result<()> {
        let offset = self.append(frame)?;
        if let Some(Record(_, _, Stored::File(file))) = self.records.get_mut(number)
            && let Extent::Frames(frames) = &mut file.extent
        {
            frames.push((offset, frame.len() as u32));
        }
        Ok(())
    }

    /// Returns where the bytes went.
    fn append(&mut self, bytes: &[u8]) -> Result<u64> {
        self.out
            .write_all(bytes)
            .map_err(|cause| self.store.write_failure(cause))?;
        self.body.update(bytes);
        let offset = self.written;
        self.written += bytes.len() as u64;
        Ok(offset)
    }

    /// Keeps the prepared source in the store. The caller has verified that it read the input which `key` names.
    pub fn finish(mut self, key: PreparedKey, shape: Shape) -> Result<PreparedSource> {
        while let Some((number, frame)) = self.compressing.next() {
            self.append_frame(number, &frame?)?;
        }
        let records = std::mem::take(&mut self.records);
        let records_at = self.written;
        for record in &records {
            let bytes = postcard::to_stdvec(record)?;
            self.append(&u32::try_from(bytes.len())?.to_le_bytes())?;
            self.append(&bytes)?;
        }
        self.append(&records_at.to_le_bytes())?;
        self.append(&[shape as u8])?;
        self.append(&key.seal(self.body.clone()))?;
        let file = self.out.into_inner();
        let file = file.map_err(|fault| self.store.write_failure(fault.into_error()))?;
        let data = self.store.hold(file.as_file().try_clone()?, records_at)?;
        let prepared = PreparedSource::from_records(shape, data, records.into_iter().map(Ok))?;
        self.store.keep(file, &self.store.path(PREPARED, key.0))?;
        Ok(prepared)
    }
}
