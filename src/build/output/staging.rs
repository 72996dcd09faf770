//! An output folder that appears whole or not at all.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use rustix::fs::{CWD, RenameFlags};

use crate::extension::manifest;
use crate::support::digest::{Checksum, Sha256};
use crate::support::disk;
use crate::support::error::{Error, Result, error};
use crate::support::interrupt::{self, Unfinished};
use crate::support::progress::Progress;

/// A hidden folder beside the destination, which takes its place on [`Staging::commit`].
/// Files are named by their paths within it.
pub struct Staging {
    destination: PathBuf,
    root: PathBuf,
    recorded: Mutex<BTreeMap<String, Checksum>>,
    /// Removes an unfinished folder, or the one that a commit displaced.
    _unfinished: Unfinished,
    /// Keeps a second process waiting until this one is done.
    _lock: File,
}

impl Staging {
    pub fn begin(destination: &Path, progress: &dyn Progress) -> Result<Self> {
        let parent = disk::parent(destination);
        disk::create_dir_all(parent)?;
        let waiting = || {
            progress.note(&format!(
                "waiting for another run that writes to {}",
                parent.display()
            ))
        };
        let lock = disk::lock_folder(parent, waiting)?;
        let root = disk::partial(destination);
        let displaced = disk::partial(&root);
        if displaced.exists() && !destination.exists() {
            fs::rename(&displaced, destination)
                .map_err(|cause| disk::failure("restore", destination, cause))?;
        }
        refuse_foreign(destination)?;
        disk::remove(&displaced)?;
        // With the lock held, every unfinished folder here is one that a killed run left.
        for litter in disk::list(parent)?
            .iter()
            .filter(|path| is_unfinished(path))
        {
            disk::remove(litter)?;
        }
        Ok(Self {
            destination: destination.to_owned(),
            _unfinished: Unfinished::new(root.clone()),
            root,
            recorded: Mutex::default(),
            _lock: lock,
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
            return Some(*checksum).filter(|it| it.sha256 == sha256);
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
        let checksum = checksum.filter(|it| it.sha256 == sha256)?;
        // To `make`, an old time would mean that the build has to run again.
        file.set_modified(SystemTime::now()).ok()?;
        self.add(name, |path| fs::hard_link(&earlier, path)).ok()?;
        Some(checksum)
    }

    /// Makes a name and the folders above it, but never after an interrupt has cleared them away.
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
        disk::failure("write", &self.destination.join(name), cause)
    }

    pub fn commit(self) -> Result<()> {
        let Self {
            root, destination, ..
        } = &self;
        let _uninterrupted = interrupt::hold();
        let exchange =
            || rustix::fs::renameat_with(CWD, root, CWD, destination, RenameFlags::EXCHANGE);
        let committed = if fs::symlink_metadata(destination).is_err() {
            fs::rename(root, destination)
        } else if exchange().is_ok() {
            Ok(())
        } else {
            // Some file systems cannot exchange. If this is cut short, the next run puts the old folder back.
            let displaced = disk::partial(root);
            fs::rename(destination, &displaced)
                .and_then(|()| fs::rename(root, destination))
                .and_then(|()| fs::remove_dir_all(displaced))
        };
        committed.map_err(|cause| disk::failure("replace", destination, cause))
    }
}

fn is_unfinished(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| {
        name.to_str()?
            .strip_prefix('.')?
            .strip_suffix(disk::PARTIAL)
    });
    name.is_some_and(|name| !name.starts_with('.')) && path.is_dir()
}

/// A commit deletes what was at the destination, which therefore has to be an output of ours.
fn refuse_foreign(destination: &Path) -> Result<()> {
    // Either file may be damaged.
    let has = |name: &str, words: [&str; 2]| {
        let text = crate::support::text::read_file(&destination.join(name), 64 << 20);
        text.is_ok_and(|file| words.iter().all(|word| file.text.contains(word)))
    };
    let is_ours = has(manifest::FILE_NAME, ["\"nodegraft\":", "\"artifacts\":"])
        || has(
            super::SUMS_FILE,
            ["  manifest.json\n", "  kubernetes/node-labels\n"],
        );
    if !destination.exists()
        || is_ours
        || disk::list(destination).is_ok_and(|files| files.is_empty())
    {
        return Ok(());
    }
    Err(error!(
        "{} exists, and is not an output folder of nodegraft",
        destination.display()
    )
    .hint("move it away, or name another place with `-o`"))
}
