//! A tar layer: what one origin put into a tree.
//!
//! The tar is cut into chunks that are compressed apart: each block of a large file, and between
//! them the headers and small files. zstd frames may follow one another, so a large file's frames
//! are copied from the store.

use std::collections::HashMap;
use std::io::{self, BufWriter, Write};

use flate2::{Compress, Crc, FlushCompress};
use tar::{EntryType, Header};

use crate::image::tree::content::compress_frame;
use crate::image::tree::{BLOCK_SIZE, Content, ImagePath, Kind, Origin, Tree, TreeNode};
use crate::support::digest::{Checksum, Hashing, Sha256};
use crate::support::parallel::Ordered;
use crate::support::progress::Task;

const TAR_BLOCK: usize = 512;
/// The room for a name or a link's target in a tar header.
const NAME_FIELD: usize = 100;
/// The largest number of eleven octal digits.
const MAX_SIZE_FIELD: u64 = (8 << 30) - 1;

const GZIP_LEVEL: u32 = 6;
/// This gzip header says deflate, with no name, no time and an unknown system.
const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
const EMPTY_LAST_DEFLATE_BLOCK: [u8; 2] = [3, 0];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Zstd,
    Gzip,
    Plain,
}

pub struct Layer<'t> {
    nodes: Vec<(&'t ImagePath, &'t TreeNode)>,
    time: u32,
}

impl<'t> Layer<'t> {
    /// The layer of each origin that has nodes: those nodes and the directories above them, but for
    /// the root. One pass over the tree finds them all.
    pub fn of_each_origin(tree: &'t Tree, time: u32) -> HashMap<&'t Origin, Self> {
        let mut layers = HashMap::new();
        let mut ancestors: Vec<(&ImagePath, &TreeNode)> = Vec::new();
        for (path, node) in tree.iter().filter(|(path, _)| !path.is_root()) {
            while ancestors
                .last()
                .is_some_and(|(above, _)| !path.is_within(above))
            {
                ancestors.pop();
            }
            let Self { nodes, .. } = layers.entry(&node.origin).or_insert_with(|| Self {
                nodes: Vec::new(),
                time,
            });
            // The layer already lists every directory that its last node lies in.
            let is_listed = |(above, _): &(&ImagePath, &TreeNode)| {
                nodes.last().is_some_and(|(last, _)| last.is_within(above))
            };
            let first_unlisted = ancestors.iter().rposition(is_listed).map_or(0, |at| at + 1);
            nodes.extend(&ancestors[first_unlisted..]);
            nodes.push((path, node));
            if node.is_directory() {
                ancestors.push((path, node));
            }
        }
        layers
    }

    /// The sum of its files' sizes, which is how far [`Layer::write`] advances a task.
    pub fn payload_size(&self) -> u64 {
        let contents = self.nodes.iter().filter_map(|(_, node)| node.content());
        contents.map(Content::size).sum()
    }

    /// A digest that is equal for two layers only if their tars are. It reads no file.
    pub fn fingerprint(&self) -> Sha256 {
        super::fingerprint(self.nodes.iter().copied(), self.time)
    }

    /// Returns the checksum of what it wrote.
    pub fn write(
        &self,
        encoding: Encoding,
        out: impl Write,
        task: &dyn Task,
    ) -> io::Result<Checksum> {
        let mut writer = Writer::new(encoding, out, task)?;
        for member in self.members() {
            writer.add_bytes(&member.header)?;
            if let Some(content) = member.body {
                writer.add_content(content)?;
                writer.add_bytes(padding(content.size()))?;
            }
            task.advance(member.linked_size);
        }
        writer.add_bytes(&[0; 2 * TAR_BLOCK])?;
        writer.finish()
    }

    fn members(&self) -> impl Iterator<Item = TarMember<'t>> {
        let linked = super::hard_linked(self.nodes.iter().map(|(_, node)| *node));
        let mut first_names = HashMap::new();
        self.nodes.iter().map(move |&(path, node)| {
            let key = node.inode_key().filter(|key| linked.contains_key(key));
            let first_name = key.map_or(path, |key| *first_names.entry(key).or_insert(path));
            let (mut body, mut linked_size) = (None, 0);
            let (entry_type, link) = match &node.kind {
                Kind::Directory => (EntryType::Directory, ""),
                Kind::Symlink(target) => (EntryType::Symlink, target.as_str()),
                Kind::File(content) if first_name != path => {
                    linked_size = content.size();
                    (EntryType::Link, first_name.relative())
                }
                Kind::File(content) => {
                    body = Some(content);
                    (EntryType::Regular, "")
                }
            };
            let slash = if node.is_directory() { "/" } else { "" };
            let fields = Fields {
                entry_type,
                name: &format!("{}{slash}", path.relative()),
                link,
                mode: node.mode.bits(),
                size: body.map_or(0, Content::size),
                time: self.time,
            };
            TarMember {
                header: fields.headers(),
                body,
                linked_size,
            }
        })
    }
}

