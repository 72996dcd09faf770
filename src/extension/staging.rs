//! An output directory that appears whole or not at all.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use rustix::fs::{CWD, RenameFlags};

use super::manifest::{self, Manifest};
use super::own_files::refuse_foreign;
use crate::support::digest::{Checksum, Sha256};
use crate::support::disk;
use crate::support::error::{Error, Result, error};
use crate::support::interrupt::{self, Unfinished};
use crate::support::progress::Progress;

/// A hidden directory beside the destination, which takes its place on [`Staging::commit`].
/// Files are named by their paths within it.
pub struct Staging {
    /// The destination as the user named it, which may be a link.
    named: PathBuf,
    destination: PathBuf,
    root: PathBuf,
    /// The mode that the umask gave `root`, which is closed to other users until the commit.
    usual_mode: u32,
    recorded: Mutex<BTreeMap<String, Checksum>>,
    /// Removes an unfinished directory, or the one that a commit displaced.
    _unfinished: Unfinished,
    /// Keeps a second process waiting until this one is done.
    _locks: Arc<Vec<File>>,
}

impl Staging {
    pub fn begin(destination: &Path, progress: &dyn Progress) -> Result<Self> {
        let destinations = [destination.to_owned()];
        Self::create_root(destination, lock_parents(&destinations, progress)?)
    }

    /// One staging for each destination, for [`Staging::commit_all`].
    pub fn begin_all(destinations: &[PathBuf], progress: &dyn Progress) -> Result<Vec<Self>> {
        let locks = lock_parents(destinations, progress)?;
        let begin = |named: &PathBuf| Self::create_root(named, locks.clone());
        destinations.iter().map(begin).collect()
    }

    fn create_root(named: &Path, locks: Arc<Vec<File>>) -> Result<Self> {
        let destination = disk::through_links(named);
        let root = disk::partial(&destination);
        let displaced = disk::partial(&root);
        if displaced.exists() && !destination.exists() {
            fs::rename(&displaced, &destination)
                .map_err(|cause| disk::failure("restore", named, cause))?;
        }
        refuse_foreign(named)?;
        disk::remove(&displaced)?;
        let unfinished = Unfinished::new(root.clone());
        let usual_mode =
            create_closed(&root).map_err(|cause| disk::failure("write", named, cause))?;
        Ok(Self {
            named: named.to_owned(),
            destination,
            root,
            usual_mode,
            recorded: Mutex::default(),
            _unfinished: unfinished,
            _locks: locks,
        })
    }

    /// Where a file is until the commit.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// Creates a file, open for reading too. The caller must [`Staging::record`] it under its last name.
    pub fn create(&self, name: &str) -> Result<File> {
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(true);
        self.add(name, |path| options.open(path))
    }

