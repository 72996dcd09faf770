//! What a command's `X` names, before anything in it is relied on.

use std::fs;
use std::path::{Path, PathBuf};

use super::scratch::Scratch;
use super::subject::{OutputDirectory, Subject, Sysext};
use super::verify::{self, Depth, Fetched, Verified};
use crate::extension::manifest;
use crate::extension::sums::SUMS_FILE;
use crate::remote::sign::PublicKey;
use crate::support::arch::Arch;
use crate::support::digest::Checksum;
use crate::support::disk;
use crate::support::error::{Context, Result, error};

/// Where a [`Subject`] is, before it is opened or verified.
pub enum SubjectLocation {
    Directory(PathBuf),
    RawFile(PathBuf),
    Download(Download),
}

/// An output directory from a registry, which is removed with `scratch`.
pub struct Download {
    pub scratch: Scratch,
    pub directory: PathBuf,
    pub is_whole: bool,
    pub fetched: Fetched,
}

impl Subject {
    /// Opens a local output directory or `.raw` file.
    pub fn open(path: &Path) -> Result<Self> {
        SubjectLocation::local(path)?.open()
    }
}

impl SubjectLocation {
    /// The path of a directory's manifest stands for that directory.
    pub fn local(path: &Path) -> Result<Self> {
        let metadata = fs::metadata(path)
            .map_err(|cause| disk::failure("read", path, cause))
            .hint("name an output directory, such as `output/NAME`, a `.raw` file, or HOST/REPOSITORY:TAG")?;
        if metadata.is_dir() {
            Ok(Self::Directory(path.to_owned()))
        } else if !metadata.is_file() {
            let path = path.display();
            Err(error!("{path} is neither a directory nor a regular file"))
        } else if path.ends_with(manifest::FILE_NAME) {
            Ok(Self::Directory(disk::parent(path).to_owned()))
        } else {
            Ok(Self::RawFile(path.to_owned()))
        }
    }

    /// Opens a local subject as it is, and a download once it is verified against its reference's digest.
    pub fn open(self) -> Result<Subject> {
        if let Self::Download(_) = self {
            self.verify(None, Depth::Digests)?;
        }
        self.open_unchecked()
    }

    fn open_unchecked(self) -> Result<Subject> {
        Ok(match self {
            Self::Directory(path) => Subject::Directory(OutputDirectory::open(&path)?),
            Self::RawFile(path) => Subject::Sysext(Sysext::open(&path)?),
            Self::Download(download) => Subject::Directory(OutputDirectory {
                _scratch: Some(download.scratch),
                ..OutputDirectory::open(&download.directory)?
            }),
        })
    }

    /// Opens only what `key` has signed.
    pub fn open_signed(self, key: &PublicKey) -> Result<Subject> {
        let signed = self.verify(Some(key), Depth::Digests)?.manifest;
        let signed = signed.ok_or_else(|| error!("there is no manifest"))?;
        let mut subject = self.open_unchecked()?;
        match &mut subject {
            // The files may have changed since they were verified, so the verified manifest is used.
            Subject::Directory(directory) => directory.manifest = signed,
            Subject::Sysext(sysext) => {
                let name = enclosing(&sysext.path).map(|(_, name)| name);
                let mut artifacts = signed.artifacts.iter();
                let artifact = artifacts.find(|artifact| Some(&artifact.path) == name.as_ref());
                let Some(artifact) = artifact else {
                    return Err(error!("{} is not signed", sysext.path.display()));
                };
                let (size, sha256) = (artifact.size, artifact.sha256);
                sysext.vouched = Some(Checksum { size, sha256 });
            }
        }
        Ok(subject)
    }

    /// An image that is in its output directory is verified with all of that directory.
    pub fn verify(&self, key: Option<&PublicKey>, depth: Depth) -> Result<Verified> {
        match self {
            Self::Directory(path) => verify::verify_directory(path, None, key, depth),
            Self::Download(download) => {
                let depth = if download.is_whole {
                    depth
                } else {
                    Depth::Part
                };
                verify::verify_directory(&download.directory, Some(&download.fetched), key, depth)
            }
            Self::RawFile(path) => match enclosing(path) {
                Some((directory, _)) => verify::verify_directory(&directory, None, key, depth),
                None => verify::verify_lone_image(path, key),
            },
        }
    }
}

/// Returns the output directory that has the image as `ARCH/FILE`, and that name.
fn enclosing(image: &Path) -> Option<(PathBuf, String)> {
    let image = fs::canonicalize(image).ok()?;
    let arch: Arch = image.parent()?.file_name()?.to_str()?.parse().ok()?;
    let directory = image
        .parent()
        .filter(|parent| parent.ends_with(arch.name()))?
        .parent()?;
    let name = image.strip_prefix(directory).ok()?.to_str()?.to_owned();
    let has = |file| directory.join(file).is_file();
    (has(manifest::FILE_NAME) || has(SUMS_FILE)).then(|| (directory.to_owned(), name))
}
