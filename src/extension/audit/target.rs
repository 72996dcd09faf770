//! What a command's `X` names, before anything in it is relied on.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::subject::{OutputFolder, Subject, Sysext};
use super::verify::{self, Depth, Fetched, Verified};
use crate::extension::manifest;
use crate::extension::sums::SUMS_FILE;
use crate::image::store::Store;
use crate::remote::sign::PublicKey;
use crate::support::arch::Arch;
use crate::support::digest::Checksum;
use crate::support::disk;
use crate::support::error::{Context, Result, error};

pub enum Target {
    Folder(PathBuf),
    Image(PathBuf),
    Download(Download),
}

/// A registry's output folder, which is removed with `scratch`.
pub struct Download {
    pub scratch: Scratch,
    pub folder: PathBuf,
    pub is_whole: bool,
    pub fetched: Fetched,
}

/// A temporary folder, in the cache if there is one.
pub struct Scratch {
    folder: TempDir,
    /// The cache's temporary files are swept when nobody has it open.
    _store: Option<Store>,
}

impl Scratch {
    pub fn new(store: Option<Store>) -> Result<Self> {
        let parent = store
            .as_ref()
            .map_or_else(std::env::temp_dir, Store::scratch_folder);
        Ok(Self {
            folder: TempDir::new_in(&parent)
                .map_err(|cause| disk::failure("write", &parent, cause))?,
            _store: store,
        })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

impl Target {
    /// A folder's manifest stands for the folder.
    pub fn local(path: &Path) -> Result<Self> {
        let metadata = fs::metadata(path)
            .map_err(|cause| disk::failure("read", path, cause))
            .hint("name an output folder, such as `output/NAME`, a `.raw` file, or HOST/REPOSITORY:TAG")?;
        if metadata.is_dir() {
            Ok(Self::Folder(path.to_owned()))
        } else if !metadata.is_file() {
            let path = path.display();
            Err(error!("{path} is neither a folder nor a regular file"))
        } else if path.ends_with(manifest::FILE_NAME) {
            Ok(Self::Folder(disk::parent(path).to_owned()))
        } else {
            Ok(Self::Image(path.to_owned()))
        }
    }

    /// What is local is taken as it is. A download is held to the digest that its reference names.
    pub fn open(self) -> Result<Subject> {
        if let Self::Download(_) = self {
            self.verify(None, Depth::Digests)?;
        }
        self.open_unchecked()
    }

    fn open_unchecked(self) -> Result<Subject> {
        Ok(match self {
            Self::Folder(path) => Subject::Folder(OutputFolder::open(&path)?),
            Self::Image(path) => Subject::Sysext(Sysext::open(&path)?),
            Self::Download(download) => Subject::Folder(OutputFolder {
                _scratch: Some(download.scratch),
                ..OutputFolder::open(&download.folder)?
            }),
        })
    }

    /// Opens only what `key` has signed.
    pub fn open_signed(self, key: &PublicKey) -> Result<Subject> {
        let signed = self.verify(Some(key), Depth::Digests)?.manifest;
        let signed = signed.ok_or_else(|| error!("there is no manifest"))?;
        let mut subject = self.open_unchecked()?;
        match &mut subject {
            // What was verified counts, not what a second reading finds.
            Subject::Folder(folder) => folder.manifest = signed,
            Subject::Sysext(sysext) => {
                let name = enclosing(&sysext.path).map(|(_, name)| name);
                let mut artifacts = signed.artifacts.iter();
                let Some(artifact) = artifacts.find(|it| Some(&it.path) == name.as_ref()) else {
                    return Err(error!("{} is not signed", sysext.path.display()));
                };
                let (size, sha256) = (artifact.size, artifact.sha256);
                sysext.vouched = Some(Checksum { size, sha256 });
            }
        }
        Ok(subject)
    }

    /// An image that lies in its output folder is verified with all of that folder.
    pub fn verify(&self, key: Option<&PublicKey>, depth: Depth) -> Result<Verified> {
        match self {
            Self::Folder(path) => verify::verify_folder(path, None, key, depth),
            Self::Download(it) => {
                let depth = if it.is_whole { depth } else { Depth::Part };
                verify::verify_folder(&it.folder, Some(&it.fetched), key, depth)
            }
            Self::Image(path) => match enclosing(path) {
                Some((folder, _)) => verify::verify_folder(&folder, None, key, depth),
                None => verify::verify_lone_image(path, key),
            },
        }
    }
}

/// The output folder in which an image lies as `ARCH/FILE`, and that name.
fn enclosing(image: &Path) -> Option<(PathBuf, String)> {
    let image = fs::canonicalize(image).ok()?;
    let arch: Arch = image.parent()?.file_name()?.to_str()?.parse().ok()?;
    let folder = image
        .parent()
        .filter(|it| it.ends_with(arch.name()))?
        .parent()?;
    let name = image.strip_prefix(folder).ok()?.to_str()?.to_owned();
    let has = |file| folder.join(file).is_file();
    (has(manifest::FILE_NAME) || has(SUMS_FILE)).then(|| (folder.to_owned(), name))
}
