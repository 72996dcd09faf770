//! A published directory, locked for one run.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::staging;
use super::sums::{self, Listing};
use crate::support::arch::Arch;
use crate::support::digest::Sha256;
use crate::support::disk;
use crate::support::error::Result;
use crate::support::progress::Progress;

pub struct PublishedDirectory {
    root: PathBuf,
    /// The files that `publish` wrote, with the digests that nodes have been told.
    pub listing: Listing,
    /// Whether opening the directory finished the work of a killed run.
    pub was_repaired: bool,
    /// The lock keeps a second process waiting until this one is done.
    _lock: File,
}

impl PublishedDirectory {
    pub fn open(root: &Path, progress: &dyn Progress) -> Result<Self> {
        disk::create_dir_all(root)?;
        let waiting = || progress.note(&format!("waiting for another run on {}", root.display()));
        let lock = disk::lock_directory(root, waiting)?;
        let was_repaired = staging::recover(root, progress)?;
        Ok(Self {
            root: root.to_owned(),
            listing: sums::read(root)?,
            was_repaired,
            _lock: lock,
        })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        sums::read_file(&self.path(name))
    }

    /// Returns the digest of the file as it is now, which may differ from the listed one.
    pub fn found(&self, name: &str) -> Result<Option<Sha256>> {
        staging::digest_of(&self.path(name))
    }

    /// Whether the file is listed, and nobody has deleted it.
    pub fn serves(&self, name: &str) -> bool {
        self.listing.contains_key(name) && !matches!(self.path(name).try_exists(), Ok(false))
    }

    /// Returns the listing without the files that were deleted.
    pub fn served(&self) -> Listing {
        let mut served = self.listing.clone();
        served.retain(|name, _| self.serves(name));
        served
    }

    /// Returns the version and the name of each served image of an extension for one architecture.
    pub fn images(&self, extension: &str, arch: Arch) -> Vec<(&str, &str)> {
        let prefix = format!("{extension}_");
        let suffix = format!("_{}.raw", arch.systemd_name());
        let mut images = Vec::new();
        for name in self.listing.keys() {
            let version = name
                .strip_prefix(&prefix)
                .and_then(|rest| rest.strip_suffix(&suffix));
            if let Some(version) = version
                && self.serves(name)
            {
                images.push((version, name.as_str()));
            }
        }
        images
    }
}
