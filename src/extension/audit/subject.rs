//! An output directory or a `.raw` file, opened.

use std::path::{Path, PathBuf};

use super::scratch::Scratch;
use crate::extension::artifact::ArtifactKind;
use crate::extension::manifest::{self, Manifest};
use crate::image::format::Raw;
use crate::image::os_release::OsRelease;
use crate::image::tree::{ImagePath, View};
use crate::support::arch::Arch;
use crate::support::digest::Checksum;
use crate::support::disk;
use crate::support::error::{Context, Error, Result, error, optional};
use crate::support::text;

const RELEASE_DIRECTORY: &str = "/usr/lib/extension-release.d";
const RELEASE_PREFIX: &str = "extension-release.";
const RELEASE_LIMIT: u64 = 1 << 20;
const MANIFEST_LIMIT: u64 = 64 << 20;

pub enum Subject {
    Directory(OutputDirectory),
    Sysext(Sysext),
}

pub struct OutputDirectory {
    pub path: PathBuf,
    pub manifest: Manifest,
    /// A fetched directory is removed when this is dropped.
    pub(super) _scratch: Option<Scratch>,
}

pub struct Sysext {
    pub path: PathBuf,
    pub raw: Raw,
    /// The name in its extension-release file's name. A node must have the image as `NAME.raw`.
    pub name: String,
    pub release: OsRelease,
    /// `None` if nodegraft did not build it.
    pub manifest: Option<Manifest>,
    /// The checksum that a key's signature vouches for.
    pub vouched: Option<Checksum>,
}

impl Subject {
    /// `None` if nodegraft did not build it.
    pub fn manifest(&self) -> Option<&Manifest> {
        match self {
            Self::Directory(directory) => Some(&directory.manifest),
            Self::Sysext(sysext) => sysext.manifest.as_ref(),
        }
    }

    pub fn has_verity_signature(&self) -> bool {
        match self {
            Self::Directory(directory) => directory
                .manifest
                .has_artifact(ArtifactKind::VerityCertificate),
            Self::Sysext(sysext) => sysext
                .raw
                .verity()
                .is_some_and(|verity| verity.signature.is_some()),
        }
    }

    /// Returns each image's architecture. `None` is an image for every architecture, or one that nodegraft does not know.
    pub fn architectures(&self) -> Vec<Option<Arch>> {
        match self {
            Self::Directory(directory) => directory
                .manifest
                .architectures
                .iter()
                .copied()
                .map(Some)
                .collect(),
            Self::Sysext(sysext) => {
                let named = sysext.release.get("ARCHITECTURE");
                vec![named.and_then(|name| name.parse().ok())]
            }
        }
    }
}

impl OutputDirectory {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let manifest_path = path.join(manifest::FILE_NAME);
        let file = optional(disk::open(&manifest_path))?.ok_or_else(|| not_an_output(path))?;
        let manifest = text::read_limited(file, MANIFEST_LIMIT)
            .and_then(|bytes| Manifest::parse(&bytes))
            .context(|| format!("cannot read {}", manifest_path.display()))?;
        let path = path.to_owned();
        Ok(Self {
            path,
            manifest,
            _scratch: None,
        })
    }

    /// Returns the path of a file that the manifest names. Such a name cannot lead out of the directory.
    pub fn file(&self, name: &str) -> Result<PathBuf> {
        Ok(self.path.join(name.parse::<ImagePath>()?.relative()))
    }
}

/// Suggests the output directories just above and below `path`.
pub(super) fn not_an_output(path: &Path) -> Error {
    let mut near = disk::list(path).unwrap_or_default();
    near.push(disk::parent(path).to_owned());
    near.retain(|directory| directory.join(manifest::FILE_NAME).is_file());
    let hint = if near.is_empty() {
        "name a directory that `nodegraft build` made, or a `.raw` file".to_owned()
    } else {
        format!(
            "try {}",
            text::list(
                near.iter()
                    .map(|directory| format!("`{}`", directory.display()))
            )
        )
    };
    let (path, name) = (path.display(), manifest::FILE_NAME);
    error!("{path} is not an output directory: it has no {name}").hint(hint)
}

impl Sysext {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let raw = Raw::open(path)?;
        let cannot_read = || format!("cannot read {}", path.display());
        let (name, release) = release(raw.view(), path).context(cannot_read)?;
        let manifest = own_manifest(raw.view(), &name).context(cannot_read)?;
        Ok(Self {
            path: path.to_owned(),
            raw,
            name,
            release,
            manifest,
            vouched: None,
        })
    }
}

/// Reads the extension-release file that is named like the image, or else the first.
fn release(view: &dyn View, image: &Path) -> Result<(String, OsRelease)> {
    let files = view.list(&ImagePath::fixed(RELEASE_DIRECTORY))?;
    let named = files
        .iter()
        .filter_map(|file| Some((file.name().strip_prefix(RELEASE_PREFIX)?, file)));
    let missing = || {
        error!("it is not a system extension: it has no {RELEASE_DIRECTORY}/{RELEASE_PREFIX}NAME")
            .hint("do not install it: a node would then merge no extension at all")
    };
    let (name, file) = named
        .min_by_key(|(name, _)| image.file_stem() != Some(name.as_ref()))
        .ok_or_else(missing)?;
    let bytes = view.read(file, RELEASE_LIMIT)?.ok_or_else(missing)?;
    Ok((
        name.to_owned(),
        OsRelease::parse(&String::from_utf8_lossy(&bytes)),
    ))
}

fn own_manifest(view: &dyn View, name: &str) -> Result<Option<Manifest>> {
    let path =
        ImagePath::fixed(manifest::DATA_ROOT).join(&format!("{name}/{}", manifest::FILE_NAME))?;
    let manifest = view
        .read(&path, MANIFEST_LIMIT)?
        .map(|bytes| Manifest::parse(&bytes));
    manifest
        .transpose()
        .context(|| format!("cannot read {path}"))
}
