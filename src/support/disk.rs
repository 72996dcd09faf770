//! File system steps whose errors name the path, and writes that happen whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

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

/// Refuses a pipe, a device or a folder, without the wait that opening a pipe would bring.
pub fn refuse_irregular(path: &Path) -> Result<()> {
    match fs::metadata(path) {
        Ok(metadata) if !metadata.is_file() => Err(Error::new(format!(
            "{} is not a regular file",
            path.display()
        ))),
        _ => Ok(()),
    }
}

/// Where a link at `path` leads, so that replacing the file leaves the link.
pub fn through_links(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

pub fn create_dir_all(path: &Path) -> Result<()> {
    fs::create_dir_all(path).map_err(|cause| failure("create", path, cause))
}

/// The paths in a folder, in order.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)
        .and_then(|entries| {
            entries
                .map(|entry| Ok(entry?.path()))
                .collect::<io::Result<Vec<_>>>()
        })
        .map_err(|cause| failure("list", folder, cause))?;
    paths.sort();
    Ok(paths)
}

/// Removes a file, a link or a whole folder, if there is one.
pub fn remove(path: &Path) -> Result<()> {
    let removed = fs::symlink_metadata(path).and_then(|metadata| match metadata.is_dir() {
        true => fs::remove_dir_all(path),
        false => fs::remove_file(path),
    });
    match removed {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
            Err(failure("remove", path, cause))
        }
        _ => Ok(()),
    }
}

/// The folder that holds `path`, which is `.` for a bare name.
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

/// Replaces the file at `path` with what `fill` writes, or leaves it as it was.
pub fn replace_with<T>(
    path: &Path,
    mode: u32,
    fill: impl FnOnce(&mut File) -> Result<T>,
) -> Result<T> {
    let partial = partial(path);
    let cannot_write = |cause| failure("write", path, cause);
    let mut file = claim(&partial).map_err(cannot_write)?;
    let written = file
        .set_permissions(fs::Permissions::from_mode(mode))
        .map_err(cannot_write)
        .and_then(|()| fill(&mut file))
        .and_then(|value| {
            file.sync_all().map_err(cannot_write)?;
            fs::rename(&partial, path).map_err(cannot_write)?;
            Ok(value)
        });
    if written.is_err() {
        remove(&partial)?;
    }
    written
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

/// Locks a folder against other nodegraft processes until the result is dropped.
/// Calls `waiting` first if another one holds it.
pub fn lock_folder(folder: &Path, waiting: impl FnOnce()) -> Result<File> {
    let file = open(folder)?;
    if file.try_lock().is_err() {
        waiting();
        file.lock()
            .map_err(|cause| failure("lock", folder, cause))?;
    }
    Ok(file)
}
