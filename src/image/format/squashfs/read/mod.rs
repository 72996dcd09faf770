//! Reading any squashfs 4.0 image, which may be damaged. Only what is asked for is decompressed.

mod blocks;
mod file;

use std::io::Read;
use std::sync::Arc;

use blocks::Blocks;
use file::{Layout, StoredFile};

use super::directory::{DOTS_SIZE, GROUP_ENTRIES};
use super::inode::{DIRECTORY, EXTENDED, FILE, SYMLINK};
use crate::image::format::bytes::{Fields, Region, damaged};
use crate::image::format::reader::{Entries, Inode, InodeKind, Inodes, MAX_NAME, MAX_TARGET};
use crate::image::tree::{LinkTarget, Mode};
use crate::support::error::Result;

pub struct Reader(Arc<Blocks>);

/// Where a directory's entries are in the directory table.
struct Listing {
    block: u32,
    offset: u16,
    size: u32,
}

impl Reader {
    pub fn open(image: &Region) -> Result<Self> {
        Ok(Self(Arc::new(Blocks::open(image)?)))
    }

    fn directory(&self, listing: Listing) -> InodeKind<'_> {
        InodeKind::Directory(Box::new(move || self.entries(&listing)))
    }

    fn file(&self, layout: Layout, names: u32) -> InodeKind<'_> {
        let image = self.0.clone();
        let pieces = Box::new(StoredFile { image, layout });
        InodeKind::File { pieces, names }
    }

    fn entries(&self, listing: &Listing) -> Result<Entries> {
        let start = self.0.directories_at.saturating_add(listing.block.into());
        let size = listing.size.saturating_sub(DOTS_SIZE);
        let mut fields = self.0.table(start, listing.offset).take(size.into());
        let mut entries = Entries::default();
        while fields.limit() > 0 {
            let [more, block, _number] = [fields.u32()?, fields.u32()?, fields.u32()?];
            if more as usize >= GROUP_ENTRIES {
                return Err(damaged("a directory's header is not valid").into());
            }
            for _ in 0..=more {
                let [offset, _distance, _type] = [fields.u16()?, fields.u16()?, fields.u16()?];
                let length = usize::from(fields.u16()?) + 1;
                let name = fields.text(length, MAX_NAME)?;
                entries.add(&name, u64::from(block) << 16 | u64::from(offset))?;
            }
        }
        Ok(entries)
    }
}

impl Inodes for Reader {
    fn format(&self) -> &'static str {
        "squashfs"
    }

    fn compression(&self) -> &'static str {
        self.0.compression
    }

    fn root(&self) -> u64 {
        self.0.root
    }

    fn inode(&self, reference: u64) -> Result<Inode<'_>> {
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
                self.directory(Listing {
                    block,
                    offset,
                    size,
                })
            }
            (DIRECTORY, true) => {
                let [_links, size] = [fields.u32()?, fields.u32()?];
                let [block, _parent] = [fields.u32()?, fields.u32()?];
                let [_index_count, offset] = [fields.u16()?, fields.u16()?];
                self.directory(Listing {
                    block,
                    offset,
                    size,
                })
            }
            (FILE, false) => {
                let (start, tail) = (fields.u32()?.into(), (fields.u32()?, fields.u32()?));
                let size = fields.u32()?.into();
                let layout = Layout::read(&mut fields, self.0.block_size, start, size, tail)?;
                self.file(layout, 1)
            }
            (FILE, true) => {
                let [start, size, _sparse] = [fields.u64()?, fields.u64()?, fields.u64()?];
                let (names, tail) = (fields.u32()?, (fields.u32()?, fields.u32()?));
                let _xattrs = fields.u32()?;
                let layout = Layout::read(&mut fields, self.0.block_size, start, size, tail)?;
                self.file(layout, names)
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
}
