//! Reading an EROFS image, which may be damaged: ours, and what `mkfs.erofs` writes plain or with lz4.

mod compressed;
mod placement;
mod plain;

use std::io;

use compressed::CompressedFile;
use placement::{Placement, address};
use plain::{ChunkedFile, FlatFile};

use super::directory::ENTRY_SIZE;
use super::inode::{
    COMPACT_SIZE, COMPRESSED, DIRECTORY, EXTENDED_SIZE, FILE, IN_BLOCKS, INLINE, SYMLINK,
};
use super::{BLOCK, COMPATIBLE_CHECKSUM, FEATURE_ZERO_PADDING, SLOT, SUPERBLOCK_AT, xattr};
use crate::image::format::bytes::{Fields, Region, cut_short, damaged};
use crate::image::format::reader::{
    Entries, FileReader, Inode, InodeKind, Inodes, MAX_NAME, MAX_TARGET, Pieces,
};
use crate::image::tree::{LinkTarget, Mode};
use crate::support::error::{Error, Result, error};

/// The superblock lists its compressors, and an extent may take several blocks.
const FEATURE_COMPRESSORS: u32 = 0x02;
const FEATURE_CHUNKS: u32 = 0x04;
const FEATURE_INLINE_EXTENTS: u32 = 0x10;
const FEATURE_XATTR_PREFIXES: u32 = 0x40;
const READABLE_FEATURES: u32 = FEATURE_ZERO_PADDING
    | FEATURE_COMPRESSORS
    | FEATURE_CHUNKS
    | FEATURE_INLINE_EXTENTS
    | FEATURE_XATTR_PREFIXES;
const ONLY_LZ4: u16 = 1;

const COMPRESSED_WITH_PACKED_INDEX: u16 = 3;
const IN_CHUNKS: u16 = 4;
const FILE_TYPE: u16 = 0o170000;
/// This limit of 1 TiB bounds the zeros that a false size can claim.
const MAX_FILE_SIZE: u64 = 1 << 40;

pub struct Reader {
    image: Region,
    root: u64,
    inodes_at: u64,
    is_zero_padded: bool,
    compression: &'static str,
}

fn unreadable(what: &str) -> Error {
    error!("it is EROFS with {what}, which nodegraft does not read")
        .hint("unpack it with `fsck.erofs --extract=DIR`")
}

impl Reader {
    pub fn open(image: &Region) -> Result<Self> {
        let superblock = image.read(SUPERBLOCK_AT as u64, BLOCK - SUPERBLOCK_AT);
        let mut superblock = superblock.map_err(|_| cut_short())?;
        let mut fields = &superblock[..];
        let [_magic, checksum, compatible] = [fields.u32()?, fields.u32()?, fields.u32()?];
        let ([block_log, _extra_slots], root) = (fields.array()?, fields.u16()?);
        let _inode_count_and_time = fields.array::<20>()?;
        let [blocks, inodes_at, _xattrs_at] = [fields.u32()?, fields.u32()?, fields.u32()?];
        let _uuid_and_label = fields.array::<32>()?;
        let (features, compressors) = (fields.u32()?, fields.u16()?);
        if u32::from(block_log) != BLOCK.ilog2() {
            return Err(unreadable("blocks of another size than 4096 bytes"));
        }
        superblock[4..8].fill(0);
        if compatible & COMPATIBLE_CHECKSUM != 0 && checksum != super::checksum(&superblock) {
            return Err(damaged("its superblock has the wrong checksum").into());
        }
        if features & FEATURE_COMPRESSORS != 0 && compressors & !ONLY_LZ4 != 0 {
            return Err(unreadable("another compressor than lz4"));
        }
        if features & !READABLE_FEATURES != 0 {
            return Err(unreadable("fragments, extra devices or a later feature"));
        }
        Ok(Self {
            image: image.part(0, address(blocks)).map_err(|_| cut_short())?,
            root: root.into(),
            inodes_at: address(inodes_at),
            is_zero_padded: features & FEATURE_ZERO_PADDING != 0,
            // Without a list of compressors the field holds lz4's reach, if there is any lz4.
            compression: if compressors == 0 { "none" } else { "lz4" },
        })
    }

