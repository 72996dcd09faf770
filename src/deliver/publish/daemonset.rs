//! The DaemonSet's files in a published folder.

use std::io;

use super::folder::Folder;
use crate::deliver::provision::{Delivery, File};
use crate::deliver::rollout::{ARCHIVE, Rollout};
use crate::support::digest::{Hashing, Sha256};
use crate::support::disk;
use crate::support::error::{Context, Result};

pub const MANIFEST_KIND: &str = "daemonset";
pub const ARCHIVE_KIND: &str = "daemonset-image";

pub struct DaemonSet<'a> {
    pub rollout: Rollout<'a>,
    /// The archive's.
    pub name: String,
    pub sha256: Sha256,
}

impl<'a> DaemonSet<'a> {
    pub fn new(rollout: Rollout<'a>, delivery: &Delivery<'_>) -> Result<Self> {
        let mut archive = Hashing::new(io::sink());
        rollout.write_archive(&mut archive)?;
        Ok(Self {
            rollout,
            name: delivery.file_name(ARCHIVE),
            sha256: archive.checksum().sha256,
        })
    }

    pub fn manifests(&self, delivery: &Delivery<'_>) -> Result<[(&'static str, File); 2]> {
        Ok(self.rollout.manifests()?.map(|(suffix, text)| {
            let file = File {
                name: delivery.file_name(&suffix),
                arch: None,
                bytes: text.into_bytes(),
            };
            (MANIFEST_KIND, file)
        }))
    }

    pub fn check_replaces(&self, folder: &Folder, delivery: &Delivery<'_>) -> Result<()> {
        let [(suffix, _), _] = self.rollout.manifests()?;
        let name = delivery.file_name(&suffix);
        match folder.read(&name)? {
            Some(published) => self.rollout.check_replaces(&name, &published),
            None => Ok(()),
        }
    }

    /// Says whether the file changed.
    pub fn write_archive(&self, folder: &Folder) -> Result<bool> {
        let differs = folder.found(&self.name)? != Some(self.sha256);
        if differs {
            let path = folder.path(&self.name);
            disk::replace_with(&path, 0o644, |file| self.rollout.write_archive(file))
                .context(|| format!("cannot publish {}", self.name))?;
        }
        Ok(differs)
    }
}
