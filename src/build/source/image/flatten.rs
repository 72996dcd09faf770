//! Lays an image's layers over each other, as a container runtime would.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use crate::build::source::payload::{Part, Payload};
use crate::image::store::{PreparedEntry, PreparedKind, Shape};
use crate::image::tree::view::follow;
use crate::image::tree::{Entry, ImagePath};
use crate::support::error::Result;

const WHITEOUT: &str = ".wh.";
/// What follows [`WHITEOUT`] in the name that empties a folder.
const OPAQUE: &str = ".wh..opq";

type Entries = BTreeMap<ImagePath, PreparedEntry>;

/// Leaves one part for all tar layers, before those that are single files.
pub fn flatten(payload: &mut Payload) -> Result<()> {
    let mut entries = Entries::new();
    for layer in payload
        .parts
        .extract_if(.., |part| part.shape != Shape::Plain)
    {
        apply(&mut entries, layer.entries)?;
    }
    payload.parts.insert(
        0,
        Part {
            shape: Shape::Archive,
            entries,
            control: Entries::new(),
            passed_over: Vec::new(),
            private: BTreeSet::new(),
        },
    );
    Ok(())
}

fn apply(lower: &mut Entries, layer: Entries) -> Result<()> {
    // Whiteouts act on lower layers only, wherever they stand in the tar.
    for path in layer.keys() {
        let (Some(hidden), Some(parent)) = (path.name().strip_prefix(WHITEOUT), path.parent())
        else {
            continue;
        };
        let is_made_anew = layer.get(&parent).is_some_and(is_directory);
        let parent = if is_made_anew {
            real_path(lower, &parent)?
        } else {
            real_folder(lower, &parent)?
        };
        if hidden == OPAQUE {
            clear(lower, &parent);
        } else if !matches!(hidden, "" | "." | "..") {
            let hidden = parent.join(hidden)?;
            clear(lower, &hidden);
            lower.remove(&hidden);
        }
    }
    for (path, entry) in layer {
        if path.parts().any(|part| part.starts_with(WHITEOUT)) {
            continue;
        }
        let path = real_path(lower, &path)?;
        if !is_directory(&entry) {
            clear(lower, &path);
        }
        // A layer need not list a folder that takes a file's place.
        for ancestor in path.ancestors() {
            if lower
                .get(&ancestor)
                .is_some_and(|entry| !is_directory(entry))
            {
                lower.remove(&ancestor);
            }
        }
        lower.insert(path, entry);
    }
    Ok(())
}

fn is_directory(entry: &PreparedEntry) -> bool {
    matches!(entry.kind, PreparedKind::Directory)
}

fn real_folder(entries: &Entries, folder: &ImagePath) -> Result<ImagePath> {
    follow(&ImagePath::root(), folder.as_str(), |path| {
        Ok(match entries.get(path).map(|entry| &entry.kind) {
            Some(PreparedKind::Symlink(target)) => Entry::Symlink(target.clone()),
            _ => Entry::Absent,
        })
    })
}

/// A link in the last part is not followed.
fn real_path(entries: &Entries, path: &ImagePath) -> Result<ImagePath> {
    match path.parent() {
        Some(parent) => real_folder(entries, &parent)?.join(path.name()),
        None => Ok(path.clone()),
    }
}

/// Removes all below `folder`.
fn clear(entries: &mut Entries, folder: &ImagePath) {
    let after = entries.range((Bound::Excluded(folder), Bound::Unbounded));
    let inside: Vec<_> = after
        .map(|(path, _)| path.clone())
        .take_while(|path| path.is_within(folder))
        .collect();
    for path in inside {
        entries.remove(&path);
    }
}
