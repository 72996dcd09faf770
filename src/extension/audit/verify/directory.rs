//! The files of an output directory, verified against `SHA256SUMS` and the manifest.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use crate::extension::file_names::in_layout;
use crate::extension::manifest::{self, Manifest};
use crate::extension::sums::{SUMS_FILE, parse_sums, sums_line};
use crate::image::format::oci;
use crate::remote::sign;
use crate::support::arch::Arch;
use crate::support::digest::{Checksum, Sha256};
use crate::support::error::{Context, Error, Result, error};
use crate::support::{disk, parallel, text};

/// No larger file is read into memory.
const SIZE_LIMIT: u64 = 128 << 20;

/// An output directory that is being verified, and the faults found so far. Files are named by
/// their paths within it.
pub struct DirectoryAudit {
    root: PathBuf,
    /// Every file, as it was when the audit began.
    pub files: BTreeMap<String, Checksum>,
    /// The entries of `files` that were not fetched, and whose size is therefore not known.
    excused: BTreeSet<String>,
    /// A file with a fault is not relied on again, so that one fault does not show as many.
    faults: BTreeMap<String, Vec<Error>>,
}

pub fn is_signature(name: &str) -> bool {
    Path::new(name).parent() == Some(Path::new(sign::DIRECTORY))
}

impl DirectoryAudit {
    /// Hashes every file.
    pub fn scan(root: &Path) -> Result<Self> {
        let mut directory = Self {
            root: root.to_owned(),
            files: BTreeMap::new(),
            excused: BTreeSet::new(),
            faults: BTreeMap::new(),
        };
        let (mut ahead, mut paths) = (disk::list(root)?, Vec::new());
        while let Some(path) = ahead.pop() {
            if path.is_dir() && !path.is_symlink() {
                ahead.extend(disk::list(&path)?)
            } else {
                paths.push(path)
            }
        }
        let hash = |path: &Path| match fs::metadata(path) {
            Ok(metadata) if metadata.is_file() => Checksum::of_file(path),
            _ => Err(error!("it is not a regular file")),
        };
        let hashed = parallel::map(paths, parallel::jobs(), |path| Ok((hash(&path), path)))?;
        for (checksum, path) in hashed {
            let name = path.strip_prefix(root)?.to_string_lossy();
            if let Some(checksum) = directory.blame(&name, checksum) {
                directory.files.insert(name.into_owned(), checksum);
            }
        }
        Ok(directory)
    }

