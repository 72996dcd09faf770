//! What a source holds once it is read, before any of it is placed.

use std::collections::{BTreeMap, BTreeSet};

use sha2::Digest as _;

use super::select::Selector;
use crate::extension::manifest;
use crate::image::archive::CONTROL_DIRECTORY;
use crate::image::store::{PreparedEntry, PreparedKind, PreparedSource, Shape};
use crate::image::tree::{Content, ImagePath, Mode};
use crate::support::digest::{Checksum, Sha256};
use crate::support::error::Result;

#[derive(Default)]
pub struct Payload {
    pub parts: Vec<Part>,
    pub inputs: Vec<manifest::Input>,
}

/// One input's entries.
pub struct Part {
    pub shape: Shape,
    pub entries: BTreeMap<ImagePath, PreparedEntry>,
    /// A deb's `control` file and maintainer scripts, which are never placed.
    pub control: BTreeMap<ImagePath, PreparedEntry>,
    /// What the input also has: its excluded entries, and those of a directory that no rule takes.
    pub passed_over: Vec<ImagePath>,
    /// The local files and directories that other users may not read. Their entries do not show it.
    pub private: BTreeSet<ImagePath>,
}

impl Payload {
    /// The path of each entry that is not a directory.
    pub fn leaves(&self) -> impl Iterator<Item = &ImagePath> {
        let entries = self.parts.iter().flat_map(|part| &part.entries);
        entries.filter_map(|(path, entry)| match entry.kind {
            PreparedKind::Directory => None,
            _ => Some(path),
        })
    }
}

impl Part {
    /// A prepared source knows neither the name nor the mode of a plain file, so they are given here.
    /// Without a mode, programs and scripts are executable.
    pub fn new(prepared: PreparedSource, name: &str, mode: Option<Mode>) -> Result<Self> {
        let PreparedSource { shape, mut entries } = prepared;
        if shape == Shape::Plain
            && let Some((_, mut entry)) = entries.pop_first()
        {
            let is_program = entry.content().is_some_and(Content::is_program);
            entry.mode = mode.unwrap_or(if is_program {
                Mode::EXECUTABLE
            } else {
                Mode::FILE
            });
            let name = if name.is_empty() { "download" } else { name };
            entries.insert(name.parse()?, entry);
        } else {
            entries.retain(|path, entry| !is_litter(path, entry));
        }
        let is_control = |path: &ImagePath, _: &mut PreparedEntry| {
            shape == Shape::Package && path.is_within(CONTROL_DIRECTORY)
        };
        Ok(Self {
            shape,
            control: entries.extract_if(.., is_control).collect(),
            entries,
            passed_over: Vec::new(),
            private: BTreeSet::new(),
        })
    }

    pub fn exclude(&mut self, selector: &Selector) {
        let excluded = self
            .entries
            .extract_if(.., |path, _| selector.excludes(path));
        self.passed_over.extend(excluded.map(|(path, _)| path));
    }

    /// Whether the source keeps an entry from other users by a mode that the image does not carry over.
    pub fn is_private(&self, path: &ImagePath, entry: &PreparedEntry) -> bool {
        let is_directory = matches!(entry.kind, PreparedKind::Directory) && !path.is_root();
        self.private.contains(path) || (is_directory && entry.mode.is_private())
    }

    pub fn into_paths(self) -> impl Iterator<Item = ImagePath> {
        self.entries.into_keys().chain(self.passed_over)
    }

    /// A digest of the names, modes and contents, with the files' total size.
    pub fn checksum(&self) -> Checksum {
        let mut listing = sha2::Sha256::new();
        for (path, PreparedEntry { mode, kind }) in &self.entries {
            listing.update(match kind {
                PreparedKind::File(content) => {
                    format!("{path}\0file {mode} {}\0", content.sha256())
                }
                PreparedKind::Symlink(target) => format!("{path}\0link {target}\0"),
                PreparedKind::Directory => format!("{path}\0folder\0"),
                PreparedKind::LowerLink(_) | PreparedKind::Special => format!("{path}\0special\0"),
            });
        }
        Checksum {
            size: self.unpacked_bytes(),
            sha256: Sha256(listing.finalize().into()),
        }
    }

    pub fn unpacked_bytes(&self) -> u64 {
        self.entries
            .values()
            .filter_map(PreparedEntry::content)
            .map(Content::size)
            .sum()
    }
}

/// Whether the entry is one that macOS leaves in directories and archives.
fn is_litter(path: &ImagePath, entry: &PreparedEntry) -> bool {
    const APPLE_DOUBLE: [u8; 4] = [0, 5, 0x16, 7];
    path.name() == ".DS_Store"
        || (path.name().starts_with("._")
            && entry.content().map(Content::magic) == Some(APPLE_DOUBLE))
        || path.parts().any(|part| part == "__MACOSX")
}
