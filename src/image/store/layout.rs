//! The names in a cache. They tell a cache from a user's files, so that only a cache is ever cleared.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;
use std::time::SystemTime;

use crate::support::digest::Sha256;
use crate::support::disk;
use crate::support::error::{Result, error};

pub const LAYOUT: &str = "v1";
pub const BLOBS: &str = "blobs";
pub const PREPARED: &str = "units";
pub const MEMOS: &str = "memos";
pub const SCRATCH: &str = "tmp";
pub const PARTS: [&str; 4] = [BLOBS, PREPARED, MEMOS, SCRATCH];

const TAG_FILE: &str = "CACHEDIR.TAG";
/// Backup programs know the first line, and pass over the directory. The second says whose it is.
const TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n# This is a cache of nodegraft.\n";

/// Makes `directory` a cache, unless that would take over a user's files.
pub fn claim(directory: &Path) -> Result<()> {
    let root = directory.join(LAYOUT);
    if is_tag(&directory.join(TAG_FILE)) || is_tag(&root.join(TAG_FILE)) {
        return Ok(());
    }
    if root.exists() && !holds_only_entries(&root) {
        let root = root.display();
        return Err(error!("{root} exists, and is not a cache of nodegraft")
            .hint("name another directory with `--cache-dir`"));
    }
    disk::create_dir_all(&root)?;
    // A tag beside a user's files would keep them out of backups.
    let is_shared = disk::list(directory)?.iter().any(|path| *path != root);
    let tagged = if is_shared { &root } else { directory };
    // A cache that cannot be tagged, such as a read-only one, is judged by its entries each time.
    let _ =
        File::create_new(tagged.join(TAG_FILE)).and_then(|mut tag| tag.write_all(TAG.as_bytes()));
    Ok(())
}

/// Whether `path` is a cache's tag, or the directory that holds its entries.
pub fn is_part_of_cache(path: &Path) -> bool {
    if path.ends_with(TAG_FILE) {
        return is_tag(path);
    }
    path.ends_with(LAYOUT) && PARTS.iter().all(|part| path.join(part).is_dir())
}

fn is_tag(path: &Path) -> bool {
    let mut text = String::new();
    let read = |file: File| file.take(256).read_to_string(&mut text);
    path.is_file() && File::open(path).and_then(read).is_ok() && text == TAG
}

/// Whether the name is that of a download, a prepared source or a memo.
pub fn is_entry(path: &Path) -> bool {
    let name = name_of(path);
    let is_digest = name
        .parse()
        .is_ok_and(|key: Sha256| key.to_string() == name);
    is_digest && !path.is_dir()
}

/// Whether the name is one that `tempfile` chooses.
pub fn is_scratch(path: &Path) -> bool {
    let random = name_of(path).strip_prefix(".tmp");
    random.is_some_and(|random| random.bytes().all(|byte| byte.is_ascii_alphanumeric()))
}

/// An entry's time says when it was last used. A cache of another user's keeps its times.
pub fn mark_used(path: &Path) {
    let _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
}

fn name_of(path: &Path) -> &str {
    let name = path.file_name().unwrap_or_default();
    name.to_str().unwrap_or_default()
}

fn holds_only_entries(root: &Path) -> bool {
    let all = |directory: &Path, test: &dyn Fn(&Path) -> bool| {
        disk::list(directory).is_ok_and(|paths| paths.iter().all(|path| test(path)))
    };
    all(root, &|part| match name_of(part) {
        TAG_FILE => fs::metadata(part).is_ok_and(|tag| tag.is_file()),
        SCRATCH => all(part, &is_scratch),
        name => PARTS.contains(&name) && all(part, &is_entry),
    })
}