    pub fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.add(to, |path| fs::rename(self.path(from), path))
    }

    /// Links in the destination's file of this name, if it has the digest `sha256`, and the owner and mode
    /// that a new file would get. Nothing may write to it afterwards: it is still the last good output's.
    pub fn take_over(&self, name: &str, sha256: Sha256) -> Option<Checksum> {
        if let Some(checksum) = self.files().ok()?.get(name) {
            return Some(*checksum).filter(|found| found.sha256 == sha256);
        }
        let earlier = self.destination.join(name);
        let found = fs::symlink_metadata(&earlier).ok()?;
        let new = self
            .add(name, |path| fs::metadata(disk::parent(path)))
            .ok()?;
        let is_like_new = found.is_file()
            && (found.uid(), found.gid()) == (new.uid(), new.gid())
            && found.mode() & 0o7777 == new.mode() & 0o666;
        let file = is_like_new.then(|| File::open(&earlier))?.ok()?;
        let checksum = Checksum::of_reader(&file).ok();
        let checksum = checksum.filter(|found| found.sha256 == sha256)?;
        // To `make`, an old time would mean that the build has to run again.
        file.set_modified(SystemTime::now()).ok()?;
        self.add(name, |path| fs::hard_link(&earlier, path)).ok()?;
        Some(checksum)
    }

    /// Makes a name and the directories above it, but never after an interrupt has cleared them away.
    fn add<T>(&self, name: &str, make: impl FnOnce(&Path) -> io::Result<T>) -> Result<T> {
        let path = self.path(name);
        let _uninterrupted = interrupt::hold();
        fs::create_dir_all(disk::parent(&path))
            .and_then(|()| make(&path))
            .map_err(|cause| self.write_failure(name, cause))
    }

    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<Checksum> {
        self.create(name)?
            .write_all(bytes)
            .map_err(|cause| self.write_failure(name, cause))?;
        self.record(name, Checksum::of(bytes))
    }

    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        let path = self.path(name);
        fs::read(&path).map_err(|cause| disk::failure("read", &path, cause))
    }

    /// Notes a finished file's checksum, so that nothing has to read it again.
    pub fn record(&self, name: &str, checksum: Checksum) -> Result<Checksum> {
        self.files()?.insert(name.to_owned(), checksum);
        Ok(checksum)
    }

    /// The recorded files.
    pub fn files(&self) -> Result<std::sync::MutexGuard<'_, BTreeMap<String, Checksum>>> {
        self.recorded
            .lock()
            .map_err(|_| error!("a writer thread crashed"))
    }

    pub fn write_failure(&self, name: &str, cause: io::Error) -> Error {
        disk::failure("write", &self.named.join(name), cause)
    }

    pub fn commit(self) -> Result<()> {
        Self::commit_all(&[self])
    }

    /// Puts every directory in its place. If one fails, the others get their old content back.
    pub fn commit_all(stagings: &[Self]) -> Result<()> {
        let _uninterrupted = interrupt::hold();
        for staging in stagings {
            // A user may have added a file while the build ran.
            refuse_foreign(&staging.named)?;
            staging.admit_readers()?;
        }
        for (done, staging) in stagings.iter().enumerate() {
            if let Err(error) = staging.swap() {
                stagings[..done].iter().try_for_each(Self::swap)?;
                return Err(error);
            }
        }
        Ok(())
    }

    /// Opens the directory as far as the umask allows, unless its images hold secrets.
    fn admit_readers(&self) -> Result<()> {
        let manifest = Manifest::parse(&self.read(manifest::FILE_NAME)?)?;
        let admitted = if manifest.holds_secrets {
            close_all(&self.root)
        } else {
            set_mode(&self.root, self.usual_mode)
        };
        admitted.map_err(|cause| disk::failure("write", &self.named, cause))
    }

    /// Exchanges the hidden directory and the destination, either of which may be absent.
    /// A second call therefore undoes the first.
    fn swap(&self) -> Result<()> {
        let (root, destination) = (&self.root, &self.destination);
        let exchange =
            || rustix::fs::renameat_with(CWD, root, CWD, destination, RenameFlags::EXCHANGE);
        let swapped = if !destination.exists() {
            fs::rename(root, destination)
        } else if !root.exists() {
            fs::rename(destination, root)
        } else if exchange().is_ok() {
            Ok(())
        } else {
            // Some file systems cannot exchange. If this is cut short, the next run puts the old directory back.
            let displaced = disk::partial(root);
            fs::rename(destination, &displaced)
                .and_then(|()| fs::rename(root, destination))
                .and_then(|()| fs::rename(displaced, root))
        };
        swapped.map_err(|cause| disk::failure("replace", &self.named, cause))
    }
}

/// Locks the directories that the destinations lie in, and clears what killed runs left there.
fn lock_parents(destinations: &[PathBuf], progress: &dyn Progress) -> Result<Arc<Vec<File>>> {
    let mut real = BTreeMap::new();
    for named in destinations {
        disk::create_dir_all(disk::parent(named))?;
        disk::create_dir_all(disk::parent(&disk::through_links(named)))?;
        if let Some(twin) = real.insert(disk::through_links(named), named) {
            return Err(error!(
                "{} and {} are one directory",
                twin.display(),
                named.display()
            )
            .hint("give each pool a directory of its own"));
        }
    }
    // Every process locks in the same order, so that no two wait for each other.
    let parents: BTreeSet<_> = real.keys().map(|path| disk::parent(path)).collect();
    let mut locks = Vec::new();
    for parent in parents {
        let waiting = || {
            progress.note(&format!(
                "waiting for another run that writes to {}",
                parent.display()
            ))
        };
        locks.push(disk::lock_directory(parent, waiting)?);
        for litter in disk::list(parent)?
            .iter()
            .filter(|path| is_unfinished(path))
        {
            disk::remove(litter)?;
        }
    }
    Ok(Arc::new(locks))
}

fn is_unfinished(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let name = name
        .strip_prefix('.')
        .and_then(|name| name.strip_suffix(disk::PARTIAL));
    name.is_some_and(|name| !name.starts_with('.')) && path.is_dir()
}

/// Creates a directory that only its owner may enter, and returns the mode that it would have had.
fn create_closed(path: &Path) -> io::Result<u32> {
    let _uninterrupted = interrupt::hold();
    fs::create_dir(path)?;
    let usual_mode = path.metadata()?.mode();
    set_mode(path, usual_mode & !0o077)?;
    Ok(usual_mode)
}

/// Each file is closed too, since a copy of it keeps its mode and not that of its directory.
fn close_all(path: &Path) -> io::Result<()> {
    let metadata = path.metadata()?;
    set_mode(path, metadata.mode() & !0o077)?;
    if metadata.is_dir() {
        for entry in path.read_dir()? {
            close_all(&entry?.path())?;
        }
    }
    Ok(())
}

fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode & 0o7777))
}
