//! The files in a subject's images.

use std::collections::BTreeMap;

use serde::Serialize;

use super::subject::{OutputDirectory, Subject};
use crate::extension::artifact::ArtifactKind;
use crate::image::archive;
use crate::image::format::{self, oci};
use crate::image::tree::{ImagePath, LinkTarget, Member, MemberKind, Mode, Visitor};
use crate::support::arch::Arch;
use crate::support::digest::Checksum;
use crate::support::disk;
use crate::support::error::{Context, Result, error};
use crate::support::text;

/// One listing keeps at most this many bytes of its files.
const KEPT_LIMIT: u64 = 64 << 20;

#[derive(Serialize)]
pub struct ListedFile {
    /// `None` in an image that serves every architecture, or one that nodegraft does not know.
    pub arch: Option<Arch>,
    pub path: ImagePath,
    /// The permission bits, in octal.
    pub mode: String,
    #[serde(flatten)]
    pub kind: FileKind,
}

/// Each name of a hard-linked file is a file.
#[derive(Clone, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum FileKind {
    Directory,
    File(Checksum),
    Symlink { target: LinkTarget },
    Special,
}

/// What an image holds, but for its root.
#[derive(Default)]
pub struct Listing {
    pub files: BTreeMap<ImagePath, (Mode, FileKind)>,
    /// The bytes of the few files that the caller asked for.
    pub kept: BTreeMap<ImagePath, Vec<u8>>,
}

/// Says which files' bytes a [`Listing`] keeps.
pub type Keep<'a> = &'a dyn Fn(&ImagePath) -> bool;

impl Listing {
    /// Reads every file of one of the subject's [`Subject::architectures`].
    pub fn of(subject: &Subject, arch: Option<Arch>, keep: Keep<'_>) -> Result<Self> {
        let mut listing = Self::default();
        let visit = &mut |member: Member<'_>| listing.add(member, keep);
        match subject {
            Subject::Sysext(sysext) => format::walk(&sysext.path, visit)?,
            Subject::Directory(directory) => {
                let arch = arch.ok_or_else(|| error!("the manifest names no architecture"))?;
                walk_directory(directory, arch, visit)?;
            }
        }
        Ok(listing)
    }

    pub fn add(
        &mut self,
        Member {
            path, mode, kind, ..
        }: Member<'_>,
        keep: Keep<'_>,
    ) -> Result<()> {
        let cannot_read = || format!("cannot read {path}");
        let kind = match kind {
            MemberKind::Directory => FileKind::Directory,
            MemberKind::Special => FileKind::Special,
            MemberKind::Symlink(target) => FileKind::Symlink { target },
            MemberKind::File(reader) if keep(&path) => {
                let held: usize = self.kept.values().map(Vec::len).sum();
                let bytes = text::read_limited(reader, KEPT_LIMIT.saturating_sub(held as u64));
                let bytes = bytes.context(cannot_read)?;
                let checksum = Checksum::of(&bytes);
                self.kept.insert(path.clone(), bytes);
                FileKind::File(checksum)
            }
            MemberKind::File(reader) => {
                FileKind::File(Checksum::of_reader(reader).context(cannot_read)?)
            }
            MemberKind::HardLink(first) => match self.files.get(&first) {
                Some((_, kind)) => kind.clone(),
                None => return Err(error!("{path} is a hard link to no earlier file")),
            },
        };
        if !path.is_root() {
            self.files.insert(path, (mode, kind));
        }
        Ok(())
    }
}

/// Lists the files by architecture, and then in the order of a tree.
pub fn list(subject: &Subject) -> Result<Vec<ListedFile>> {
    let mut all = Vec::new();
    for arch in subject.architectures() {
        let files = Listing::of(subject, arch, &|_| false)?.files.into_iter();
        all.extend(files.map(|(path, (mode, kind))| ListedFile {
            arch,
            path,
            mode: mode.to_string(),
            kind,
        }));
    }
    Ok(all)
}

/// Walks the sysext, or the OCI image of a directory that has none. Both hold the same tree.
fn walk_directory(directory: &OutputDirectory, arch: Arch, visit: &mut Visitor<'_>) -> Result<()> {
    if let Some(sysext) = directory.manifest.sysext(arch) {
        return format::walk(&directory.file(&sysext.path)?, visit);
    }
    let Some(index) = directory
        .manifest
        .artifacts_of(ArtifactKind::OciLayout)
        .next()
    else {
        let artifacts = directory.manifest.artifacts.iter();
        let kinds = text::list(artifacts.map(|artifact| artifact.kind.name()));
        let path = directory.path.display();
        return Err(error!("{path} has no image for {arch}, only: {kinds}"));
    };
    let index = directory.file(&index.path)?;
    for layer in oci::Layout(disk::parent(&index)).layers(arch)? {
        archive::decompress(disk::open(&layer)?)
            .map_err(Into::into)
            .and_then(|tar| archive::walk_tar(tar, visit))
            .context(|| format!("cannot read {}", layer.display()))?;
    }
    Ok(())
}
