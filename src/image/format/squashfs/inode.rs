//! The inode and directory tables, made in one pass over the tree.
//!
//! Inodes are numbered in the tree's order. A directory's inode points at its listing, which points
//! at the inodes of all that it holds, so it is written once the pass has left that directory.

use std::collections::HashMap;
use std::io;

use super::data::{Data, Run};
use super::directory::{self, Entry};
use super::table::{Position, Table};
use super::{Compressor, NO_INDEX, narrow, xattr};
use crate::image::format::bytes::Record;
use crate::image::tree::{Content, InodeKey, Kind, LinkTarget, Tree, TreeNode};

pub const DIRECTORY: u16 = 1;
pub const FILE: u16 = 2;
pub const SYMLINK: u16 = 3;
/// Added to a type for its longer form, which has wider fields and extended attributes.
pub const EXTENDED: u16 = 7;

pub struct Tables<'t> {
    pub inodes: Table,
    pub directories: Table,
    pub xattrs: xattr::Sets<'t>,
    /// Where each inode is, starting with number 1.
    pub by_number: Vec<Position>,
    pub root: Position,
}

pub fn tables<'t>(
    tree: &'t Tree,
    data: &Data,
    compressor: Compressor,
    time: u32,
) -> io::Result<Tables<'t>> {
    let mut writer = Writer {
        data,
        time,
        hard_links: hard_links(tree),
        open: Vec::new(),
        tables: Tables {
            inodes: Table::new(compressor),
            directories: Table::new(compressor),
            xattrs: xattr::Sets::default(),
            by_number: Vec::new(),
            root: Position::default(),
        },
    };
    for (path, node) in tree.iter() {
        writer.close_directories(path.parts().count())?;
        writer.add(path.name(), node)?;
    }
    writer.close_directories(0)?;
    Ok(writer.tables)
}

/// A file with several names.
#[derive(Default)]
struct HardLinked {
    names: u32,
    /// Its number and place, once it is written.
    inode: Option<(u32, Position)>,
}

fn hard_links(tree: &Tree) -> HashMap<InodeKey<'_>, HardLinked> {
    let counts = crate::image::format::hard_linked(tree.iter().map(|(_, node)| node));
    let unwritten = |(key, names)| (key, HardLinked { names, inode: None });
    counts.into_iter().map(unwritten).collect()
}

struct OpenDirectory<'t> {
    name: &'t str,
    node: &'t TreeNode,
    number: u32,
    entries: Vec<Entry<'t>>,
}

struct Writer<'t, 'd> {
    data: &'d Data,
    time: u32,
    hard_links: HashMap<InodeKey<'t>, HardLinked>,
    /// The directories from the root down to the one that the pass is in.
    open: Vec<OpenDirectory<'t>>,
    tables: Tables<'t>,
}

