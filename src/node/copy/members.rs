//! Where an image's members go in a root, and writing them beside those places.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::image::format;
use crate::image::tree::{Entry, ImagePath, Member, MemberKind, Mode};
use crate::node::root::{Root, incoming};
use crate::support::digest::{Checksum, Sha256};
use crate::support::disk;
use crate::support::error::{Context, Result, error};

/// What one extension has put into the root.
#[derive(Clone, Serialize, Deserialize)]
pub struct Copied {
    pub image: Sha256,
    /// Each file and link, with the digest of its contents or its target.
    pub files: BTreeMap<ImagePath, Sha256>,
    /// Every directory of its image, so that an empty one stays.
    #[serde(rename = "folders")]
    pub directories: BTreeSet<ImagePath>,
}

/// What the root has from earlier copies.
pub struct Copies<'l> {
    pub extensions: &'l BTreeMap<String, Copied>,
    /// The directories that those copies have created.
    pub directories: &'l BTreeSet<ImagePath>,
}

/// An image's members, under the paths that they get in the root.
#[derive(Default)]
pub struct Plan {
    pub directories: BTreeMap<ImagePath, Mode>,
    pub files: BTreeMap<ImagePath, Sha256>,
    /// The last version has a file where this one has a directory, or the reverse.
    pub needs_clearing: bool,
}

fn is_merged_path(path: &ImagePath) -> bool {
    path.is_within("/usr") || path.is_within("/opt")
}

impl Plan {
    fn add_directory(&mut self, root: &Root, path: &ImagePath, mode: Mode) -> Result<()> {
        match root.view().locate(path)? {
            (real, Entry::Directory | Entry::Absent) => {
                let above = root.missing_directories(&real)?.into_iter();
                for directory in above {
                    self.directories.entry(directory).or_insert(Mode::DIRECTORY);
                }
                self.directories.insert(real, mode);
            }
            _ => {
                return Err(error!(
                    "{path} is a directory in the image, and not in the root"
                ));
            }
        }
        Ok(())
    }
}

impl Copies<'_> {
    pub fn plan(&self, root: &Root, name: &str, image: &Path) -> Result<Plan> {
        let old = self.extensions.get(name);
        let mut plan = Plan::default();
        format::walk(image, &mut |member| {
            let Member {
                path, mode, kind, ..
            } = member;
            if !is_merged_path(&path) {
                return Ok(());
            }
            let real = root.real(&path)?;
            let digest = match kind {
                MemberKind::Directory if old.is_some_and(|old| old.files.contains_key(&real)) => {
                    plan.needs_clearing = true;
                    return Ok(());
                }
                MemberKind::Directory => return plan.add_directory(root, &path, mode),
                MemberKind::File(reader) => Checksum::of_reader(reader)?.sha256,
                MemberKind::Symlink(target) => Sha256::of(target.as_str()),
                MemberKind::HardLink(first) => plan
                    .files
                    .get(&root.real(&first)?)
                    .copied()
                    .ok_or_else(|| error!("{path} is a hard link to no earlier file"))?,
                MemberKind::Special => return Err(error!("{path} is a device, pipe or socket")),
            };
            if root.entry(&real)? == Entry::Directory {
                if old.is_none() || !self.directories.contains(&real) {
                    return Err(error!(
                        "{path} is a directory in the root, and not in the image"
                    ));
                }
                plan.needs_clearing = true;
            }
            self.check_shared(name, &real, digest)?;
            plan.files.insert(real, digest);
            Ok(())
        })
        .context(|| format!("cannot copy `{name}` into the root"))?;
        match plan
            .directories
            .keys()
            .find(|path| plan.files.contains_key(path))
        {
            Some(both) => Err(error!(
                "the root's links make {both} both a file and a directory"
            )),
            None => Ok(plan),
        }
    }

    /// Two extensions may share a file that is the same in both. The wiring's files fit any.
    fn check_shared(&self, name: &str, path: &ImagePath, digest: Sha256) -> Result<()> {
        let differs =
            |copied: &Copied| matches!(copied.files.get(path), Some(own) if *own != digest);
        let mut others = self.extensions.iter().filter(|(other, _)| *other != name);
        match others.find(|(_, copied)| differs(copied)) {
            Some((other, _)) if !path.as_str().contains("nodegraft") => {
                Err(error!("the extension `{other}` has another {path}")
                    .hint("put the file in one of them only"))
            }
            _ => Ok(()),
        }
    }
}

pub fn write_beside(
    root: &Root,
    Member {
        path, mode, kind, ..
    }: Member<'_>,
) -> Result<()> {
    if !is_merged_path(&path) || matches!(kind, MemberKind::Directory) {
        return Ok(());
    }
    let waiting = incoming(&path)?;
    root.remove(&waiting)?;
    match kind {
        MemberKind::Symlink(target) => root.symlink(target.as_str(), &waiting),
        MemberKind::HardLink(first) => root.hard_link(&incoming(&first)?, &waiting),
        MemberKind::File(reader) => {
            let place = root.file(&path)?;
            File::options()
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(root.file(&waiting)?)
                .and_then(|mut file| {
                    io::copy(
                        &mut io::BufReader::with_capacity(128 << 10, reader),
                        &mut file,
                    )?;
                    file.set_permissions(Permissions::from_mode(mode.bits().into()))
                })
                .map_err(|cause| disk::failure("write", &place, cause))
        }
        MemberKind::Directory | MemberKind::Special => Ok(()),
    }
}