struct TarMember<'t> {
    header: Vec<u8>,
    body: Option<&'t Content>,
    /// For a hard link, the size of the file that it saves.
    linked_size: u64,
}

#[derive(Clone, Copy)]
struct Fields<'a> {
    entry_type: EntryType,
    name: &'a str,
    link: &'a str,
    mode: u16,
    size: u64,
    time: u32,
}

impl Fields<'_> {
    /// A ustar header, after a pax header for whatever does not fit.
    fn headers(self) -> Vec<u8> {
        let mut records = String::new();
        for (key, value) in [("path", self.name), ("linkpath", self.link)] {
            if value.len() > NAME_FIELD {
                records += &pax_record(key, value);
            }
        }
        if self.size > MAX_SIZE_FIELD {
            records += &pax_record("size", &self.size.to_string());
        }
        if records.is_empty() {
            return self.ustar().as_bytes().to_vec();
        }
        let pax = Fields {
            entry_type: EntryType::XHeader,
            name: "PaxHeader",
            link: "",
            mode: 0o644,
            size: records.len() as u64,
            time: self.time,
        };
        [
            pax.ustar().as_bytes(),
            records.as_bytes(),
            padding(pax.size),
            self.ustar().as_bytes(),
        ]
        .concat()
    }

    fn ustar(self) -> Header {
        let mut header = Header::new_ustar();
        // The crate's setters would refuse a long name, and tidy a link's target.
        let fields = header.as_old_mut();
        for (field, text) in [
            (&mut fields.name, self.name),
            (&mut fields.linkname, self.link),
        ] {
            let fitting = text.floor_char_boundary(NAME_FIELD);
            field[..fitting].copy_from_slice(&text.as_bytes()[..fitting]);
        }
        header.set_entry_type(self.entry_type);
        header.set_mode(self.mode.into());
        header.set_uid(0);
        header.set_gid(0);
        header.set_size(self.size);
        header.set_mtime(self.time.into());
        header.set_cksum();
        header
    }
}

/// `LENGTH key=value`, where the length counts its own digits.
fn pax_record(key: &str, value: &str) -> String {
    let rest = format!(" {key}={value}\n");
    let digits = |number: usize| number.to_string().len();
    let length = rest.len() + digits(rest.len() + digits(rest.len()));
    format!("{length}{rest}")
}

fn padding(size: u64) -> &'static [u8] {
    &[0; TAR_BLOCK][..(size.next_multiple_of(TAR_BLOCK as u64) - size) as usize]
}

enum Chunk {
    Bytes(Vec<u8>),
    Block(Content, usize),
}

/// A chunk as the layer holds it. Only gzip fills `crc`.
struct Encoded {
    bytes: Vec<u8>,
    crc: Crc,
}

impl Chunk {
    fn encode(self, encoding: Encoding) -> io::Result<Encoded> {
        let mut crc = Crc::new();
        let bytes = match encoding {
            Encoding::Plain => self.into_bytes()?,
            Encoding::Zstd => self.into_frame()?,
            Encoding::Gzip => {
                let plain = self.into_bytes()?;
                crc.update(&plain);
                deflate(&plain)?
            }
        };
        Ok(Encoded { bytes, crc })
    }

