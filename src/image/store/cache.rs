//! Opening the cache, and its downloads, memos and temporary files.

use std::fs::{File, Permissions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use tempfile::NamedTempFile;

use super::layout::{self, BLOBS, LAYOUT, MEMOS, PARTS, SCRATCH, mark_used};
use crate::support::digest::{self, Checksum, Digest, Hashing, Sha256};
use crate::support::disk::{self, Readers};
use crate::support::error::{Context, Error, Result, error};

/// How much one source may hold.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub entries: usize,
    pub unpacked_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            entries: 1_000_000,
            unpacked_bytes: 16 << 30,
        }
    }
}

impl Limits {
    pub fn admit(&self, entries: usize, unpacked_bytes: u64) -> Result<()> {
        if entries > self.entries {
            return Err(
                error!("it has more than the limit of {} entries", self.entries)
                    .hint("split it into smaller sources"),
            );
        }
        if unpacked_bytes > self.unpacked_bytes {
            let limit = crate::support::text::size(self.unpacked_bytes);
            return Err(error!("it unpacks to more than the limit of {limit}")
                .hint("if that is intended, raise the limit with `--max-unpacked`"));
        }
        Ok(())
    }
}

pub struct Store {
    pub(super) root: PathBuf,
    pub limits: Limits,
    /// Shared by every process that uses the cache, so that none clears another's scratch files.
    pub(super) in_use: File,
    /// The one file that holds the data of prepared sources once descriptors run short.
    pub(super) overflow: Mutex<Option<Arc<File>>>,
}

/// A verified file in the cache.
#[derive(Clone, Debug)]
pub struct Blob {
    pub path: PathBuf,
    pub checksum: Checksum,
}

impl Store {
    /// Opens or creates a cache, and clears what killed runs left in it.
    pub fn open(directory: &Path, limits: Limits) -> Result<Self> {
        let root = directory.join(LAYOUT);
        let create = |part| disk::create_dir_all(&root.join(part));
        layout::claim(directory)
            .and_then(|()| PARTS.into_iter().try_for_each(create))
            .hint("name a writable directory with `--cache-dir`")?;
        let scratch = root.join(SCRATCH);
        let in_use = disk::open(&scratch)?;
        if in_use.try_lock().is_ok() {
            disk::list(&scratch)?
                .iter()
                .filter(|path| layout::is_scratch(path))
                .try_for_each(|litter| disk::remove(litter))?;
        }
        in_use
            .lock_shared()
            .map_err(|cause| disk::failure("lock", &scratch, cause))?;
        Ok(Self {
            root,
            limits,
            in_use,
            overflow: Mutex::default(),
        })
    }

    /// Where temporary files go: on the cache's file system, and cleared after a crash.
    pub fn scratch_directory(&self) -> PathBuf {
        self.root.join(SCRATCH)
    }

    /// A file for its owner alone: what is made from a user's files may hold secrets that no check has seen yet.
    pub fn scratch_file(&self) -> Result<NamedTempFile> {
        self.temporary_file(Readers::OwnerOnly)
    }

    /// A file that other users of the cache may read, as they may read what upstream serves.
    pub fn download_file(&self) -> Result<NamedTempFile> {
        self.temporary_file(Readers::Usual)
    }

    fn temporary_file(&self, readers: Readers) -> Result<NamedTempFile> {
        tempfile::Builder::new()
            .permissions(Permissions::from_mode(readers.file_mode()))
            .tempfile_in(self.scratch_directory())
            .map_err(|cause| self.write_failure(cause))
    }

    /// Closes a download to other users, once it is known to hold a secret.
    pub fn keep_private(&self, sha256: Sha256) -> Result<()> {
        let path = self.path(BLOBS, sha256);
        let is_open = |found: std::fs::Metadata| found.permissions().mode() & 0o077 != 0;
        if !path.metadata().is_ok_and(is_open) {
            return Ok(());
        }
        std::fs::set_permissions(&path, Permissions::from_mode(0o600))
            .map_err(|cause| disk::failure("restrict", &path, cause))
    }

