//! A copy of a disk, with extensions installed.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::format::Format;
use super::identity;
use super::installation::{Installation, Installed};
use super::overlay::Overlay;
use crate::node::Outcome;
use crate::support::arch::Arch;
use crate::support::disk::{self, Readers, Replacement};
use crate::support::error::{Context, Result, error};
use crate::support::interrupt::Unfinished;
use crate::support::progress::Progress;

const READABLE_BY_OTHERS: u32 = 0o004;

#[derive(Serialize)]
pub struct Baked {
    pub output: PathBuf,
    pub format: Format,
    pub architecture: Arch,
    pub extensions: Vec<Outcome>,
}

pub fn bake(
    installation: &Installation,
    source: &Path,
    output: &Path,
    progress: &dyn Progress,
) -> Result<Baked> {
    let format = Format::of_name(output)?;
    disk::refuse_irregular(output)?;
    refuse_overwriting(source, output)?;
    installation.check()?;
    let overlay = Overlay::create(source, false)?;
    for backing in &overlay.source_files {
        refuse_overwriting(backing, output)?;
    }
    let is_private = fs::metadata(source)?.mode() & READABLE_BY_OTHERS == 0;
    let readers = Readers::of(is_private || installation.holds_secrets());
    let replacement = Replacement::for_readers(output, readers)?;
    let partial = disk::partial(&disk::through_links(output));
    let _unfinished = Unfinished::new(partial.clone());

    let Installed {
        disk,
        arch,
        outcomes,
    } = installation.apply(&overlay, progress)?;
    identity::remove(&disk, progress)?;
    disk.close(progress)?;
    progress.note(&format!("writing {}", output.display()));
    overlay
        .flatten(format, &partial)
        .context(|| format!("cannot write {}", output.display()))?;
    replacement.commit()?;
    Ok(Baked {
        output: output.to_owned(),
        format,
        architecture: arch,
        extensions: outcomes,
    })
}

/// Refuses an output that is the input, under whatever name.
pub fn refuse_overwriting(input: &Path, output: &Path) -> Result<()> {
    let identity = |path| fs::metadata(path).map(|file| (file.dev(), file.ino()));
    match (identity(input), identity(output)) {
        (Ok(first), Ok(second)) if first == second => Err(error!(
            "the output {} is the file {}, which the disk is read from",
            output.display(),
            input.display()
        )
        .hint("the disk is never changed, so give the output another name")),
        _ => Ok(()),
    }
}
