//! Reading any squashfs 4.0 image, which may be damaged. Only what is asked for is decompressed.

mod blocks;
mod file;

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Read;
use std::sync::Arc;

use blocks::{Blocks, Fields, damaged};
use file::{FileReader, Layout};

use super::directory::{DOTS_SIZE, GROUP_ENTRIES};
use super::inode::{DIRECTORY, EXTENDED, FILE, SYMLINK};
use crate::error::{Result, error};
use crate::tree::view::ReadSeek;
use crate::tree::{Entry, ImagePath, LinkTarget, Member, MemberKind, Mode, View, Visitor};

const MAX_NAME: usize = 256;
const MAX_TARGET: usize = 4096;
/// Listings may overlap, so a small image could otherwise name entries without end.
const MAX_ENTRIES: usize = 1 << 22;

pub struct Reader(Arc<Blocks>);

struct Inode {
    mode: Mode,
    kind: InodeKind,
}

enum InodeKind {
    Directory(Listing),
    File { layout: Layout, names: u32 },
    Symlink(LinkTarget),
    Special,
}

/// Where a directory's entries are in the directory table.
struct Listing {
    block: u32,
    offset: u16,
    size: u32,
}

impl Reader {
    pub fn open(file: File) -> Result<Self> {
        let reader = Self(Arc::new(Blocks::open(file)?));
        match reader.inode(reader.0.root)?.kind {
            InodeKind::Directory(_) => Ok(reader),
            _ => Err(damaged("its root is no directory").into()),
        }
    }

    /// The compressor's name, as a recipe has it.
    pub fn compression(&self) -> &'static str {
        self.0.compression
    }

    /// Visits the root and all below it, in the order of a tree.
    pub fn walk(&self, visit: &mut Visitor<'_>) -> Result<()> {
        let mut ahead = vec![(ImagePath::root(), self.0.root)];
        let mut directories = HashSet::new();
        let mut first_names = HashMap::<u64, ImagePath>::new();
        let mut count = 0;
        while let Some((path, reference)) = ahead.pop() {
            let Inode { mode, kind } = self.inode(reference)?;
            let mut file;
            let kind = match kind {
                InodeKind::Directory(listing) => {
                    if !directories.insert(reference) {
                        return Err(damaged("a directory is listed twice").into());
                    }
                    let entries = self.entries(&listing)?;
                    count += entries.len();
                    admit(count)?;
                    for (name, reference) in entries.into_iter().rev() {
                        ahead.push((path.join(&name)?, reference));
                    }
                    MemberKind::Directory
                }
                InodeKind::File { layout, names } => match first_names.get(&reference) {
                    Some(first) => MemberKind::HardLink(first.clone()),
                    None => {
                        if names > 1 {
                            first_names.insert(reference, path.clone());
                        }
                        file = FileReader::new(self.0.clone(), layout);
                        MemberKind::File(&mut file)
                    }
                },
                InodeKind::Symlink(target) => MemberKind::Symlink(target),
                InodeKind::Special => MemberKind::Special,
            };
            visit(Member { path, mode, kind })?;
        }
        Ok(())
    }

    fn inode(&self, reference: u64) -> Result<Inode> {
        let start = self.0.inodes_at.saturating_add(reference >> 16);
        let mut fields = self.0.table(start, reference as u16);
        let (inode_type, mode) = (fields.u16()?, Mode::new(fields.u16()?.into()));
        let _owners_time_and_number = fields.array::<12>()?;
        let (basic_type, is_extended) = match inode_type {
            1..=EXTENDED => (inode_type, false),
            _ => (inode_type.saturating_sub(EXTENDED), true),
        };
        let kind = match (basic_type, is_extended) {
            (DIRECTORY, false) => {
                let [block, _links] = [fields.u32()?, fields.u32()?];
                let (size, offset) = (fields.u16()?.into(), fields.u16()?);
                InodeKind::Directory(Listing {
                    block,
                    offset,
                    size,
                })
            }
            (DIRECTORY, true) => {
                let [_links, size] = [fields.u32()?, fields.u32()?];
                let [block, _parent] = [fields.u32()?, fields.u32()?];
                let [_index_count, offset] = [fields.u16()?, fields.u16()?];
                InodeKind::Directory(Listing {
                    block,
                    offset,
                    size,
                })
            }
            (FILE, false) => {
                let (start, tail) = (fields.u32()?.into(), (fields.u32()?, fields.u32()?));
                let size = fields.u32()?.into();
                let layout = Layout::read(&mut fields, self.0.block_size, start, size, tail)?;
                InodeKind::File { layout, names: 1 }
            }
            (FILE, true) => {
                let [start, size, _sparse] = [fields.u64()?, fields.u64()?, fields.u64()?];
                let (names, tail) = (fields.u32()?, (fields.u32()?, fields.u32()?));
                let _xattrs = fields.u32()?;
                let layout = Layout::read(&mut fields, self.0.block_size, start, size, tail)?;
                InodeKind::File { layout, names }
            }
            (SYMLINK, _) => {
                let [_links, length] = [fields.u32()?, fields.u32()?];
                let target = fields.text(length as usize, MAX_TARGET)?;
                InodeKind::Symlink(LinkTarget::from_bytes(&target)?)
            }
            (1..=EXTENDED, _) => InodeKind::Special,
            _ => return Err(damaged("an inode has no known type").into()),
        };
        Ok(Inode { mode, kind })
    }

    /// Each name with its inode's reference, in bytewise order and without repeats.
    fn entries(&self, listing: &Listing) -> Result<Vec<(String, u64)>> {
        let start = self.0.directories_at.saturating_add(listing.block.into());
        let size = listing.size.saturating_sub(DOTS_SIZE);
        let mut fields = self.0.table(start, listing.offset).take(size.into());
        let mut entries: Vec<(String, u64)> = Vec::new();
        while fields.limit() > 0 {
            let [more, block, _number] = [fields.u32()?, fields.u32()?, fields.u32()?];
            if more as usize >= GROUP_ENTRIES {
                return Err(damaged("a directory's header is not valid").into());
            }
            for _ in 0..=more {
                let [offset, _distance, _type] = [fields.u16()?, fields.u16()?, fields.u16()?];
                let length = usize::from(fields.u16()?) + 1;
                let name = entry_name(&fields.text(length, MAX_NAME)?)?;
                if entries.last().is_some_and(|(last, _)| *last >= name) {
                    return Err(damaged("a directory is out of order").into());
                }
                entries.push((name, u64::from(block) << 16 | u64::from(offset)));
            }
            admit(entries.len())?;
        }
        Ok(entries)
    }

    fn find(&self, path: &ImagePath) -> Result<Option<InodeKind>> {
        let mut found = self.inode(self.0.root)?.kind;
        for part in path.parts() {
            let InodeKind::Directory(listing) = found else {
                return Ok(None);
            };
            match self
                .entries(&listing)?
                .iter()
                .find(|(name, _)| name == part)
            {
                Some((_, reference)) => found = self.inode(*reference)?.kind,
                None => return Ok(None),
            }
        }
        Ok(Some(found))
    }
}