    fn pieces(&self, content: Placement) -> Result<Box<dyn Pieces>> {
        let image = self.image.clone();
        Ok(match content.layout {
            _ if content.size > MAX_FILE_SIZE => {
                return Err(damaged("a file is impossibly large").into());
            }
            IN_BLOCKS | INLINE => Box::new(FlatFile { image, content }),
            IN_CHUNKS => Box::new(ChunkedFile { image, content }),
            COMPRESSED | COMPRESSED_WITH_PACKED_INDEX if self.is_zero_padded => {
                Box::new(CompressedFile::open(image, content)?)
            }
            COMPRESSED | COMPRESSED_WITH_PACKED_INDEX => {
                return Err(unreadable("the compression of before Linux 5.3"));
            }
            _ => return Err(damaged("an inode has no known layout").into()),
        })
    }

    fn entries(&self, content: Placement) -> Result<Entries> {
        if content.size > self.image.size() {
            return Err(damaged("a directory is impossibly large").into());
        }
        let mut file = FileReader::new(self.pieces(content)?);
        let mut entries = Entries::default();
        for start in (0..content.size).step_by(BLOCK) {
            let block = file.text((content.size - start).min(BLOCK as u64) as usize, BLOCK)?;
            for (name, slot) in block_entries(&block)? {
                if !matches!(name, b"." | b"..") {
                    entries.add(name, slot)?;
                }
            }
        }
        Ok(entries)
    }
}

fn block_entries(block: &[u8]) -> io::Result<Vec<(&[u8], u64)>> {
    let invalid = || damaged("a directory's block is not valid");
    let (mut fields, mut starts) = (block, Vec::new());
    // The entries end where the first name starts.
    while starts
        .first()
        .is_none_or(|(first, _)| (starts.len() + 1) * ENTRY_SIZE <= *first)
    {
        let entry = fields.array::<ENTRY_SIZE>().map_err(|_| invalid())?;
        let mut entry = &entry[..];
        let slot = entry.u64()?;
        starts.push((usize::from(entry.u16()?), slot));
    }
    let ends = starts.iter().skip(1).map(|(start, _)| *start);
    let entry = |(&(start, slot), end): (&(usize, u64), usize)| {
        let name = block.get(start..end)?.split(|byte| *byte == 0).next()?;
        (name.len() < MAX_NAME).then_some((name, slot))
    };
    let entries = starts.iter().zip(ends.chain([block.len()])).map(entry);
    entries.collect::<Option<_>>().ok_or_else(invalid)
}

impl Inodes for Reader {
    fn format(&self) -> &'static str {
        "erofs"
    }

    fn compression(&self) -> &'static str {
        self.compression
    }

    fn root(&self) -> u64 {
        self.root
    }

    fn inode(&self, slot: u64) -> Result<Inode<'_>> {
        let at = self.inodes_at.saturating_add(slot.saturating_mul(SLOT));
        let mut bytes = self.image.read(at, COMPACT_SIZE as usize)?;
        let is_extended = bytes.as_slice().u16()? & 1 != 0;
        if is_extended {
            bytes = self.image.read(at, EXTENDED_SIZE as usize)?;
        }
        let mut fields = &bytes[..];
        let [format, xattrs, mode] = [fields.u16()?, fields.u16()?, fields.u16()?];
        let (mut names, mut size) = (u32::from(fields.u16()?), fields.u64()?);
        let place = fields.u32()?;
        if is_extended {
            let _number_owners_and_time = fields.array::<24>()?;
            names = fields.u32()?;
        } else {
            size &= u64::from(u32::MAX);
        }
        let content = Placement {
            layout: format >> 1 & 7,
            size,
            place,
            after_inode: at + bytes.len() as u64 + xattr::size_of_count(xattrs),
        };
        let kind = match mode & FILE_TYPE {
            DIRECTORY => InodeKind::Directory(Box::new(move || self.entries(content))),
            FILE => InodeKind::File {
                pieces: self.pieces(content)?,
                names,
            },
            SYMLINK => {
                let mut file = FileReader::new(self.pieces(content)?);
                let length = usize::try_from(size).unwrap_or(usize::MAX);
                InodeKind::Symlink(LinkTarget::from_bytes(&file.text(length, MAX_TARGET)?)?)
            }
            _ => InodeKind::Special,
        };
        let mode = Mode::new(mode.into());
        Ok(Inode { mode, kind })
    }
}
