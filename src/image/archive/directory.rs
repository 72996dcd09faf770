//! A local directory, read so that its owner, umask, times and hard links make no difference.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use rayon::prelude::*;

use crate::image::store::{PreparedKey, PreparedSource, Shape, Store};
use crate::image::tree::{ImagePath, LinkTarget, Member, MemberKind, Mode};
use crate::support::digest::{Checksum, Hashing, Sha256};
use crate::support::disk;
use crate::support::error::{Context, Result, error};
use crate::support::progress::Progress;

/// What becomes of one entry of a directory.
pub enum Choice {
    Take,
    /// The entry is not taken, though something in it may be.
    PassOver,
    /// The entry counts as absent, and so does a directory that holds nothing else.
    SetAside,
}

/// The function is given an entry's path in the directory, its real place, and whether it is a directory.
type Choose<'a> = dyn FnMut(&ImagePath, &Path, bool) -> Choice + 'a;

/// A file's inode, size and time of change. Any write changes it.
type Stamp = (u64, u64, i64, i64);

fn stamp(metadata: &fs::Metadata) -> Stamp {
    (
        metadata.ino(),
        metadata.len(),
        metadata.ctime(),
        metadata.ctime_nsec(),
    )
}

enum Listed {
    Directory,
    File(Stamp),
    Symlink(LinkTarget),
    Special,
}

/// A regular file's mode, whether it has capabilities, and its checksum.
type FileFacts = Option<(Mode, bool, Checksum)>;

/// What `choose` takes of a directory, and which of those entries other users may not read.
pub fn read_directory(
    root: &Path,
    choose: &mut Choose<'_>,
    store: &Store,
    progress: &dyn Progress,
) -> Result<(PreparedSource, BTreeSet<ImagePath>)> {
    let mut private = BTreeSet::new();
    let listing = list(root, choose, &mut private, store)
        .context(|| format!("cannot read {}", root.display()))?;
    let key = |listing| PreparedKey::new("Folder", listing);
    // A directory that this cache has never seen is read only once.
    let seen = format!("folder {}", std::path::absolute(root)?.display());
    if store.recall(&seen).is_some() {
        let hash = |(path, listed): &(ImagePath, Listed)| match listed {
            Listed::File(_) => {
                let (file, mode) = open(root, path)?;
                store.limits.admit(0, file.metadata()?.len())?;
                Ok(Some((
                    mode,
                    has_capabilities(&file),
                    Checksum::of_reader(&file)?,
                )))
            }
            _ => Ok(None),
        };
        let facts = listing.par_iter().map(hash).collect::<Result<Vec<_>>>()?;
        let digest = summarize(&listing, &facts)?;
        if let Ok(prepared) = store.prepared(key(digest)) {
            return Ok((prepared, private));
        }
    }
    let task = progress.task(&format!("reading {}", root.display()), None);
    let mut writer = store.prepared_writer()?;
    let mut facts = Vec::with_capacity(listing.len());
    for (path, listed) in &listing {
        let mut add = |mode, kind| {
            let member = Member::new(path.clone(), mode, kind);
            writer.add(member).map(|()| None)
        };
        facts.push(match listed {
            Listed::Directory => add(Mode::DIRECTORY, MemberKind::Directory)?,
            Listed::Symlink(target) => add(Mode::SYMLINK, MemberKind::Symlink(target.clone()))?,
            Listed::Special => add(Mode::FILE, MemberKind::Special)?,
            Listed::File(_) => {
                let (mut file, mode) = open(root, path)?;
                store.limits.admit(0, file.metadata()?.len())?;
                let capabilities = has_capabilities(&file);
                let checksum = writer.add_file(path.clone(), mode, capabilities, &mut file)?;
                task.advance(checksum.size);
                Some((mode, capabilities, checksum))
            }
        });
    }
    require_unchanged(root, &listing)?;
    let digest = summarize(&listing, &facts)?;
    store.remember(&seen, digest)?;
    Ok((writer.finish(key(digest), Shape::Archive)?, private))
}

