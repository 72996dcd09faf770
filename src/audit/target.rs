//! What a command's `X` names, before anything in it is relied on.

use std::fs;
use std::path::{Path, PathBuf};

use super::subject::{OutputFolder, Subject, Sysext};
use super::verify::{self, Depth, Fetched, Verified};
use crate::arch::Arch;
use crate::digest::Checksum;
use crate::error::{Context, Result, error};
use crate::output::SUMS_FILE;
use crate::sign::PublicKey;
use crate::{disk, manifest};

pub enum Target {
    Folder(PathBuf),
    Image(PathBuf),
    /// A registry's output folder, in a scratch folder that is removed with this.
    Fetched(Box<dyn AsRef<Path>>, Fetched),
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

    /// Checks nothing.
    pub fn open(self) -> Result<Subject> {
        Ok(match self {
            Self::Folder(path) => Subject::Folder(OutputFolder::open(&path)?),
            Self::Image(path) => Subject::Sysext(Sysext::open(&path)?),
            Self::Fetched(scratch, _) => {
                let mut folder = OutputFolder::open((*scratch).as_ref())?;
                folder.scratch = Some(scratch);
                Subject::Folder(folder)
            }
        })
    }

    /// Opens only what `key` has signed.
    pub fn open_signed(self, key: &PublicKey) -> Result<Subject> {
        let signed = self.verify(Some(key), Depth::Digests)?.manifest;
        let signed = signed.ok_or_else(|| error!("there is no manifest"))?;
        let mut subject = self.open()?;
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
            Self::Fetched(scratch, fetched) => {
                verify::verify_folder((**scratch).as_ref(), Some(fetched), key, depth)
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
