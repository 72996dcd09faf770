//! Changing a published directory whole or not at all.
//!
//! A run writes its files into a hidden directory, with the new sums last, and only then moves them
//! into place. After a kill, the next run finishes the move if those sums are there, and otherwise
//! deletes the hidden directory.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::sums::{self, SIGNATURE_FILE};
use crate::extension::sums::SUMS_FILE;
use crate::support::digest::{Checksum, Sha256};
use crate::support::disk::{self, Readers};
use crate::support::error::{Error, Result, error, optional};
use crate::support::progress::Progress;

/// The new files of one run. The caller holds the published directory's lock.
pub struct StagedFiles<'a> {
    directory: &'a Path,
    staging: PathBuf,
    readers: Readers,
    is_complete: bool,
}

impl<'a> StagedFiles<'a> {
    pub fn new(directory: &'a Path, readers: Readers) -> Result<Self> {
        let staging = staging_path(directory);
        disk::create_dir_all(&staging)?;
        Ok(Self {
            directory,
            staging,
            readers,
            is_complete: false,
        })
    }

    pub fn add(&self, name: &str, fill: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
        disk::replace_with(&self.staging.join(name), self.readers.file_mode(), fill)
    }

    /// The sums and their signature serve every extension in the directory, and hold no secret.
    fn add_shared(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let path = self.staging.join(name);
        disk::replace_with(&path, Readers::Usual.file_mode(), |file| {
            file.write_all(bytes)
                .map_err(|cause| disk::failure("write", &path, cause))
        })
    }

    /// Puts the files in place, and deletes those that the new sums no longer list.
    pub fn commit(mut self, sums: &[u8], signature: Option<&[u8]>) -> Result<()> {
        if let Some(signature) = signature {
            self.add_shared(SIGNATURE_FILE, signature)?;
        }
        flush(&self.staging)?;
        self.add_shared(SUMS_FILE, sums)?;
        self.is_complete = true;
        flush(&self.staging)?;
        move_into_place(self.directory)
    }
}

impl Drop for StagedFiles<'_> {
    fn drop(&mut self) {
        if !self.is_complete {
            // If this fails, the next run removes the directory.
            let _ = disk::remove(&self.staging);
        }
    }
}

/// Finishes or discards the work of a run that was killed, and says whether it finished any.
pub fn recover(directory: &Path, progress: &dyn Progress) -> Result<bool> {
    let staging = staging_path(directory);
    let is_complete = !staging.is_symlink() && staging.join(SUMS_FILE).is_file();
    if is_complete {
        progress.note("finishing a `publish` that was interrupted");
        let listed = sums::read(directory)?;
        for name in staged_names(&staging)? {
            let path = directory.join(&name);
            if !listed.contains_key(&name) && path.symlink_metadata().is_ok() {
                return Err(foreign_file(&path));
            }
        }
        move_into_place(directory)?;
    }
    disk::remove(&staging)?;
    remove_partial_files(directory)?;
    Ok(is_complete)
}

/// The refusal to replace a file that the sums do not list.
pub fn foreign_file(path: &Path) -> Error {
    error!(
        "{} would be replaced, and `publish` did not write it",
        path.display()
    )
    .hint("move that file away, or publish to another directory")
}

/// Returns the digest of the file at `path`, if there is one.
pub fn digest_of(path: &Path) -> Result<Option<Sha256>> {
    disk::refuse_irregular(path)?;
    let checksum = optional(Checksum::of_file(path))?;
    Ok(checksum.map(|checksum| checksum.sha256))
}

fn staging_path(directory: &Path) -> PathBuf {
    disk::partial(&directory.join("publish"))
}

/// Images come first, so that no provisioning file names one that is not there yet.
fn staged_names(staging: &Path) -> Result<Vec<String>> {
    let paths = disk::list(staging)?;
    let names = paths.iter().filter_map(|path| path.file_name()?.to_str());
    let mut names: Vec<_> = names.map(str::to_owned).collect();
    names.retain(|name| name != SUMS_FILE && name != SIGNATURE_FILE);
    names.sort_by_key(|name| !name.ends_with(".raw"));
    Ok(names)
}

/// A kill at any point leaves a state from which this can run again.
fn move_into_place(directory: &Path) -> Result<()> {
    let staging = staging_path(directory);
    let new_listing = sums::read(&staging)?;
    for (name, digest) in sums::read(directory)? {
        let path = directory.join(&name);
        if !new_listing.contains_key(&name) && digest_of(&path)? == Some(digest) {
            disk::remove(&path)?;
        }
    }
    let move_file = |name: &str| {
        let path = directory.join(name);
        fs::rename(staging.join(name), &path).map_err(|cause| disk::failure("write", &path, cause))
    };
    for name in staged_names(&staging)? {
        move_file(&name)?;
    }
    flush(directory)?;
    optional(move_file(SIGNATURE_FILE))?;
    move_file(SUMS_FILE)?;
    flush(directory)?;
    disk::remove(&staging)
}

/// Release 0.1.0 wrote each file beside its place, so its killed runs left partial files there.
fn remove_partial_files(directory: &Path) -> Result<()> {
    for path in disk::list(directory)? {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if !name.starts_with('.') || !name.ends_with(disk::PARTIAL) || !path.is_file() {
            continue;
        }
        // Another command that is writing such a file here holds its lock.
        if disk::open(&path).is_ok_and(|file| file.try_lock().is_ok()) {
            disk::remove(&path)?;
        }
    }
    Ok(())
}

/// Makes the directory's entries survive a power cut.
fn flush(directory: &Path) -> Result<()> {
    match disk::open(directory)?.sync_all() {
        // Some network file systems cannot sync a directory, and say so with EINVAL.
        Err(cause) if cause.kind() != ErrorKind::InvalidInput => {
            Err(disk::failure("write", directory, cause))
        }
        _ => Ok(()),
    }
}