/// Every file is looked at again once all are read, so that they are known to belong together.
fn require_unchanged(root: &Path, listing: &[(ImagePath, Listed)]) -> Result<()> {
    for (path, listed) in listing {
        let Listed::File(before) = listed else {
            continue;
        };
        let place = root.join(path.relative());
        if !place.metadata().is_ok_and(|now| stamp(&now) == *before) {
            return Err(
                error!("{} changed while it was being read", place.display()).hint("build again"),
            );
        }
    }
    Ok(())
}

fn list(
    root: &Path,
    choose: &mut Choose<'_>,
    private: &mut BTreeSet<ImagePath>,
    store: &Store,
) -> Result<Vec<(ImagePath, Listed)>> {
    let root = disk::through_links(root);
    let (mut listing, mut thinned) = (Vec::new(), BTreeSet::new());
    let mut directories = vec![ImagePath::root()];
    while let Some(directory) = directories.pop() {
        let place = root.join(directory.relative());
        let cannot_list = |cause| disk::failure("list", &place, cause);
        for entry in fs::read_dir(&place).map_err(cannot_list)? {
            let entry = entry.map_err(cannot_list)?;
            let name = entry.file_name();
            let path = ImagePath::from_bytes(
                &[directory.as_str().as_bytes(), b"/", name.as_bytes()].concat(),
            )?;
            let kind = entry.file_type().map_err(cannot_list)?;
            let choice = choose(&path, &entry.path(), kind.is_dir());
            if matches!(choice, Choice::SetAside) {
                thinned.extend(path.ancestors());
                continue;
            }
            if kind.is_dir() {
                directories.push(path.clone());
            }
            if matches!(choice, Choice::PassOver) {
                continue;
            }
            let metadata = entry.metadata().map_err(cannot_list)?;
            let listed = if kind.is_dir() {
                Listed::Directory
            } else if kind.is_symlink() {
                let target = fs::read_link(entry.path()).map_err(cannot_list)?;
                Listed::Symlink(LinkTarget::from_bytes(target.as_os_str().as_bytes())?)
            } else if kind.is_file() {
                Listed::File(stamp(&metadata))
            } else {
                Listed::Special
            };
            if Mode::new(metadata.mode()).is_private() {
                private.insert(path.clone());
            }
            listing.push((path, listed));
            store.limits.admit(listing.len(), 0)?;
        }
    }
    // From the last entry to the first, so that a directory comes right after what it holds.
    listing.sort_unstable_by(|(a, _), (b, _)| b.cmp(a));
    let mut kept: Vec<(ImagePath, Listed)> = Vec::with_capacity(listing.len());
    for (path, listed) in listing {
        let holds_something = kept.last().is_some_and(|(last, _)| last.is_within(&path));
        if holds_something || !thinned.contains(&path) {
            kept.push((path, listed));
        }
    }
    kept.reverse();
    Ok(kept)
}

fn open(root: &Path, path: &ImagePath) -> Result<(fs::File, Mode)> {
    let file = disk::open(&root.join(path.relative()))?;
    let mode = plain_mode(&file.metadata()?);
    Ok((file, mode))
}

pub fn has_capabilities(file: &fs::File) -> bool {
    let mut value = [0_u8; 64];
    rustix::fs::fgetxattr(file, "security.capability", &mut value[..]).is_ok()
}

/// A local file gets 0755 if its owner may execute it, and otherwise 0644.
pub fn plain_mode(metadata: &fs::Metadata) -> Mode {
    match metadata.permissions().mode() & 0o100 {
        0 => Mode::FILE,
        _ => Mode::EXECUTABLE,
    }
}

fn summarize(listing: &[(ImagePath, Listed)], facts: &[FileFacts]) -> Result<Sha256> {
    let mut text = Hashing::new(std::io::sink());
    for ((path, listed), facts) in listing.iter().zip(facts) {
        match (listed, facts) {
            (_, Some((mode, capabilities, checksum))) => {
                write!(
                    text,
                    "{path}\0file {mode} {capabilities} {}\0",
                    checksum.sha256
                )
            }
            (Listed::Symlink(target), _) => write!(text, "{path}\0link {target}\0"),
            (Listed::Directory, _) => write!(text, "{path}\0folder\0"),
            _ => write!(text, "{path}\0special\0"),
        }?;
    }
    Ok(text.checksum().sha256)
}
