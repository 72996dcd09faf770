//! The files in a subject's images.

use std::collections::BTreeMap;

use serde::Serialize;

use super::subject::{OutputFolder, Subject};
use crate::arch::Arch;
use crate::archive;
use crate::digest::Checksum;
use crate::disk;
use crate::error::{Context, Result, error};
use crate::format::{self, oci};
use crate::text;
use crate::tree::{ImagePath, LinkTarget, Member, MemberKind, Visitor};

#[derive(Serialize)]
pub struct ListedFile {
    /// `None` in an image that serves every architecture, or one that nodegraft does not know.
    pub arch: Option<Arch>,
    pub path: ImagePath,
    /// In octal.
    pub mode: String,
    #[serde(flatten)]
    pub kind: FileKind,
}

/// Each name of a hard-linked file is a file.
#[derive(Clone, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum FileKind {
    Directory,
    File(Checksum),
    Symlink { target: LinkTarget },
    Special,
}

/// All but the root, by architecture and then in the order of a tree. Every file is read.
pub fn list(subject: &Subject) -> Result<Vec<ListedFile>> {
    let mut files = Vec::new();
    match subject {
        Subject::Sysext(sysext) => {
            let arch = sysext
                .release
                .get("ARCHITECTURE")
                .and_then(|name| name.parse().ok());
            files = collect(arch, |visit| format::walk(&sysext.path, visit))?;
        }
        Subject::Folder(folder) => {
            for &arch in &folder.manifest.architectures {
                files.extend(collect(Some(arch), |visit| {
                    walk_folder(folder, arch, visit)
                })?);
            }
        }
    }
    Ok(files)
}

/// Walks the sysext, or the OCI image of a folder that has none. Both hold the same tree.
fn walk_folder(folder: &OutputFolder, arch: Arch, visit: &mut Visitor<'_>) -> Result<()> {
    let artifact = |kind, arch| {
        let mut artifacts = folder.manifest.artifacts.iter();
        artifacts.find(|artifact| artifact.kind == kind && artifact.arch() == arch)
    };
    if let Some(sysext) = artifact("sysext", Some(arch)) {
        return format::walk(&folder.file(&sysext.path)?, visit);
    }
    let index = artifact("oci", None).ok_or_else(|| {
        let kinds = text::list(
            folder
                .manifest
                .artifacts
                .iter()
                .map(|artifact| &artifact.kind),
        );
        error!(
            "{} has no image for {arch}, only: {kinds}",
            folder.path.display()
        )
    })?;
    let index = folder.file(&index.path)?;
    for layer in oci::Layout(disk::parent(&index)).layers(arch)? {
        archive::decompress(disk::open(&layer)?)
            .map_err(Into::into)
            .and_then(|tar| archive::walk_tar(tar, visit))
            .context(|| format!("cannot read {}", layer.display()))?;
    }
    Ok(())
}

fn collect(
    arch: Option<Arch>,
    walk: impl FnOnce(&mut Visitor<'_>) -> Result<()>,
) -> Result<Vec<ListedFile>> {
    let mut found = BTreeMap::new();
    walk(&mut |Member { path, mode, kind }| {
        let kind = match kind {
            MemberKind::Directory => FileKind::Directory,
            MemberKind::Special => FileKind::Special,
            MemberKind::Symlink(target) => FileKind::Symlink { target },
            MemberKind::File(reader) => FileKind::File(
                Checksum::of_reader(reader).context(|| format!("cannot read {path}"))?,
            ),
            MemberKind::HardLink(first) => match found.get(&first) {
                Some((_, kind)) => FileKind::clone(kind),
                None => return Err(error!("{path} is a hard link to no earlier file")),
            },
        };
        found.insert(path, (mode, kind));
        Ok(())
    })?;
    found.remove(&ImagePath::root());
    let files = found.into_iter().map(|(path, (mode, kind))| ListedFile {
        arch,
        path,
        mode: mode.to_string(),
        kind,
    });
    Ok(files.collect())
}
