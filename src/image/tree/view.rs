//! Looking into a root file system one path at a time, with its links kept inside it.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::{self, Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::{ImagePath, Kind, LinkTarget, Tree};
use crate::support::disk;
use crate::support::error::{Context, Result, error, optional};
use crate::support::text;

/// Linux's `MAXSYMLINKS`.
const MAX_LINKS: usize = 40;

/// What stands at a path.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Entry {
    Absent,
    Directory,
    File,
    Symlink(LinkTarget),
}

pub trait ReadSeek: Read + Seek + Send {}
impl<T: Read + Seek + Send> ReadSeek for T {}

/// A root file system. The three required methods take paths that lead through no link.
pub trait View: Send + Sync {
    fn entry(&self, path: &ImagePath) -> Result<Entry>;
    /// The names in a directory, in order.
    fn names(&self, directory: &ImagePath) -> Result<Vec<String>>;
    fn open_file(&self, file: &ImagePath) -> Result<Box<dyn ReadSeek>>;

    /// Where `path` leads, and what is there.
    fn locate(&self, path: &ImagePath) -> Result<(ImagePath, Entry)> {
        let real = follow(&ImagePath::root(), path.as_str(), |path| self.entry(path))?;
        let entry = self.entry(&real)?;
        Ok((real, entry))
    }

    /// Opens the regular file that `path` leads to, if there is one.
    fn open(&self, path: &ImagePath) -> Result<Option<Box<dyn ReadSeek>>> {
        match self.locate(path)? {
            (real, Entry::File) => self.open_file(&real).map(Some),
            _ => Ok(None),
        }
    }

    /// The bytes of the regular file that `path` leads to, if there is one.
    fn read(&self, path: &ImagePath, limit: u64) -> Result<Option<Vec<u8>>> {
        let bytes = self.open(path)?.map(|file| text::read_limited(file, limit));
        bytes.transpose().context(|| format!("cannot read {path}"))
    }

    /// Like [`View::read`], for text in any usual encoding.
    fn read_text(&self, path: &ImagePath, limit: u64) -> Result<Option<String>> {
        let text = self.read(path, limit)?.map(|bytes| text::decode(&bytes));
        text.transpose().context(|| format!("cannot read {path}"))
    }

    /// The paths in the directory that `path` leads to; none if there is no such directory.
    fn list(&self, path: &ImagePath) -> Result<Vec<ImagePath>> {
        match self.locate(path)? {
            (real, Entry::Directory) => self
                .names(&real)?
                .iter()
                .map(|name| path.join(name))
                .collect(),
            _ => Ok(Vec::new()),
        }
    }
}

/// Resolves `target` from `directory` as the kernel would inside the root that `entry` describes.
/// Parts that do not exist are kept as they are.
pub fn follow(
    directory: &ImagePath,
    target: &str,
    mut entry: impl FnMut(&ImagePath) -> Result<Entry>,
) -> Result<ImagePath> {
    let mut reached = directory.clone();
    let mut ahead = Vec::new();
    let mut turn = Some(target.to_owned());
    let mut links = 0;
    loop {
        if let Some(target) = turn.take() {
            if target.starts_with('/') {
                reached = ImagePath::root();
            }
            ahead.extend(target.rsplit('/').map(str::to_owned));
        }
        match ahead.pop().as_deref() {
            None => return Ok(reached),
            Some("" | ".") => {}
            Some("..") => reached = reached.parent().unwrap_or(reached),
            Some(name) => {
                let next = reached.join(name)?;
                match entry(&next)? {
                    Entry::Symlink(_) if links == MAX_LINKS => {
                        return Err(error!("the links at {next} form a loop"));
                    }
                    Entry::Symlink(target) => {
                        links += 1;
                        turn = Some(target.to_string());
                    }
                    _ => reached = next,
                }
            }
        }
    }
}

/// Finds where directories lead, and remembers the answers. A directory then costs one step from
/// its parent, however deep it lies.
#[derive(Default)]
pub struct DirectoryResolver {
    known: HashMap<ImagePath, ImagePath>,
    /// The paths whose entries the known answers rest on.
    consulted: HashSet<ImagePath>,
}

impl DirectoryResolver {
    /// Where `directory` leads inside the root that `entry` describes. See [`follow`].
    pub fn resolve(
        &mut self,
        directory: &ImagePath,
        entry: impl Fn(&ImagePath) -> Result<Entry>,
    ) -> Result<ImagePath> {
        let mut real = ImagePath::root();
        let mut unknown = Vec::new();
        let mut next = Some(directory.clone());
        while let Some(step) = next {
            if let Some(known) = self.known.get(&step) {
                real = known.clone();
                break;
            }
            next = step.parent();
            unknown.push(step);
        }
        for step in unknown.into_iter().rev() {
            real = follow(&real, step.name(), |path| {
                self.consulted.insert(path.clone());
                entry(path)
            })?;
            self.known.insert(step, real.clone());
        }
        Ok(real)
    }

    /// Must be called whenever a link appears or goes at `path`, or all below `path` is removed.
    pub fn note_change(&mut self, path: &ImagePath) {
        if self.consulted.contains(path) {
            *self = Self::default();
        }
    }
}

/// A root file system in a directory of this machine.
pub struct DirectoryView(pub PathBuf);

impl View for DirectoryView {
    fn entry(&self, path: &ImagePath) -> Result<Entry> {
        let file = self.0.join(path.relative());
        let metadata = match fs::symlink_metadata(&file) {
            Err(cause) if cause.kind() == io::ErrorKind::NotADirectory => None,
            result => optional(result.map_err(|cause| disk::failure("read", &file, cause)))?,
        };
        Ok(match metadata {
            None => Entry::Absent,
            Some(metadata) if metadata.is_dir() => Entry::Directory,
            Some(metadata) if metadata.is_symlink() => {
                let target =
                    fs::read_link(&file).map_err(|cause| disk::failure("read", &file, cause))?;
                Entry::Symlink(LinkTarget::from_bytes(target.as_os_str().as_bytes())?)
            }
            Some(_) => Entry::File,
        })
    }

    fn names(&self, directory: &ImagePath) -> Result<Vec<String>> {
        let paths = disk::list(&self.0.join(directory.relative()))?;
        let names = paths.iter().filter_map(|path| path.file_name()?.to_str());
        Ok(names.map(str::to_owned).collect())
    }

    fn open_file(&self, file: &ImagePath) -> Result<Box<dyn ReadSeek>> {
        Ok(Box::new(disk::open(&self.0.join(file.relative()))?))
    }
}

impl View for Tree {
    fn entry(&self, path: &ImagePath) -> Result<Entry> {
        Ok(match self.get(path).map(|node| &node.kind) {
            None => Entry::Absent,
            Some(Kind::Directory) => Entry::Directory,
            Some(Kind::File(_)) => Entry::File,
            Some(Kind::Symlink(target)) => Entry::Symlink(target.clone()),
        })
    }

    fn names(&self, directory: &ImagePath) -> Result<Vec<String>> {
        Ok(self
            .children(directory)
            .map(|(path, _)| path.name().to_owned())
            .collect())
    }

    fn open_file(&self, file: &ImagePath) -> Result<Box<dyn ReadSeek>> {
        match self.get(file).and_then(|node| node.content()) {
            Some(content) => Ok(Box::new(content.reader())),
            None => Err(error!("{file} is not a file")),
        }
    }
}
