//! Walking and searching any file system, which may be damaged, given a way to read its inodes.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read, Seek, SeekFrom};

use super::bytes::damaged;
use crate::image::tree::view::ReadSeek;
use crate::image::tree::{Entry, ImagePath, LinkTarget, Member, MemberKind, Mode, View, Visitor};
use crate::support::error::{Result, error};

pub const MAX_NAME: usize = 256;
pub const MAX_TARGET: usize = 4096;
/// Listings may overlap, so a small image could otherwise name entries without end.
const MAX_ENTRIES: usize = 1 << 22;

/// An open file system. A reference is whatever number its directories name an inode by.
pub trait Inodes: Send + Sync {
    /// The file system's name, as a recipe has it.
    fn format(&self) -> &'static str;
    /// The compressor's name, as a recipe has it.
    fn compression(&self) -> &'static str;
    fn root(&self) -> u64;
    fn inode(&self, reference: u64) -> Result<Inode<'_>>;
}

pub struct Inode<'a> {
    pub mode: Mode,
    pub kind: InodeKind<'a>,
}

pub enum InodeKind<'a> {
    /// The function lists the directory.
    Directory(Box<dyn FnOnce() -> Result<Entries> + 'a>),
    File {
        pieces: Box<dyn Pieces>,
        names: u32,
    },
    Symlink(LinkTarget),
    Special,
}

/// Each name in a directory with its inode's reference, in bytewise order and without repeats.
#[derive(Default)]
pub struct Entries(Vec<(String, u64)>);

impl Entries {
    pub fn add(&mut self, name: &[u8], reference: u64) -> Result<()> {
        if name.contains(&b'/') || matches!(name, b"" | b"." | b"..") {
            return Err(damaged("an entry's name is a path").into());
        }
        let name = ImagePath::from_bytes(name)?.name().to_owned();
        if self.0.last().is_some_and(|(last, _)| *last >= name) {
            return Err(damaged("a directory is out of order").into());
        }
        self.0.push((name, reference));
        admit(self.0.len())
    }
}

fn admit(entries: usize) -> Result<()> {
    if entries <= MAX_ENTRIES {
        Ok(())
    } else {
        Err(error!(
            "it has more than the limit of {MAX_ENTRIES} entries"
        ))
    }
}

/// A file's bytes, in the pieces that its file system stores.
pub trait Pieces: Send {
    fn size(&self) -> u64;
    /// The piece that holds `position`, which is less than the size, and where that piece starts.
    fn piece_at(&mut self, position: u64) -> io::Result<(u64, Vec<u8>)>;
}

/// Reads from any position, holding one piece at a time.
pub struct FileReader {
    pieces: Box<dyn Pieces>,
    position: u64,
    loaded: (u64, Vec<u8>),
}

impl FileReader {
    pub fn new(pieces: Box<dyn Pieces>) -> Self {
        Self {
            pieces,
            position: 0,
            loaded: (0, Vec::new()),
        }
    }

    fn ahead(&self) -> Option<&[u8]> {
        let (start, piece) = &self.loaded;
        let offset = usize::try_from(self.position.checked_sub(*start)?).ok()?;
        piece.get(offset..).filter(|rest| !rest.is_empty())
    }
}

impl Read for FileReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position >= self.pieces.size() {
            return Ok(0);
        }
        if self.ahead().is_none() {
            self.loaded = self.pieces.piece_at(self.position)?;
        }
        let mut ahead = self.ahead().ok_or_else(|| damaged("a file has a gap"))?;
        let count = ahead.read(buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for FileReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(delta) => self.pieces.size().checked_add_signed(delta),
            SeekFrom::Current(delta) => self.position.checked_add_signed(delta),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

pub struct Files(Box<dyn Inodes>);

impl Files {
    pub fn new(inodes: impl Inodes + 'static) -> Result<Self> {
        if !matches!(inodes.inode(inodes.root())?.kind, InodeKind::Directory(_)) {
            return Err(damaged("its root is no directory").into());
        }
        Ok(Self(Box::new(inodes)))
    }

    pub fn inodes(&self) -> &dyn Inodes {
        &*self.0
    }

    /// Visits the root and all below it, in the order of a tree.
    pub fn walk(&self, visit: &mut Visitor<'_>) -> Result<()> {
        let mut ahead = vec![(ImagePath::root(), self.0.root())];
        let mut directories = HashSet::new();
        let mut first_names = HashMap::<u64, ImagePath>::new();
        let mut count = 0;
        while let Some((path, reference)) = ahead.pop() {
            let Inode { mode, kind } = self.0.inode(reference)?;
            let mut file;
            let kind = match kind {
                InodeKind::Directory(list) => {
                    if !directories.insert(reference) {
                        return Err(damaged("a directory is listed twice").into());
                    }
                    let Entries(entries) = list()?;
                    count += entries.len();
                    admit(count)?;
                    for (name, reference) in entries.into_iter().rev() {
                        ahead.push((path.join(&name)?, reference));
                    }
                    MemberKind::Directory
                }
                InodeKind::File { pieces, names } => match first_names.get(&reference) {
                    Some(first) => MemberKind::HardLink(first.clone()),
                    None => {
                        if names > 1 {
                            first_names.insert(reference, path.clone());
                        }
                        file = FileReader::new(pieces);
                        MemberKind::File(&mut file)
                    }
                },
                InodeKind::Symlink(target) => MemberKind::Symlink(target),
                InodeKind::Special => MemberKind::Special,
            };
            visit(Member::new(path, mode, kind))?;
        }
        Ok(())
    }

    fn find(&self, path: &ImagePath) -> Result<Option<InodeKind<'_>>> {
        let mut found = self.0.inode(self.0.root())?.kind;
        for part in path.parts() {
            let InodeKind::Directory(list) = found else {
                return Ok(None);
            };
            match list()?.0.iter().find(|(name, _)| name == part) {
                Some((_, reference)) => found = self.0.inode(*reference)?.kind,
                None => return Ok(None),
            }
        }
        Ok(Some(found))
    }
}

impl View for Files {
    fn entry(&self, path: &ImagePath) -> Result<Entry> {
        Ok(match self.find(path)? {
            None => Entry::Absent,
            Some(InodeKind::Directory(_)) => Entry::Directory,
            Some(InodeKind::File { .. } | InodeKind::Special) => Entry::File,
            Some(InodeKind::Symlink(target)) => Entry::Symlink(target),
        })
    }

    fn names(&self, directory: &ImagePath) -> Result<Vec<String>> {
        let Some(InodeKind::Directory(list)) = self.find(directory)? else {
            return Err(error!("{directory} is not a directory"));
        };
        Ok(list()?.0.into_iter().map(|(name, _)| name).collect())
    }

    fn open_file(&self, file: &ImagePath) -> Result<Box<dyn ReadSeek>> {
        match self.find(file)? {
            Some(InodeKind::File { pieces, .. }) => Ok(Box::new(FileReader::new(pieces))),
            _ => Err(error!("{file} is not a file")),
        }
    }
}