    pub fn write_failure(&self, cause: std::io::Error) -> Error {
        disk::failure("write to the cache", &self.root, cause)
    }

    pub(super) fn path(&self, part: &str, key: Sha256) -> PathBuf {
        self.root.join(part).join(key.to_string())
    }

    pub(super) fn keep(&self, file: NamedTempFile, path: &Path) -> Result<File> {
        file.persist(path)
            .map_err(|fault| self.write_failure(fault.error))
    }

    /// The file with this digest. One that is missing or damaged is a "not found" error.
    pub fn blob(&self, sha256: Sha256) -> Result<Blob> {
        let path = self.path(BLOBS, sha256);
        if !path.exists() {
            return Err(error!("it is not in the cache").not_found());
        }
        mark_used(&path);
        let checksum = Checksum::of_file(&path)?;
        if checksum.sha256 == sha256 {
            Ok(Blob { path, checksum })
        } else {
            Err(damaged(&path))
        }
    }

    /// Keeps a file from being pruned, although only what was made from it is read.
    pub fn mark_blob_used(&self, sha256: Sha256) {
        mark_used(&self.path(BLOBS, sha256));
    }

    /// Keeps a scratch file that the caller has verified to have `checksum`.
    pub fn add_blob(&self, file: NamedTempFile, checksum: Checksum) -> Result<Blob> {
        let path = self.path(BLOBS, checksum.sha256);
        self.keep(file, &path)?;
        Ok(Blob { path, checksum })
    }

    /// Copies in what must have the digest `sha256`.
    pub fn add_verified(&self, input: impl Read, sha256: Sha256) -> Result<Blob> {
        let (file, checksum) = self.receive(input)?;
        digest::check(io::empty(), checksum, Digest::Sha256(sha256))?;
        self.add_blob(file, checksum)
    }

    /// Copies in a file of this machine, which needs nobody to vouch for it.
    pub fn add_local(&self, input: impl Read) -> Result<Blob> {
        let (file, checksum) = self.receive(input)?;
        self.add_blob(file, checksum)
    }

    fn receive(&self, input: impl Read) -> Result<(NamedTempFile, Checksum)> {
        let mut file = self.scratch_file()?;
        let mut input = BufReader::with_capacity(128 << 10, Hashing::new(input));
        while let bytes @ [_, ..] = input.fill_buf()? {
            file.write_all(bytes)
                .map_err(|cause| self.write_failure(cause))?;
            let count = bytes.len();
            input.consume(count);
            self.limits.admit(0, input.get_ref().checksum().size)?;
        }
        Ok((file, input.get_ref().checksum()))
    }

    /// A digest that [`Store::remember`] kept as the answer to `question`.
    pub fn recall(&self, question: &str) -> Option<Sha256> {
        let path = self.path(MEMOS, Sha256::of(question));
        let memo = std::fs::read_to_string(&path).ok()?;
        mark_used(&path);
        let answer = memo.split(' ').next()?.parse().ok()?;
        (memo == memo_text(question, answer)).then_some(answer)
    }

    /// Keeps a digest that was costly to compute. `question` must name all that it depends on.
    pub fn remember(&self, question: &str, answer: Sha256) -> Result<()> {
        let mut file = self.temporary_file(Readers::Usual)?;
        file.write_all(memo_text(question, answer).as_bytes())
            .map_err(|cause| self.write_failure(cause))?;
        self.keep(file, &self.path(MEMOS, Sha256::of(question)))
            .map(drop)
    }
}

/// The answer, then a digest that ties it to the question.
fn memo_text(question: &str, answer: Sha256) -> String {
    format!("{answer} {}\n", Sha256::of(format!("{answer} {question}")))
}

pub(super) fn damaged(path: &Path) -> Error {
    error!("the cache entry {} is damaged", path.display()).not_found()
}