fn entry_name(bytes: &[u8]) -> Result<String> {
    if bytes.contains(&b'/') || matches!(bytes, b"." | b"..") {
        return Err(damaged("an entry's name is a path").into());
    }
    Ok(ImagePath::from_bytes(bytes)?.name().to_owned())
}

fn admit(entries: usize) -> Result<()> {
    match entries <= MAX_ENTRIES {
        true => Ok(()),
        false => Err(error!(
            "it has more than the limit of {MAX_ENTRIES} entries"
        )),
    }
}

impl View for Reader {
    fn entry(&self, path: &ImagePath) -> Result<Entry> {
        Ok(match self.find(path)? {
            None => Entry::Absent,
            Some(InodeKind::Directory(_)) => Entry::Directory,
            Some(InodeKind::File { .. } | InodeKind::Special) => Entry::File,
            Some(InodeKind::Symlink(target)) => Entry::Symlink(target),
        })
    }

    fn names(&self, directory: &ImagePath) -> Result<Vec<String>> {
        let Some(InodeKind::Directory(listing)) = self.find(directory)? else {
            return Err(error!("{directory} is not a directory"));
        };
        let entries = self.entries(&listing)?;
        Ok(entries.into_iter().map(|(name, _)| name).collect())
    }

    fn open_file(&self, file: &ImagePath) -> Result<Box<dyn ReadSeek>> {
        match self.find(file)? {
            Some(InodeKind::File { layout, .. }) => {
                Ok(Box::new(FileReader::new(self.0.clone(), layout)))
            }
            _ => Err(error!("{file} is not a file")),
        }
    }
}