    /// Takes each blob or architecture's file that is not there to be what `SHA256SUMS` says.
    pub fn excuse_absent_images(&mut self) {
        for (name, sha256) in parse_sums(&self.read(SUMS_FILE).unwrap_or_default()) {
            let is_image = name == in_layout(&oci::blob_path(sha256))
                || name
                    .split_once('/')
                    .is_some_and(|(first, _)| first.parse::<Arch>().is_ok());
            if is_image && !self.files.contains_key(&name) {
                self.files
                    .insert(name.clone(), Checksum { size: 0, sha256 });
                self.excused.insert(name);
            }
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// Records a fault. `what` continues a sentence that starts with the file's name, as in "is missing".
    pub fn fault(&mut self, name: &str, what: impl AsRef<str>) {
        let message = format!("{name} {}", what.as_ref());
        self.record(name, Error::new(text::printable(&message)));
    }

    /// Records a failure as a fault of this file.
    pub fn blame<T>(&mut self, name: &str, result: Result<T>) -> Option<T> {
        let result = result.context(|| format!("{} is damaged", text::printable(name)));
        result.map_err(|error| self.record(name, error)).ok()
    }

    fn record(&mut self, name: &str, fault: Error) {
        self.faults.entry(name.to_owned()).or_default().push(fault);
    }

    pub fn has_fault(&self, name: &str) -> bool {
        self.faults.contains_key(name)
    }

    pub fn is_sound(&self) -> bool {
        self.faults.is_empty()
    }

    pub fn faults(&self) -> Vec<Error> {
        self.faults.values().flatten().cloned().collect()
    }

    /// Returns the checksum of a file that has no fault so far. A missing file is a fault.
    pub fn require(&mut self, name: &str) -> Option<Checksum> {
        if self.has_fault(name) {
            return None;
        }
        let checksum = self.files.get(name).copied();
        if checksum.is_none() {
            self.fault(name, "is missing");
        }
        checksum
    }

    pub fn has_size(&self, name: &str, size: u64) -> bool {
        self.excused.contains(name) || self.files.get(name).is_some_and(|file| file.size == size)
    }

    /// Reads a file, and fails unless these are the bytes that were hashed.
    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        let hashed = self.files.get(name);
        let hashed = hashed.ok_or_else(|| error!("{name} is missing"))?;
        let bytes = text::read_limited(disk::open(&self.path(name))?, SIZE_LIMIT)?;
        if Checksum::of(&bytes) == *hashed {
            Ok(bytes)
        } else {
            Err(error!("{name} changed while it was read"))
        }
    }

    /// Returns `None` if the file has a fault, which may be that it does not parse.
    pub fn parse<T>(&mut self, name: &str, parse: impl FnOnce(&[u8]) -> Result<T>) -> Option<T> {
        self.require(name)?;
        let parsed = self.read(name).and_then(|bytes| parse(&bytes));
        self.blame(name, parsed)
    }

    /// Returns the files that `SHA256SUMS` must list.
    pub fn summed(&self) -> BTreeMap<String, Checksum> {
        let mut files = self.files.clone();
        files.retain(|name, _| name != SUMS_FILE && !is_signature(name));
        files
    }

    /// Checks every digest, and returns the manifest if that can be relied on.
    pub fn check_digests(&mut self) -> Option<Manifest> {
        let manifest = self.parse(manifest::FILE_NAME, Manifest::parse);
        self.check_sums(manifest.as_ref());
        let manifest = manifest.filter(|_| !self.has_fault(manifest::FILE_NAME))?;
        for artifact in &manifest.artifacts {
            let found = self.require(&artifact.path);
            let has_size = self.has_size(&artifact.path, artifact.size);
            if found.is_some_and(|file| file.sha256 != artifact.sha256 || !has_size) {
                self.fault(&artifact.path, "does not match its digest in manifest.json");
            }
        }
        Some(manifest)
    }

    fn check_sums(&mut self, manifest: Option<&Manifest>) {
        let Some(bytes) = self.parse(SUMS_FILE, |bytes| Ok(bytes.to_vec())) else {
            return;
        };
        let sums = parse_sums(&bytes);
        let lines = sums.iter().map(|(name, digest)| sums_line(name, *digest));
        if lines.collect::<String>().as_bytes() != bytes {
            self.fault(SUMS_FILE, "has a line that is damaged or out of place");
        }
        // If the manifest or a blob's name confirms a file's digest, it is the list that has changed.
        let is_confirmed = |name: &str, digest: Sha256| {
            let mut artifacts = manifest.iter().flat_map(|manifest| &manifest.artifacts);
            artifacts.any(|artifact| artifact.path == name && artifact.sha256 == digest)
                || name.ends_with(&format!("/{digest}"))
        };
        let files = self.summed();
        for name in BTreeSet::from_iter(sums.keys().chain(files.keys())) {
            let found = files.get(name).map(|checksum| checksum.sha256);
            match (sums.get(name).copied(), found) {
                (listed, found) if listed == found || self.has_fault(name) => {}
                (_, None) => self.fault(name, "is missing, though SHA256SUMS lists it"),
                (_, Some(found)) if is_confirmed(name, found) => {
                    self.fault(SUMS_FILE, format!("lacks the right digest of {name}"));
                }
                (None, _) => self.fault(name, "is not listed in SHA256SUMS"),
                (Some(_), _) => self.fault(name, "does not match its digest in SHA256SUMS"),
            }
        }
    }

    /// Faults each file that nothing refers to. `blobs` are the files that the OCI layout reaches.
    pub fn check_nothing_else(&mut self, manifest: &Manifest, blobs: &BTreeSet<String>) {
        for name in self.summed().keys() {
            let is_known = name == manifest::FILE_NAME
                || blobs.contains(name)
                || manifest
                    .artifacts
                    .iter()
                    .any(|artifact| artifact.path == *name);
            if !is_known && !self.has_fault(name) {
                self.fault(
                    name,
                    "is neither in manifest.json nor part of the OCI image",
                );
            }
        }
    }
}
