//! A published folder: flat, with a `SHA256SUMS` that says what nodes may fetch.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use crate::build::output::{SUMS_FILE, sums_line};
use crate::support::digest::{Checksum, Hashing, Sha256};
use crate::support::error::{Context, Result, error, optional};
use crate::support::progress::Progress;
use crate::support::{disk, text};

const LIMIT: u64 = 64 << 20;

pub struct Folder {
    path: PathBuf,
    listed: BTreeMap<String, Sha256>,
    /// Keeps a second process waiting until this one is done.
    _lock: File,
}

impl Folder {
    pub fn open(path: &Path, progress: &dyn Progress) -> Result<Self> {
        disk::create_dir_all(path)?;
        let waiting = || progress.note(&format!("waiting for another run on {}", path.display()));
        let mut folder = Self {
            _lock: disk::lock_folder(path, waiting)?,
            path: path.to_owned(),
            listed: BTreeMap::new(),
        };
        let sums = folder.read(SUMS_FILE)?.unwrap_or_default();
        folder.listed = parse_sums(&sums)
            .context(|| format!("cannot add to {}", folder.path(SUMS_FILE).display()))
            .hint("name an empty folder, or one that `publish` has written")?;
        Ok(folder)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    pub fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let path = self.path(name);
        let read = |file| {
            text::read_limited(file, LIMIT).context(|| format!("cannot read {}", path.display()))
        };
        optional(disk::open(&path))?.map(read).transpose()
    }

    /// The digest that nodes have been told of.
    pub fn listed(&self, name: &str) -> Option<Sha256> {
        self.listed.get(name).copied()
    }

    /// The digest of the file that is there.
    pub fn found(&self, name: &str) -> Result<Option<Sha256>> {
        let checksum = optional(Checksum::of_file(&self.path(name)))?;
        Ok(checksum.map(|checksum| checksum.sha256))
    }

    pub fn list(&mut self, name: &str, digest: Sha256) {
        self.listed.insert(name.to_owned(), digest);
    }

    /// Stops listing the files that were deleted, but for those about to be written, and names them.
    pub fn unlist_deleted(&mut self, is_coming: impl Fn(&str) -> bool) -> Vec<String> {
        let is_deleted = |name: &String, _: &mut Sha256| {
            !is_coming(name) && matches!(self.path.join(name).try_exists(), Ok(false))
        };
        let deleted = self.listed.extract_if(.., is_deleted);
        deleted.map(|(name, _)| name).collect()
    }

    /// What `SHA256SUMS` is to hold.
    pub fn sums(&self) -> Vec<u8> {
        let lines = self.listed.iter().map(|(name, it)| sums_line(name, *it));
        String::from_iter(lines).into_bytes()
    }

    /// Says whether the file changed.
    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<bool> {
        let differs = self.found(name)? != Some(Sha256::of(bytes));
        if differs {
            disk::replace(&self.path(name), bytes)?;
        }
        Ok(differs)
    }

    /// The copy appears only if it has the digest.
    pub fn copy(&self, name: &str, from: &Path, digest: Sha256) -> Result<()> {
        let path = self.path(name);
        disk::replace_with(&path, 0o644, |file| {
            let mut source = io::BufReader::with_capacity(128 << 10, disk::open(from)?);
            let mut copy = Hashing::new(file);
            io::copy(&mut source, &mut copy).map_err(|it| disk::failure("write", &path, it))?;
            match copy.checksum().sha256 == digest {
                true => Ok(()),
                false => Err(error!("{} changed while it was copied", from.display())),
            }
        })
    }
}

/// Refuses what `systemd-sysupdate` would: it drops the whole file for one bad line.
fn parse_sums(bytes: &[u8]) -> Result<BTreeMap<String, Sha256>> {
    let text = text::decode(bytes)?;
    let lines = text.lines().zip(1..).filter(|(line, _)| !line.is_empty());
    let entry = |line: &str| {
        let (digest, name) = line.split_once(' ')?;
        let name = name.strip_prefix([' ', '*'])?;
        let is_flat = !name.is_empty() && !name.contains('/');
        Some((is_flat.then(|| name.to_owned())?, digest.parse().ok()?))
    };
    lines
        .map(|(line, number)| {
            entry(line).ok_or_else(|| error!("line {number} is not a digest and a bare file name"))
        })
        .collect()
}
