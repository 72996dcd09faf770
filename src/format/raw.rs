//! A `.raw` file, whatever it holds.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::squashfs;
use crate::disk;
use crate::error::{Context, Result, error};
use crate::tree::{View, Visitor};

/// How much of a file's start tells its format.
const HEAD_SIZE: u64 = 2048;
/// What systemd mounts and nodegraft does not read, each with its magic number's offset.
const UNREADABLE: [(&str, usize, &[u8]); 3] = [
    ("a disk image with partitions", 512, b"EFI PART"),
    ("an EROFS image", 1024, &[0xe2, 0xe1, 0xf5, 0xe0]),
    ("an ext4 image", 1080, &[0x53, 0xef]),
];

/// An open image. Opening reads next to nothing, and so does reading one file through [`Raw::view`].
pub enum Raw {
    Squashfs(squashfs::Reader),
}

impl Raw {
    /// Tells the format by the content.
    pub fn open(path: &Path) -> Result<Self> {
        Self::of_file(disk::open(path)?).context(|| format!("cannot read {}", path.display()))
    }

    fn of_file(file: File) -> Result<Self> {
        let mut head = Vec::new();
        (&file).take(HEAD_SIZE).read_to_end(&mut head)?;
        let has = |offset: usize, magic| {
            head.get(offset..)
                .is_some_and(|rest| rest.starts_with(magic))
        };
        if has(0, squashfs::MAGIC) {
            return squashfs::Reader::open(file).map(Self::Squashfs);
        }
        Err(
            match UNREADABLE
                .iter()
                .find(|(_, offset, magic)| has(*offset, magic))
            {
                Some((what, ..)) => error!("it is {what}, which this nodegraft does not read")
                    .hint("look at it with `systemd-dissect`"),
                None => error!("it is not a system extension's image")
                    .hint("name a `.raw` file, or a folder that `nodegraft build` made"),
            },
        )
    }

    /// The file system's name, as a recipe has it.
    pub fn format(&self) -> &'static str {
        let Self::Squashfs(_) = self;
        "squashfs"
    }

    /// The compressor's name, as a recipe has it.
    pub fn compression(&self) -> &'static str {
        let Self::Squashfs(reader) = self;
        reader.compression()
    }

    pub fn view(&self) -> &dyn View {
        let Self::Squashfs(reader) = self;
        reader
    }
}

/// Streams the members of a `.raw` file: the root, then each directory just before what it holds.
pub fn walk(path: &Path, visit: &mut Visitor<'_>) -> Result<()> {
    let Raw::Squashfs(reader) = Raw::open(path)?;
    reader
        .walk(visit)
        .context(|| format!("cannot read {}", path.display()))
}
