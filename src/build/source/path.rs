//! The `path` source: a folder, an archive or a plain file of the building machine.

use std::cell::RefCell;

use super::filter::is_excluded;
use super::payload::Part;
use super::select::Selector;
use super::{Setting, reading};
use crate::image::archive::{self, Reading};
use crate::image::store::PreparedSource;
use crate::image::tree::{ImagePath, Mode};
use crate::recipe::{Original, PathSource, SourceDefinition};
use crate::support::digest::{self, Checksum};
use crate::support::disk;
use crate::support::error::{Context, Result, error};

pub fn read(
    source: &PathSource,
    definition: &SourceDefinition,
    setting: Setting<'_>,
) -> Result<(Checksum, Part)> {
    let (path, name) = (&source.path.resolved, source.path.name());
    let metadata = std::fs::metadata(path)
        .map_err(|cause| disk::failure("read", path, cause))
        .at(&source.path.at)?;
    let mode = match source.path.original {
        Some(Original::File) => Mode::FILE,
        Some(Original::Executable) => Mode::EXECUTABLE,
        None if !metadata.is_dir() => archive::plain_mode(&metadata),
        None | Some(Original::Folder) => {
            let passed_over = RefCell::default();
            let prepared = read_folder(source, definition, &passed_over, setting)?;
            let part = Part {
                passed_over: passed_over.into_inner(),
                ..Part::new(prepared, name, None)?
            };
            return Ok((part.checksum(), part));
        }
    };
    let (checksum, prepared) = archive::read_local(
        path,
        reading::of_source(definition),
        setting.store,
        setting.progress,
    )?;
    if let Some(digest) = source.digest {
        digest::check(disk::open(path)?, checksum, digest)
            .context(|| format!("cannot use {}", path.display()))
            .hint("if the file was meant to change, correct the recipe's digest")?;
    }
    Ok((checksum, Part::new(prepared, name, Some(mode))?))
}

fn read_folder(
    source: &PathSource,
    definition: &SourceDefinition,
    passed_over: &RefCell<Vec<ImagePath>>,
    setting: Setting<'_>,
) -> Result<PreparedSource> {
    let path = &source.path.resolved;
    if source.digest.is_some() {
        return Err(error!(
            "{} is a folder, which cannot be pinned with a digest",
            path.display()
        )
        .hint("remove the digest, or name an archive"));
    }
    if source.path.original.is_some() {
        return Ok(archive::read_local(path, Reading::Tar, setting.store, setting.progress)?.1);
    }
    // What no rule takes is no input: it is not read, and it does not change the digest.
    let selectors = definition
        .files
        .iter()
        .filter_map(|rule| Selector::of(rule).transpose());
    let selectors = selectors.collect::<Result<Vec<_>>>()?;
    let keep = |path: &ImagePath| {
        let is_selected = definition.lands_whole()
            || (selectors.iter()).any(|selector| selector.select(path).is_some());
        let is_kept = is_selected && !is_excluded(&definition.exclude, path);
        if !is_kept {
            passed_over.borrow_mut().push(path.clone());
        }
        is_kept
    };
    archive::read_folder(path, &keep, setting.store, setting.progress)
}
