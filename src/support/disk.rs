//! File system steps whose errors name the path, and writes that happen whole or not at all.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use crate::support::error::{Error, Result};

/// Ends the name of what is being written. Nobody else would choose it, so such a thing may be removed.
pub const PARTIAL: &str = ".nodegraft-partial";

/// Names the step and the path in an I/O error. A missing file becomes a "not found" error.
pub fn failure(verb: &str, path: &Path, cause: io::Error) -> Error {
    let kind = cause.kind();
    let error = Error::from(cause).context(format!("cannot {verb} {}", path.display()));
    match kind {
        io::ErrorKind::NotFound => error.not_found(),
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            error.hint("free some space on that file system, and try again")
        }
        _ => error,
    }
}

pub fn open(path: &Path) -> Result<File> {
    File::open(path).map_err(|cause| failure("read", path, cause))
}

/// Refuses a pipe, a device or a directory, without the wait that opening a pipe would bring.
pub fn refuse_irregular(path: &Path) -> Result<()> {
    match fs::metadata(path) {
        Ok(metadata) if !metadata.is_file() => Err(Error::new(format!(
            "{} is not a regular file",
            path.display()
        ))),
        _ => Ok(()),
    }
}

/// Where a link at `path` leads, even if nothing is there yet, so that replacing it leaves the link.
pub fn through_links(path: &Path) -> PathBuf {
    const MOST_LINKS: usize = 40;
    let mut path: PathBuf = path.components().collect();
    for _ in 0..MOST_LINKS {
        let Ok(target) = fs::read_link(&path) else {
            break;
        };
        path = parent(&path).join(target).components().collect();
    }
    let in_real_parent = || Some(parent(&path).canonicalize().ok()?.join(path.file_name()?));
    let real = path.canonicalize().ok().or_else(in_real_parent);
    real.unwrap_or(path)
}

/// `mode` without the bits that the umask forbids.
///
/// Reading the umask changes it for a moment, so the first call comes before any thread starts.
pub fn masked(mode: u32) -> u32 {
    static UMASK: OnceLock<u32> = OnceLock::new();
    let umask = UMASK.get_or_init(|| {
        let umask = rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o077));
        rustix::process::umask(umask);
        umask.as_raw_mode()
    });
    mode & !umask
}

/// Who may read a file that nodegraft writes for its user.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readers {
    /// Those whom the umask allows.
    Usual,
    OwnerOnly,
}

impl Readers {
    pub fn of(holds_secrets: bool) -> Self {
        if holds_secrets {
            Self::OwnerOnly
        } else {
            Self::Usual
        }
    }

    pub fn file_mode(self) -> u32 {
        self.directory_mode() & 0o666
    }

    pub fn directory_mode(self) -> u32 {
        masked(match self {
            Self::Usual => 0o777,
            Self::OwnerOnly => 0o700,
        })
    }
}

pub fn create_dir_all(path: &Path) -> Result<()> {
    fs::create_dir_all(path).map_err(|cause| failure("create", path, cause))
}

/// The paths in a directory, in order.
pub fn list(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(directory)
        .and_then(|entries| {
            entries
                .map(|entry| Ok(entry?.path()))
                .collect::<io::Result<Vec<_>>>()
        })
        .map_err(|cause| failure("list", directory, cause))?;
    paths.sort();
    Ok(paths)
}

/// Removes a file, a link or a whole directory, if there is one.
pub fn remove(path: &Path) -> Result<()> {
    let removed = fs::symlink_metadata(path).and_then(|metadata| {
        if metadata.is_dir() {
            fs::remove_dir_all(path)
        } else {
            fs::remove_file(path)
        }
    });
    match removed {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
            Err(failure("remove", path, cause))
        }
        _ => Ok(()),
    }
}

/// The directory that holds `path`, which is `.` for a bare name.
pub fn parent(path: &Path) -> &Path {
    match path.parent() {
        Some(parent) if !parent.as_os_str().is_empty() => parent,
        _ => Path::new("."),
    }
}

/// The hidden name beside `path` under which its next version is written.
///
/// The name is fixed, so the next run takes over whatever a killed one left.
pub fn partial(path: &Path) -> PathBuf {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    parent(path).join(format!(".{name}{PARTIAL}"))
}

/// The next version of a file, which takes its place on [`Replacement::commit`] or else is removed.
/// Another process that wants to replace the same file waits until then.
pub struct Replacement {
    pub file: File,
    path: PathBuf,
    is_committed: bool,
}

