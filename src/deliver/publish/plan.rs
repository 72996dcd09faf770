//! The files that one run publishes, and whether each may take its place.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::directory::PublishedDirectory;
use super::staging::{StagedFiles, foreign_file};
use crate::deliver::provision::{
    Delivery, FileKind, GeneratedFile, Sysext, UpdateDefinition, definition_names,
};
use crate::deliver::rollout::Rollout;
use crate::support::arch::Arch;
use crate::support::digest::{Hashing, Sha256};
use crate::support::disk;
use crate::support::error::{Context, Error, Result, error};
use crate::support::progress::Progress;

pub struct PlannedFile<'a> {
    /// The name that `--json` gives to files of this kind.
    pub kind: &'static str,
    pub name: String,
    pub arch: Option<Arch>,
    pub sha256: Sha256,
    pub content: PlannedContent<'a>,
}

pub enum PlannedContent<'a> {
    /// The path of a sysext in the build's output.
    Sysext(PathBuf),
    DaemonSetImage(&'a Rollout<'a>),
    Text(Vec<u8>),
}

impl PlannedFile<'_> {
    pub fn text(kind: &'static str, file: GeneratedFile) -> Self {
        Self {
            kind,
            name: file.name,
            arch: file.arch,
            sha256: Sha256::of(&file.bytes),
            content: PlannedContent::Text(file.bytes),
        }
    }

    pub fn sysext(source: &Path, sysext: &Sysext<'_>) -> Self {
        Self {
            kind: "sysext",
            name: sysext.published_name(),
            arch: Some(sysext.arch),
            sha256: sysext.sha256(),
            content: PlannedContent::Sysext(source.join(&sysext.artifact.path)),
        }
    }

    /// Says whether the file has to be written. Refuses to change a released image, or to replace
    /// what someone else wrote.
    pub fn is_needed(
        &self,
        directory: &PublishedDirectory,
        delivery: &Delivery<'_>,
    ) -> Result<bool> {
        let path = directory.path(&self.name);
        let listed = directory.listing.get(&self.name).copied();
        let found = directory.found(&self.name)?;
        if let PlannedContent::Sysext(_) = self.content
            && let Some(other) = listed.or(found)
            && other != self.sha256
        {
            return Err(error!(
                "{} is already published with other bytes: {} has the SHA-256 {other}, not {}",
                delivery.title(),
                path.display(),
                self.sha256
            )
            .hint("give the recipe a new `version`: nodes verify the old one against its digest"));
        }
        if found == Some(self.sha256) {
            return Ok(false);
        }
        if found.is_none() && !path.is_symlink() {
            return Ok(true);
        }
        if listed.is_none() || self.is_foreign_definition(directory, &delivery.manifest.name)? {
            return Err(foreign_file(&path));
        }
        if found != listed && !self.is_fetched_by_digest() {
            return Err(error!(
                "{} was changed after it was published, and would be replaced",
                path.display()
            )
            .hint("keep your copy under another name, or delete the file"));
        }
        Ok(true)
    }

    /// Other builders keep a `SHA256SUMS` too, and call their update definition `NAME.conf`.
    fn is_foreign_definition(
        &self,
        directory: &PublishedDirectory,
        extension: &str,
    ) -> Result<bool> {
        if !definition_names(extension).contains(&self.name) {
            return Ok(false);
        }
        let bytes = directory.read(&self.name)?.unwrap_or_default();
        Ok(UpdateDefinition::parse(extension, &bytes).is_none())
    }

    /// No node would take a changed copy of such a file, so a change is damage and not an edit.
    fn is_fetched_by_digest(&self) -> bool {
        !matches!(self.content, PlannedContent::Text(_)) || self.kind == FileKind::Installer.name()
    }

    pub fn stage(&self, staged: &StagedFiles<'_>, progress: &dyn Progress) -> Result<()> {
        let name = &self.name;
        let written = staged.add(name, |file| match &self.content {
            PlannedContent::Sysext(source) => {
                let _task = progress.task(&format!("copying {name}"), None);
                self.copy(source, file)
            }
            PlannedContent::DaemonSetImage(rollout) => rollout.write_archive(file),
            PlannedContent::Text(bytes) => file
                .write_all(bytes)
                .map_err(|cause| self.write_failure(cause)),
        });
        written.context(|| format!("cannot publish {name}"))
    }

    fn copy(&self, source: &Path, file: &mut File) -> Result<()> {
        let mut reader = io::BufReader::with_capacity(128 << 10, disk::open(source)?);
        let mut copy = Hashing::new(file);
        io::copy(&mut reader, &mut copy).map_err(|cause| self.write_failure(cause))?;
        if copy.checksum().sha256 != self.sha256 {
            return Err(error!("{} changed while it was copied", source.display()));
        }
        Ok(())
    }

    fn write_failure(&self, cause: io::Error) -> Error {
        disk::failure("write", Path::new(&self.name), cause)
    }
}
