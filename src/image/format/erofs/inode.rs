//! Inodes, in the tree's order. Each is followed by its attributes, and then by its content if that
//! fits in the same block, or by its index if it is compressed.

use std::collections::HashMap;
use std::io::{self, Write};

use super::data::{INDEX_ENTRY_SIZE, INDEX_HEADER_SIZE, Run, Stored};
use super::{BLOCK, Output, SLOT, directory, narrow, xattr};
use crate::image::format::bytes::Record;
use crate::image::tree::{Content, Kind, Tree, TreeNode};

/// Where an inode's content is.
pub const IN_BLOCKS: u16 = 0;
pub const COMPRESSED: u16 = 1;
/// The content is in blocks, but for the last one, which follows the inode.
pub const INLINE: u16 = 2;

pub const DIRECTORY: u16 = 0o040000;
pub const FILE: u16 = 0o100000;
pub const SYMLINK: u16 = 0o120000;

pub const COMPACT_SIZE: u64 = 32;
/// The size of the inode form that has wider fields.
pub const EXTENDED_SIZE: u64 = 64;

pub struct Inodes<'t> {
    inodes: Vec<Inode<'t>>,
    /// The sum of the files' sizes, counting each name of a hard-linked file.
    file_bytes: u64,
}

struct Inode<'t> {
    node: &'t TreeNode,
    links: u32,
    size: u64,
    xattrs_size: usize,
    /// A directory's names in order, each with its inode's place in the list.
    entries: Vec<(&'t str, usize)>,
    body: Body,
    slot: u64,
}

#[derive(Clone, Copy)]
enum Body {
    Inline,
    /// A file, by its place in [`Inodes::files_in_blocks`].
    Stored(usize),
    /// A directory or a link, by its first block once that is written.
    Blocks(u32),
}

impl<'t> Inode<'t> {
    fn new(node: &'t TreeNode) -> io::Result<Self> {
        Ok(Self {
            node,
            links: 0,
            size: 0,
            xattrs_size: xattr::encode(node)?.len(),
            entries: Vec::new(),
            body: Body::Inline,
            slot: 0,
        })
    }

    fn compact_fields(&self) -> Option<(u16, u32)> {
        Some((self.links.try_into().ok()?, self.size.try_into().ok()?))
    }

    /// The size of the inode together with its attributes.
    fn head_size(&self) -> u64 {
        let own = self
            .compact_fields()
            .map_or(EXTENDED_SIZE, |_| COMPACT_SIZE);
        own + self.xattrs_size as u64
    }

    fn compressed<'s>(&self, stored: &'s Stored) -> Option<&'s Run> {
        let Body::Stored(file) = self.body else {
            return None;
        };
        Some(stored.run(file)).filter(|run| !run.extents.is_empty())
    }

    fn record(&self, number: u32, stored: &Stored, time: u32) -> io::Result<Record> {
        let (layout, place) = match (self.compressed(stored), self.body) {
            (Some(run), _) => (COMPRESSED, narrow(run.extents.len())?),
            (None, Body::Stored(file)) => (IN_BLOCKS, stored.run(file).first_block),
            (None, Body::Blocks(first)) => (IN_BLOCKS, first),
            (None, Body::Inline) if self.size == 0 => (IN_BLOCKS, 0),
            (None, Body::Inline) => (INLINE, 0),
        };
        let file_type = match self.node.kind {
            Kind::Directory => DIRECTORY,
            Kind::File(_) => FILE,
            Kind::Symlink(_) => SYMLINK,
        };
        let compact = self.compact_fields();
        let start = Record::new()
            .u16(layout << 1 | u16::from(compact.is_none()))
            .u16(xattr::count_of_size(self.xattrs_size)?)
            .u16(file_type | self.node.mode.bits());
        // The zeros are the owner, the group and reserved fields. A compact inode has the image's time.
        let record = match compact {
            Some((links, size)) => start
                .u16(links)
                .u32(size)
                .u32(0)
                .u32(place)
                .u32(number)
                .bytes(&[0; 8]),
            None => start
                .u16(0)
                .u64(self.size)
                .u32(place)
                .u32(number)
                .bytes(&[0; 8])
                .u64(time.into())
                .u32(0)
                .u32(self.links)
                .bytes(&[0; 16]),
        };
        Ok(record.bytes(&xattr::encode(self.node)?))
    }
}

impl<'t> Inodes<'t> {
    pub fn of(tree: &'t Tree) -> io::Result<Self> {
        let contents = tree.iter().filter_map(|(_, node)| node.content());
        let mut this = Self {
            inodes: list(tree)?,
            file_bytes: contents.map(Content::size).sum(),
        };
        let mut files = 0;
        for index in 0..this.inodes.len() {
            let size = match this.inodes[index].node.content() {
                Some(content) => content.size(),
                None => this.content(&this.inodes[index])?.len() as u64,
            };
            let inode = &mut this.inodes[index];
            inode.size = size;
            inode.body = match inode.node.content() {
                _ if size == 0 || inode.head_size() + size <= BLOCK as u64 => Body::Inline,
                None => Body::Blocks(0),
                Some(_) => {
                    files += 1;
                    Body::Stored(files - 1)
                }
            };
        }
        Ok(this)
    }