/// The paths that this process is replacing. A second claim on one would wait for the first forever.
fn claimed_paths() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    static CLAIMED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    CLAIMED.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Replacement {
    /// The file gets exactly `mode`, whatever the umask.
    pub fn with_mode(path: &Path, mode: u32) -> Result<Self> {
        let cannot_write = |cause| failure("write", path, cause);
        if claimed_paths().contains(path) {
            return Err(Error::new(format!(
                "{} is named for two different files",
                path.display()
            )));
        }
        let replacement = Self {
            file: claim(&partial(path)).map_err(cannot_write)?,
            path: path.to_owned(),
            is_committed: false,
        };
        claimed_paths().insert(path.to_owned());
        let permissions = fs::Permissions::from_mode(mode);
        let file = &replacement.file;
        file.set_permissions(permissions).map_err(cannot_write)?;
        Ok(replacement)
    }

    /// Writes through a link, and lets nobody read the new version who could not read the old one.
    pub fn for_readers(path: &Path, readers: Readers) -> Result<Self> {
        let earlier = fs::metadata(path).map_or(0o666, |found| found.permissions().mode());
        let mode = readers.file_mode() & (earlier | 0o600);
        Self::with_mode(&through_links(path), mode)
    }

    /// Writes the whole content to the disk, so that a full one shows before the commit.
    pub fn fill(&mut self, bytes: &[u8]) -> Result<()> {
        let written = self.file.write_all(bytes);
        written
            .and_then(|()| self.file.sync_all())
            .map_err(|cause| failure("write", &self.path, cause))
    }

    pub fn commit(mut self) -> Result<()> {
        let synced = self.file.sync_all();
        synced
            .and_then(|()| fs::rename(partial(&self.path), &self.path))
            .map_err(|cause| failure("write", &self.path, cause))?;
        self.is_committed = true;
        Ok(())
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        claimed_paths().remove(&self.path);
        if !self.is_committed {
            // The next run takes over a file that cannot be removed.
            let _ = remove(&partial(&self.path));
        }
    }
}

/// Commits small files and then runs `last`. If any of that fails, the files get their old content back.
pub fn commit_together(files: Vec<Replacement>, last: impl FnOnce() -> Result<()>) -> Result<()> {
    let mut replaced = Vec::new();
    let commit = |file: Replacement| {
        let path = file.path.clone();
        let earlier = match fs::read(&path) {
            Ok(bytes) => Some(bytes),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
            Err(cause) => return Err(failure("read", &path, cause)),
        };
        file.commit()?;
        replaced.push((path, earlier));
        Ok(())
    };
    let committed = files.into_iter().try_for_each(commit).and_then(|()| last());
    if committed.is_err() {
        for (path, earlier) in replaced {
            let Some(bytes) = earlier else {
                remove(&path)?;
                continue;
            };
            let mut restored = Replacement::for_readers(&path, Readers::Usual)?;
            restored.fill(&bytes)?;
            restored.commit()?;
        }
    }
    committed
}

/// Replaces the file at `path` with what `fill` writes, or leaves it as it was.
pub fn replace_with<T>(
    path: &Path,
    mode: u32,
    fill: impl FnOnce(&mut File) -> Result<T>,
) -> Result<T> {
    let mut replacement = Replacement::with_mode(path, mode)?;
    let value = fill(&mut replacement.file)?;
    replacement.commit()?;
    Ok(value)
}

/// Replaces the file at `path` with `bytes`, readable by all, or leaves it as it was.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_with(path, 0o644, |file| {
        file.write_all(bytes)
            .map_err(|cause| failure("write", path, cause))
    })
}

/// Opens `path` empty, once no other process is writing it.
fn claim(path: &Path) -> io::Result<File> {
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
    loop {
        let file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .custom_flags(rustix::fs::OFlags::NOFOLLOW.bits().cast_signed())
            .open(path)?;
        file.lock()?;
        // The process that held the lock may have renamed the file meanwhile.
        if fs::metadata(path).ok().map(|named| named.ino()) == Some(file.metadata()?.ino()) {
            file.set_len(0)?;
            return Ok(file);
        }
    }
}

/// Locks a directory against other nodegraft processes until the result is dropped.
/// Calls `waiting` first if another one holds it.
pub fn lock_directory(directory: &Path, waiting: impl FnOnce()) -> Result<File> {
    let file = open(directory)?;
    if file.try_lock().is_err() {
        waiting();
        file.lock()
            .map_err(|cause| failure("lock", directory, cause))?;
    }
    Ok(file)
}