    fn into_bytes(self) -> io::Result<Vec<u8>> {
        match self {
            Self::Bytes(bytes) => Ok(bytes),
            Self::Block(content, index) => content.block(index),
        }
    }

    fn into_frame(self) -> io::Result<Vec<u8>> {
        if let Self::Block(content, index) = &self
            && let Some(frame) = content.frame(*index)?
        {
            return Ok(frame);
        }
        compress_frame(&self.into_bytes()?)
    }
}

/// Deflate blocks that end on a byte, so that chunks join into one gzip member.
/// Some readers stop after the first member.
fn deflate(plain: &[u8]) -> io::Result<Vec<u8>> {
    let mut blocks = Vec::with_capacity(plain.len() + plain.len() / 4 + 1024);
    let mut encoder = Compress::new(flate2::Compression::new(GZIP_LEVEL), false);
    encoder.compress_vec(plain, &mut blocks, FlushCompress::Sync)?;
    if blocks.len() < blocks.capacity() {
        Ok(blocks)
    } else {
        Err(io::Error::other("a block grew more than deflate allows"))
    }
}

struct Writer<'a, W: Write> {
    encoding: Encoding,
    out: Hashing<BufWriter<W>>,
    task: &'a dyn Task,
    crc: Crc,
    /// The chunk that is being filled. It is closed as soon as it is full.
    open_chunk: Vec<u8>,
    encoding_chunks: Ordered<io::Result<Encoded>>,
}

impl<'a, W: Write> Writer<'a, W> {
    fn new(encoding: Encoding, out: W, task: &'a dyn Task) -> io::Result<Self> {
        let mut out = Hashing::new(BufWriter::new(out));
        if encoding == Encoding::Gzip {
            out.write_all(&GZIP_HEADER)?;
        }
        Ok(Self {
            encoding,
            out,
            task,
            crc: Crc::new(),
            open_chunk: Vec::new(),
            encoding_chunks: Ordered::new(),
        })
    }

    fn add_bytes(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while let Some((head, rest)) = bytes.split_at_checked(BLOCK_SIZE - self.open_chunk.len()) {
            self.open_chunk.extend_from_slice(head);
            self.close_chunk()?;
            bytes = rest;
        }
        self.open_chunk.extend_from_slice(bytes);
        Ok(())
    }

    fn add_content(&mut self, content: &Content) -> io::Result<()> {
        if content.size() < BLOCK_SIZE as u64 {
            self.task.advance(content.size());
            return self.add_bytes(&content.block(0)?);
        }
        self.close_chunk()?;
        for index in 0..content.block_count() {
            self.submit(Chunk::Block(content.clone(), index))?;
            self.task.advance(content.block_size(index) as u64);
        }
        Ok(())
    }

    fn close_chunk(&mut self) -> io::Result<()> {
        if self.open_chunk.is_empty() {
            return Ok(());
        }
        let bytes = std::mem::take(&mut self.open_chunk);
        self.submit(Chunk::Bytes(bytes))
    }

    fn submit(&mut self, chunk: Chunk) -> io::Result<()> {
        let encoding = self.encoding;
        match self.encoding_chunks.submit(move || chunk.encode(encoding)) {
            Some(encoded) => self.append(&encoded?),
            None => Ok(()),
        }
    }

    fn append(&mut self, encoded: &Encoded) -> io::Result<()> {
        self.crc.combine(&encoded.crc);
        self.out.write_all(&encoded.bytes)
    }

    fn finish(mut self) -> io::Result<Checksum> {
        self.close_chunk()?;
        while let Some(encoded) = self.encoding_chunks.next() {
            self.append(&encoded?)?;
        }
        if self.encoding == Encoding::Gzip {
            self.out.write_all(&EMPTY_LAST_DEFLATE_BLOCK)?;
            self.out.write_all(&self.crc.sum().to_le_bytes())?;
            self.out.write_all(&self.crc.amount().to_le_bytes())?;
        }
        self.out.flush()?;
        Ok(self.out.checksum())
    }
}