impl<'t> Writer<'t, '_> {
    fn add(&mut self, name: &'t str, node: &'t TreeNode) -> io::Result<()> {
        let (inode_type, (number, inode)) = match &node.kind {
            Kind::File(content) => (FILE, self.add_file(node, content)?),
            Kind::Symlink(target) => (SYMLINK, self.add_symlink(node, target)?),
            Kind::Directory => {
                let number = self.next_number()?;
                self.open.push(OpenDirectory {
                    name,
                    node,
                    number,
                    entries: Vec::new(),
                });
                return Ok(());
            }
        };
        self.list(Entry {
            name,
            inode_type,
            number,
            inode,
        });
        Ok(())
    }

    fn list(&mut self, entry: Entry<'t>) {
        match self.open.last_mut() {
            Some(parent) => parent.entries.push(entry),
            None => self.tables.root = entry.inode,
        }
    }

    fn next_number(&mut self) -> io::Result<u32> {
        self.tables.by_number.push(Position::default());
        narrow(self.tables.by_number.len())
    }

    fn header(&self, inode_type: u16, node: &TreeNode, number: u32) -> Record {
        let root_user = 0;
        Record::new()
            .u16(inode_type)
            .u16(node.mode.bits())
            .u16(root_user)
            .u16(root_user)
            .u32(self.time)
            .u32(number)
    }

    fn append(&mut self, number: u32, inode: &Record) -> io::Result<Position> {
        let position = self.tables.inodes.append(inode)?;
        self.tables.by_number[number as usize - 1] = position;
        Ok(position)
    }

    fn add_file(&mut self, node: &'t TreeNode, content: &Content) -> io::Result<(u32, Position)> {
        let key = node.inode_key();
        let linked = key.as_ref().and_then(|key| self.hard_links.get(key));
        if let Some(written) = linked.and_then(|linked| linked.inode) {
            return Ok(written);
        }
        let names = linked.map_or(1, |linked| linked.names);
        let number = self.next_number()?;
        let inode = self.file_inode(node, content, number, names)?;
        let written = (number, self.append(number, &inode)?);
        if let Some(linked) = key.and_then(|key| self.hard_links.get_mut(&key)) {
            linked.inode = Some(written);
        }
        Ok(written)
    }

    fn file_inode(
        &mut self,
        node: &'t TreeNode,
        content: &Content,
        number: u32,
        names: u32,
    ) -> io::Result<Record> {
        let xattrs = self.tables.xattrs.index(node)?;
        let no_blocks = Run::default();
        let (run, share) = self.data.place_of(content);
        let run = run.unwrap_or(&no_blocks);
        let (fragment, offset) = share.unwrap_or((NO_INDEX, 0));
        let sparse = sparse_bytes(content, run);
        let is_basic = names == 1 && xattrs == NO_INDEX && sparse == 0;
        let inode = match (u32::try_from(run.start), u32::try_from(content.size())) {
            (Ok(start), Ok(size)) if is_basic => self
                .header(FILE, node, number)
                .u32(start)
                .u32(fragment)
                .u32(offset)
                .u32(size),
            _ => self
                .header(FILE + EXTENDED, node, number)
                .u64(run.start)
                .u64(content.size())
                .u64(sparse)
                .u32(names)
                .u32(fragment)
                .u32(offset)
                .u32(xattrs),
        };
        Ok(run.lengths.iter().copied().fold(inode, Record::u32))
    }

    fn add_symlink(
        &mut self,
        node: &'t TreeNode,
        target: &LinkTarget,
    ) -> io::Result<(u32, Position)> {
        let number = self.next_number()?;
        let target = target.as_str().as_bytes();
        let body = Record::new()
            .u32(1)
            .u32(narrow(target.len())?)
            .bytes(target);
        let inode = match self.tables.xattrs.index(node)? {
            NO_INDEX => self.header(SYMLINK, node, number).bytes(&body),
            xattrs => self
                .header(SYMLINK + EXTENDED, node, number)
                .bytes(&body)
                .u32(xattrs),
        };
        Ok((number, self.append(number, &inode)?))
    }

    /// Writes open directories, the deepest first, until `depth` of them are left.
    fn close_directories(&mut self, depth: usize) -> io::Result<()> {
        while self.open.len() > depth
            && let Some(directory) = self.open.pop()
        {
            let inode = self.directory_inode(&directory)?;
            let inode = self.append(directory.number, &inode)?;
            self.list(Entry {
                name: directory.name,
                inode_type: DIRECTORY,
                number: directory.number,
                inode,
            });
        }
        Ok(())
    }

    fn directory_inode(&mut self, directory: &OpenDirectory<'t>) -> io::Result<Record> {
        let OpenDirectory { node, number, .. } = *directory;
        let listing = directory::write(&directory.entries, &mut self.tables.directories)?;
        let xattrs = self.tables.xattrs.index(node)?;
        let is_directory = |entry: &&Entry<'_>| entry.inode_type == DIRECTORY;
        let links = narrow(2 + directory.entries.iter().filter(is_directory).count())?;
        // By custom the root's parent is the first number that no inode has.
        let parent = match self.open.last() {
            Some(parent) => parent.number,
            None => narrow(self.tables.by_number.len() + 1)?,
        };
        Ok(match u16::try_from(listing.size) {
            Ok(size) if xattrs == NO_INDEX && listing.index_count == 0 => self
                .header(DIRECTORY, node, number)
                .u32(listing.start.block)
                .u32(links)
                .u16(size)
                .u16(listing.start.offset)
                .u32(parent),
            _ => self
                .header(DIRECTORY + EXTENDED, node, number)
                .u32(links)
                .u32(listing.size)
                .u32(listing.start.block)
                .u32(parent)
                .u16(listing.index_count)
                .u16(listing.start.offset)
                .u32(xattrs)
                .bytes(&listing.index),
        })
    }
}

/// How many of a file's bytes are in holes.
fn sparse_bytes(content: &Content, run: &Run) -> u64 {
    let holes = run
        .lengths
        .iter()
        .enumerate()
        .filter(|(_, length)| **length == 0);
    holes
        .map(|(index, _)| content.block_size(index) as u64)
        .sum()
}
