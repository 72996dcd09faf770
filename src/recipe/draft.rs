//! Recipe files with some of their values replaced, and every other byte as it was.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs;
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

use super::extends::MAX_FILE_SIZE;
use super::node::YamlNode;
use crate::support::disk::{self, Replacement};
use crate::support::error::{Context, Location, Result, SourceText, error};
use crate::support::text;

/// A part of one scalar in a recipe file. An alias has the spot of its anchor.
#[derive(Clone)]
pub struct Spot {
    pub at: Location,
    scalar: String,
    part: Range<usize>,
}

/// What a spot is known by, whichever recipe and whichever path led to it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct SpotId {
    file: PathBuf,
    scalar: usize,
    part: usize,
}

impl Spot {
    pub(super) fn whole(node: &YamlNode) -> Self {
        let scalar = node.text().trim().to_owned();
        Self {
            at: node.at.clone(),
            part: 0..scalar.len(),
            scalar,
        }
    }

    /// Narrows the spot to the last place where it has `text`.
    pub(super) fn narrowed(mut self, text: &str) -> Option<Self> {
        let start = self.part.start + self.text().rfind(text)?;
        self.part = start..start + text.len();
        Some(self)
    }

    pub fn text(&self) -> &str {
        &self.scalar[self.part.clone()]
    }

    pub fn id(&self) -> SpotId {
        SpotId {
            file: disk::through_links(&self.at.file.path),
            scalar: self.at.span.start,
            part: self.part.start,
        }
    }

    /// Where the spot is in its file's text, whose scalar may have quotes around it.
    fn range_in(&self, text: &str) -> Result<Range<usize>> {
        let written = text.get(self.at.span.clone()).unwrap_or_default();
        let offset = written.rfind(&self.scalar).ok_or_else(|| {
            error!("nodegraft cannot rewrite this value")
                .at(&self.at)
                .hint("write it on one line, with no escapes")
        })?;
        let start = self.at.span.start + offset;
        Ok(start + self.part.start..start + self.part.end)
    }
}

/// The new text of each of some spots.
#[derive(Default)]
pub struct Edits(BTreeMap<SpotId, (Spot, String)>);

impl Edits {
    pub fn set(&mut self, spot: &Spot, text: &str) -> Result<()> {
        let edit = || (spot.clone(), text.to_owned());
        let (_, known) = self.0.entry(spot.id()).or_insert_with(edit);
        if known != text {
            return Err(error!("this value would have to become both `{known}` and `{text}`")
                .at(&spot.at)
                .hint("write it separately for each source, recipe or architecture that shares it"));
        }
        Ok(())
    }
}

/// The files by their real paths. Nothing on the disk changes until [`Draft::commit`].
#[derive(Default)]
pub struct Draft(BTreeMap<PathBuf, DraftFile>);

struct DraftFile {
    /// The path by which it was first named.
    path: PathBuf,
    stored: Vec<u8>,
    edited: Vec<u8>,
}

impl Draft {
    /// The texts of a recipe's files, with the edits so far.
    pub fn texts(&mut self, paths: &[PathBuf]) -> Result<Vec<Arc<SourceText>>> {
        let mut texts = Vec::new();
        for path in paths {
            let file = match self.0.entry(disk::through_links(path)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(slot) => {
                    let stored = read(path)?;
                    slot.insert(DraftFile {
                        path: path.clone(),
                        edited: stored.clone(),
                        stored,
                    })
                }
            };
            texts.push(Arc::new(SourceText {
                path: path.clone(),
                text: text::decode(&file.edited)?,
            }));
        }
        Ok(texts)
    }

    /// The spots must come from the texts as they are now.
    pub fn apply(&mut self, edits: &Edits) -> Result<()> {
        for (real_path, file) in &mut self.0 {
            let text = text::decode(&file.edited)?;
            // The last edit goes first, so that the places of the others stay right.
            for (_, (spot, new)) in edits.0.iter().rev().filter(|(id, _)| id.file == *real_path) {
                file.edited = splice(&file.edited, spot.range_in(&text)?, new);
            }
        }
        Ok(())
    }

    pub fn changed_files(&self) -> impl Iterator<Item = &Path> {
        let changed = self.0.values().filter(|file| file.edited != file.stored);
        changed.map(|file| &*file.path)
    }

    /// Writes every changed file, or none. Each keeps its mode, and a link to it stays a link.
    pub fn commit(&self) -> Result<()> {
        let mut replacements = Vec::new();
        for (real_path, file) in self.0.iter().filter(|(_, file)| file.edited != file.stored) {
            let metadata =
                fs::metadata(real_path).map_err(|cause| disk::failure("read", real_path, cause))?;
            let mut replacement =
                Replacement::with_mode(real_path, metadata.permissions().mode() & 0o777)?;
            if read(real_path)? != file.stored {
                return Err(error!("{} has changed meanwhile", file.path.display())
                    .hint("run the command again"));
            }
            replacement.fill(&file.edited)?;
            replacements.push(replacement);
        }
        disk::commit_together(replacements, || Ok(()))
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    text::read_limited(disk::open(path)?, MAX_FILE_SIZE)
        .context(|| format!("cannot read {}", path.display()))
}

/// Replaces a range of the text that [`text::decode`] makes of `bytes`. That text has no byte order
/// mark and no `\r`, and the result has them where `bytes` had.
fn splice(bytes: &[u8], range: Range<usize>, new: &str) -> Vec<u8> {
    let (text, encoding, _) = UTF_8.decode(bytes);
    let encode = |text: &str| -> Vec<u8> {
        if encoding == UTF_16LE {
            text.encode_utf16().flat_map(u16::to_le_bytes).collect()
        } else if encoding == UTF_16BE {
            text.encode_utf16().flat_map(u16::to_be_bytes).collect()
        } else {
            text.into()
        }
    };
    let mut start = range.start;
    for (at, _) in text.match_indices("\r\n") {
        if at < start {
            start += 1;
        }
    }
    let mark = &bytes[..bytes.len() - encode(&text).len()];
    let mut text = text.into_owned();
    text.replace_range(start..start + range.len(), new);
    [mark, &encode(&text)].concat()
}
