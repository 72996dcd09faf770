//! Lays an image's layers over each other, as containerd does.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use crate::build::source::payload::{Part, Payload};
use crate::image::store::{PreparedEntry, PreparedKind, Shape};
use crate::image::tree::view::DirectoryResolver;
use crate::image::tree::{Entry, ImagePath};
use crate::support::error::{Result, error};

const WHITEOUT: &str = ".wh.";
/// This follows [`WHITEOUT`] in the name that empties a directory.
const OPAQUE: &str = ".wh..opq";
/// eStargz adds these files to a layer, for lazy pulling.
const ESTARGZ_FILES: [&str; 3] = [
    "/stargz.index.json",
    "/.prefetch.landmark",
    "/.no.prefetch.landmark",
];

type Entries = BTreeMap<ImagePath, PreparedEntry>;

/// Turns all layers into one part, which comes before the named files and directories of an artifact.
pub fn flatten(payload: &mut Payload) -> Result<()> {
    let mut root = Flattened::default();
    for layer in payload
        .parts
        .extract_if(.., |part| part.shape == Shape::Layer)
    {
        root.apply(layer.entries)?;
    }
    let part = Part {
        shape: Shape::Archive,
        entries: root.entries,
        control: Entries::new(),
        passed_over: Vec::new(),
        private: BTreeSet::new(),
    };
    payload.parts.insert(0, part);
    Ok(())
}

/// The layers so far. No path leads through a link, and only a directory has entries below it.
#[derive(Default)]
struct Flattened {
    entries: Entries,
    directories: DirectoryResolver,
}

impl Flattened {
    fn apply(&mut self, mut layer: Entries) -> Result<()> {
        // Hard links come first, since the same layer may delete or replace what they link to.
        for (path, entry) in &mut layer {
            if let PreparedKind::LowerLink(target) = &entry.kind {
                *entry = self.linked_entry(path, target)?;
            }
        }
        self.apply_whiteouts(&layer)?;
        for (path, entry) in layer {
            let is_whiteout = path.parts().any(|part| part.starts_with(WHITEOUT));
            if !is_whiteout && !ESTARGZ_FILES.contains(&path.as_str()) {
                self.insert(&path, entry)?;
            }
        }
        Ok(())
    }

    fn linked_entry(&mut self, link: &ImagePath, target: &ImagePath) -> Result<PreparedEntry> {
        let real = self.real_path(target)?;
        match self.entries.get(&real) {
            Some(entry) if !is_directory(entry) => Ok(entry.clone()),
            _ => Err(error!(
                "{link} is a hard link to {target}, which is no file of its layer or of a lower one"
            )),
        }
    }

    /// Whiteouts act on lower layers only, wherever they stand in the tar.
    fn apply_whiteouts(&mut self, layer: &Entries) -> Result<()> {
        for path in layer.keys() {
            let Some(hidden) = path.name().strip_prefix(WHITEOUT) else {
                continue;
            };
            let parent = path.parent().unwrap_or_else(ImagePath::root);
            let is_made_anew = layer.get(&parent).is_some_and(is_directory);
            let parent = if is_made_anew {
                self.real_path(&parent)?
            } else {
                self.real_directory(&parent)?
            };
            if hidden == OPAQUE {
                self.remove_below(&parent);
            } else if !matches!(hidden, "" | "." | "..") {
                let hidden = parent.join(hidden)?;
                self.remove_below(&hidden);
                self.remove(&hidden);
            }
        }
        Ok(())
    }

    fn insert(&mut self, path: &ImagePath, entry: PreparedEntry) -> Result<()> {
        let path = self.real_path(path)?;
        if !is_directory(&entry) {
            self.remove_below(&path);
        }
        self.remove(&path);
        // A layer need not list a directory that takes a file's place. Such a file has nothing below
        // it, so it sorts right before the new entry.
        if let Some((previous, found)) = self.entries.range(..&path).next_back()
            && path.is_within(previous)
            && !is_directory(found)
        {
            self.remove(&previous.clone());
        }
        if matches!(entry.kind, PreparedKind::Symlink(_)) {
            self.directories.note_change(&path);
        }
        self.entries.insert(path, entry);
        Ok(())
    }

    fn remove(&mut self, path: &ImagePath) {
        let removed = self.entries.remove(path);
        if removed.is_some_and(|entry| matches!(entry.kind, PreparedKind::Symlink(_))) {
            self.directories.note_change(path);
        }
    }

    fn remove_below(&mut self, directory: &ImagePath) {
        let after = self
            .entries
            .range((Bound::Excluded(directory), Bound::Unbounded));
        let inside = after
            .map(|(path, _)| path)
            .take_while(|path| path.is_within(directory));
        for path in inside.cloned().collect::<Vec<_>>() {
            self.remove(&path);
        }
    }

    fn real_directory(&mut self, directory: &ImagePath) -> Result<ImagePath> {
        self.directories.resolve(directory, |path| {
            Ok(match self.entries.get(path).map(|entry| &entry.kind) {
                Some(PreparedKind::Symlink(target)) => Entry::Symlink(target.clone()),
                _ => Entry::Absent,
            })
        })
    }

    /// A link in the last part is not followed.
    fn real_path(&mut self, path: &ImagePath) -> Result<ImagePath> {
        match path.parent() {
            Some(parent) => self.real_directory(&parent)?.join(path.name()),
            None => Ok(path.clone()),
        }
    }
}

fn is_directory(entry: &PreparedEntry) -> bool {
    matches!(entry.kind, PreparedKind::Directory)
}
