//! The `path` source: a directory, an archive or a plain file of the building machine.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::payload::Part;
use super::select::Selector;
use super::{SourceContext, bulk, reading};
use crate::image::archive::{self, Choice, Reading};
use crate::image::store::{PreparedKind, Shape};
use crate::image::tree::{ImagePath, Mode};
use crate::recipe::{Original, PathSource, SourceDefinition};
use crate::support::digest::{self, Checksum};
use crate::support::disk;
use crate::support::error::{Context, Result, error};

pub fn read(
    source: &PathSource,
    definition: &SourceDefinition,
    context: SourceContext<'_>,
) -> Result<(Checksum, Part)> {
    let (path, name) = (&source.path.resolved, source.path.name());
    let metadata = std::fs::metadata(path)
        .map_err(|cause| disk::failure("read", path, cause))
        .at(&source.path.at)?;
    let mode = match source.path.original {
        Some(Original::File) => Mode::FILE,
        Some(Original::Executable) => Mode::EXECUTABLE,
        None if !metadata.is_dir() => archive::plain_mode(&metadata),
        None | Some(Original::Directory) => {
            let part = read_directory(source, definition, context)?;
            return Ok((part.checksum(), part));
        }
    };
    let (checksum, prepared) = archive::read_local(
        path,
        reading::of_source(definition, name),
        context.store,
        context.progress,
    )?;
    if let Some(digest) = source.digest {
        digest::check(disk::open(path)?, checksum, digest)
            .context(|| format!("cannot use {}", path.display()))
            .hint("if the file was meant to change, correct the recipe's digest")?;
    }
    let mut part = Part::new(prepared, name, Some(mode))?;
    // A bundle's copy has the mode of the cache, which says nothing about the original.
    let is_private =
        source.path.original.is_none() && Mode::new(metadata.permissions().mode()).is_private();
    if is_private && part.shape == Shape::Plain {
        part.private = part.entries.keys().cloned().collect();
    }
    if part.shape == Shape::Plain && archive::has_capabilities(&disk::open(path)?) {
        for entry in part.entries.values_mut() {
            if let PreparedKind::File(content) = &mut entry.kind {
                content.mark_capabilities();
            }
        }
    }
    Ok((checksum, part))
}

fn read_directory(
    source: &PathSource,
    definition: &SourceDefinition,
    context: SourceContext<'_>,
) -> Result<Part> {
    let (path, name) = (&source.path.resolved, source.path.name());
    if source.digest.is_some() {
        return Err(error!(
            "{} is a directory, which cannot be pinned with a digest",
            path.display()
        )
        .hint("remove the digest, or name an archive"));
    }
    if source.path.original.is_some() {
        let (_, prepared) =
            archive::read_local(path, Reading::Tar, context.store, context.progress)?;
        return Part::new(prepared, name, None);
    }
    let mut chooser = Chooser::new(definition, context)?;
    let mut choose =
        |path: &ImagePath, place: &Path, is_directory| chooser.choose(path, place, is_directory);
    let (prepared, private) =
        archive::read_directory(path, &mut choose, context.store, context.progress)?;
    Ok(Part {
        passed_over: chooser.passed_over,
        private,
        ..Part::new(prepared, name, None)?
    })
}

/// Decides which entries of a local directory are inputs. The others are not read, and do not change the digest.
struct Chooser<'a> {
    definition: &'a SourceDefinition,
    selector: Selector,
    own_paths: &'a [PathBuf],
    /// What is not taken in bulk, and was entered because a `from` spells it out.
    entered: Vec<ImagePath>,
    passed_over: Vec<ImagePath>,
}

impl<'a> Chooser<'a> {
    fn new(definition: &'a SourceDefinition, context: SourceContext<'a>) -> Result<Self> {
        Ok(Self {
            definition,
            selector: Selector::new(definition)?,
            own_paths: context.own_paths,
            entered: Vec::new(),
            passed_over: Vec::new(),
        })
    }

    fn choose(&mut self, path: &ImagePath, place: &Path, is_directory: bool) -> Choice {
        let rules = &self.definition.files;
        if bulk::is_set_aside(path, place, is_directory, self.own_paths) {
            if !rules.iter().any(|rule| bulk::reaches_into(rule, path)) {
                return Choice::SetAside;
            }
            self.entered.push(path.clone());
        }
        let top = self.entered.iter().rfind(|top| path.is_within(top));
        let may_take = |(rule, _): &(usize, &str)| {
            top.is_none_or(|top| bulk::reaches_into(&rules[*rule], top))
        };
        let is_selected =
            self.definition.lands_whole() || self.selector.rules_taking(path).iter().any(may_take);
        if is_selected && !self.selector.excludes(path) {
            return Choice::Take;
        }
        self.passed_over.push(path.clone());
        Choice::PassOver
    }
}