    pub fn count(&self) -> u64 {
        self.inodes.len() as u64
    }

    pub fn files_in_blocks(&self) -> Vec<&'t Content> {
        let stored = self
            .inodes
            .iter()
            .filter(|inode| matches!(inode.body, Body::Stored(_)));
        stored.filter_map(|inode| inode.node.content()).collect()
    }

    pub fn bytes_not_in_blocks(&self) -> u64 {
        let sizes = self.files_in_blocks().into_iter().map(Content::size);
        self.file_bytes - sizes.sum::<u64>()
    }

    /// Gives each inode its slot, and returns the root's.
    pub fn place(&mut self, stored: &Stored) -> u64 {
        let block = BLOCK as u64;
        // A slot is also an inode number, and programs take the number 0 for a deleted entry.
        let mut at = SLOT;
        for inode in &mut self.inodes {
            let mut size = inode.head_size();
            if let Body::Inline = inode.body {
                size += inode.size;
            }
            if at % block + size > block {
                at = at.next_multiple_of(block);
            }
            inode.slot = at / SLOT;
            at += size;
            if inode.compressed(stored).is_some() {
                at = at.next_multiple_of(INDEX_ENTRY_SIZE) + INDEX_HEADER_SIZE;
                at += inode.size.div_ceil(block) * INDEX_ENTRY_SIZE;
            }
            at = at.next_multiple_of(SLOT);
        }
        self.inodes[0].slot
    }

    /// Writes the directories and links that do not fit beside their inodes.
    pub fn write_blocks(&mut self, out: &mut Output<impl Write>) -> io::Result<()> {
        for index in 0..self.inodes.len() {
            if let Body::Blocks(_) = self.inodes[index].body {
                self.inodes[index].body = Body::Blocks(out.block()?);
                out.append(&self.content(&self.inodes[index])?)?;
            }
        }
        Ok(())
    }

    pub fn write(
        &self,
        stored: &Stored,
        time: u32,
        out: &mut Output<impl Write>,
    ) -> io::Result<()> {
        let start = out.position;
        for (number, inode) in (1..).zip(&self.inodes) {
            out.pad_to(start + inode.slot * SLOT)?;
            out.append(&inode.record(number, stored, time)?)?;
            if let Some(run) = inode.compressed(stored) {
                out.pad_to(out.position.next_multiple_of(INDEX_ENTRY_SIZE))?;
                run.write_index(out)?;
            } else if let Body::Inline = inode.body {
                out.append(&self.content(inode)?)?;
            }
        }
        Ok(())
    }

    /// The bytes of a directory, a link or a small file.
    fn content(&self, inode: &Inode<'t>) -> io::Result<Vec<u8>> {
        let entry = |&(name, index): &(&'t str, usize)| directory::Entry {
            name,
            slot: self.inodes[index].slot,
            kind: &self.inodes[index].node.kind,
        };
        Ok(match &inode.node.kind {
            Kind::File(content) => content.block(0)?,
            Kind::Symlink(target) => target.as_str().into(),
            Kind::Directory => {
                directory::encode(&inode.entries.iter().map(entry).collect::<Vec<_>>())
            }
        })
    }
}

/// The tree's inodes with their entries and their counts of links, the root first.
fn list(tree: &Tree) -> io::Result<Vec<Inode<'_>>> {
    let mut inodes: Vec<Inode<'_>> = Vec::new();
    let hard_linked = crate::image::format::hard_linked(tree.iter().map(|(_, node)| node));
    let mut first_names = HashMap::new();
    // This stack holds the directories from the root down to the one that the pass is in.
    let mut open = Vec::new();
    for (path, node) in tree.iter() {
        open.truncate(path.parts().count());
        let index = match node.inode_key().filter(|key| hard_linked.contains_key(key)) {
            Some(key) => *first_names.entry(key).or_insert(inodes.len()),
            None => inodes.len(),
        };
        if index == inodes.len() {
            inodes.push(Inode::new(node)?);
        }
        let mut link = |directory: usize, name, target: usize| {
            inodes[directory].entries.push((name, target));
            inodes[target].links += 1;
        };
        let parent = open.last().copied();
        if let Some(parent) = parent {
            link(parent, path.name(), index);
        }
        if node.is_directory() {
            link(index, ".", index);
            link(index, "..", parent.unwrap_or(index));
            open.push(index);
        }
    }
    for inode in &mut inodes {
        inode.entries.sort_unstable();
    }
    Ok(inodes)
}
