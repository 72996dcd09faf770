//! A `.raw` file, whatever it holds.

use std::fs::File;
use std::path::Path;

use super::bytes::Region;
use super::reader::Files;
use super::verity::Verity;
use super::{erofs, gpt, squashfs};
use crate::image::tree::{MemberKind, View, Visitor};
use crate::support::disk;
use crate::support::error::{Context, Result, error};

const EXT4_MAGIC_AT: u64 = 1080;
const EXT4_MAGIC: &[u8] = &[0x53, 0xef];

/// An open image. Opening reads next to nothing, and so does reading one file through [`Raw::view`].
pub struct Raw {
    files: Files,
    verity: Option<Verity>,
}

impl Raw {
    /// Tells the format by the content.
    pub fn open(path: &Path) -> Result<Self> {
        Self::of_file(disk::open(path)?).context(|| format!("cannot read {}", path.display()))
    }

    fn of_file(file: File) -> Result<Self> {
        let whole = Region::whole(file.try_clone()?)?;
        if let Some(files) = file_system(&whole)? {
            let verity = None;
            return Ok(Self { files, verity });
        }
        let Some(disk) = gpt::Disk::read(&file, &whole)? else {
            return Err(error!("it is not a system extension's image")
                .hint("name a `.raw` file, or a directory that `nodegraft build` made"));
        };
        let files = file_system(&disk.data.region)?.ok_or_else(|| {
            error!("its root partition holds neither squashfs nor EROFS")
                .hint("look at it with `systemd-dissect`")
        })?;
        let verity = Verity::of(disk)?;
        Ok(Self { files, verity })
    }

    /// The file system's name, as a recipe has it.
    pub fn format(&self) -> &'static str {
        self.files.inodes().format()
    }

    /// The compressor's name, as a recipe has it.
    pub fn compression(&self) -> &'static str {
        self.files.inodes().compression()
    }

    /// `None` unless the image has a hash tree.
    pub fn verity(&self) -> Option<&Verity> {
        self.verity.as_ref()
    }

    pub fn view(&self) -> &dyn View {
        &self.files
    }
}

fn file_system(image: &Region) -> Result<Option<Files>> {
    if image.has(0, squashfs::MAGIC)? {
        return Files::new(squashfs::Reader::open(image)?).map(Some);
    }
    if image.has(erofs::SUPERBLOCK_AT as u64, erofs::MAGIC)? {
        return Files::new(erofs::Reader::open(image)?).map(Some);
    }
    if image.has(EXT4_MAGIC_AT, EXT4_MAGIC)? {
        return Err(error!("it is an ext4 image, which nodegraft does not read")
            .hint("look at it with `systemd-dissect`"));
    }
    Ok(None)
}

/// Streams the members of a `.raw` file: the root, then each directory just before what it holds.
pub fn walk(path: &Path, visit: &mut Visitor<'_>) -> Result<()> {
    let walked = Raw::open(path)?.files.walk(visit);
    walked.context(|| format!("cannot read {}", path.display()))
}

/// Whether any file of a `.raw` file is kept from other users.
pub fn has_private_file(path: &Path) -> Result<bool> {
    let mut is_found = false;
    walk(path, &mut |member| {
        is_found |= matches!(member.kind, MemberKind::File(_)) && member.mode.bits() & 0o004 == 0;
        Ok(())
    })?;
    Ok(is_found)
}
