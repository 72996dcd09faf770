//! A bundle's members, and the tar archive that holds them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use tar::{EntryType, Header};

use crate::extension::file_names::SUMS_SIGNATURE;
use crate::extension::sums::{SUMS_FILE, sums_line};
use crate::image::store::{Blob, PreparedEntry, PreparedKind, Store};
use crate::image::tree::{ImagePath, Mode};
use crate::remote::sign::{Message, PrivateKey, Signature};
use crate::support::digest::{Checksum, Hashing, Sha256};
use crate::support::disk;
use crate::support::error::{Result, error};
use crate::support::progress::Progress;

pub const INDEX: &str = "bundle.json";
pub const INPUTS: &str = "inputs/";
pub const BINARY: &str = "nodegraft";

#[derive(Default)]
pub struct Members {
    pub texts: BTreeMap<String, Vec<u8>>,
    /// Each input keeps the first name that it was added under.
    pub inputs: BTreeMap<Sha256, (String, Blob)>,
    /// A nodegraft for the far side.
    pub binary: Option<Blob>,
    /// Some member has a private key or a login in it.
    pub holds_secrets: bool,
}

impl Members {
    pub fn add_text(&mut self, name: String, bytes: Vec<u8>) -> String {
        self.texts.insert(name.clone(), bytes);
        name
    }

    pub fn add_input(&mut self, name: &str, blob: Blob) -> Sha256 {
        let sha256 = blob.checksum.sha256;
        self.inputs
            .entry(sha256)
            .or_insert_with(|| (format!("{INPUTS}{sha256}/{}", plain_name(name)), blob));
        sha256
    }

    /// Each member that is not held in memory.
    fn blobs(&self) -> impl Iterator<Item = (&str, &Blob)> {
        let binary = self.binary.iter().map(|blob| (BINARY, blob));
        let inputs = self.inputs.values();
        binary.chain(inputs.map(|(name, blob)| (name.as_str(), blob)))
    }

    /// Writes the archive into `file`, which is to become `path`. With a key, the sums are signed.
    pub fn write(
        &self,
        file: &mut File,
        path: &Path,
        key: Option<&PrivateKey>,
        progress: &dyn Progress,
    ) -> Result<Checksum> {
        debug_assert!(self.texts.contains_key(INDEX));
        let total = self.blobs().map(|(_, blob)| blob.checksum.size).sum();
        let task = progress.task(&format!("writing {}", path.display()), Some(total));
        let cannot_write = |cause| disk::failure("write", path, cause);
        let mut tar = tar::Builder::new(Hashing::new(BufWriter::with_capacity(128 << 10, file)));
        let sums = self.sums();
        let signature = key.map(|key| sign(&sums, key)).transpose()?;
        let mut texts = vec![(SUMS_FILE, sums.as_bytes())];
        texts.extend(self.texts.iter().map(|(name, bytes)| (&**name, &**bytes)));
        texts.extend(signature.as_deref().map(|json| (SUMS_SIGNATURE, json)));
        for (name, bytes) in texts {
            append_file(&mut tar, name, Mode::FILE, bytes.len() as u64, bytes)
                .map_err(cannot_write)?;
        }
        for (name, blob) in self.blobs() {
            let mut input = Hashing::new(disk::open(&blob.path)?);
            append_file(
                &mut tar,
                name,
                mode_of(name),
                blob.checksum.size,
                &mut input,
            )
            .map_err(cannot_write)?;
            if input.checksum() != blob.checksum {
                return Err(error!(
                    "the cache entry {} changed while it was read",
                    blob.path.display()
                ));
            }
            task.advance(blob.checksum.size);
        }
        let mut out = tar.into_inner().map_err(cannot_write)?;
        out.flush().map_err(cannot_write)?;
        Ok(out.checksum())
    }

    fn sums(&self) -> String {
        let texts = self
            .texts
            .iter()
            .map(|(name, bytes)| sums_line(name, Sha256::of(bytes)));
        let blobs = self
            .blobs()
            .map(|(name, blob)| sums_line(name, blob.checksum.sha256));
        texts.chain(blobs).collect()
    }
}

fn sign(sums: &str, key: &PrivateKey) -> Result<Vec<u8>> {
    let signature = Signature::new(Message::File(Sha256::of(sums)), key)?;
    Ok(signature.to_json(&key.public()?))
}

/// Whether a tar archive has nothing but its members' names and contents, as [`Members::write`] writes them.
/// The sums cover only those, while `tar` also obeys modes, owners, directories and extended headers.
pub fn is_as_written(archive: impl Read) -> io::Result<bool> {
    let mut archive = tar::Archive::new(Hashing::new(archive));
    let mut again = tar::Builder::new(Hashing::new(io::sink()));
    for member in archive.entries()? {
        let member = member?;
        let name = member.path()?.to_string_lossy().into_owned();
        if !member.header().entry_type().is_file() {
            return Ok(false);
        }
        append_file(&mut again, &name, mode_of(&name), member.size(), member)?;
    }
    let mut read = archive.into_inner();
    io::copy(&mut read, &mut io::sink())?;
    Ok(read.checksum() == again.into_inner()?.checksum())
}

fn mode_of(member: &str) -> Mode {
    if member == BINARY {
        Mode::EXECUTABLE
    } else {
        Mode::FILE
    }
}

/// A name that any tar and `sha256sum` take as it is.
pub fn plain_name(name: &str) -> String {
    let plain = name.chars().map(|c| {
        if c.is_ascii_alphanumeric() || "-_.+~".contains(c) {
            c
        } else {
            '_'
        }
    });
    let plain: String = plain.take(100).collect();
    if plain.trim_matches('.').is_empty() {
        "input".to_owned()
    } else {
        plain
    }
}

/// A directory's entries as a tar archive in the store.
pub fn pack_directory(entries: &BTreeMap<ImagePath, PreparedEntry>, store: &Store) -> Result<Blob> {
    let mut file = store.scratch_file()?;
    let mut tar = tar::Builder::new(Hashing::new(BufWriter::new(file.as_file_mut())));
    for (path, entry) in entries {
        let name = path.relative();
        match &entry.kind {
            PreparedKind::File(content) => {
                append_file(&mut tar, name, entry.mode, content.size(), content.reader())
            }
            PreparedKind::Directory => tar.append_data(
                &mut header(EntryType::Directory, entry.mode, 0),
                name,
                io::empty(),
            ),
            PreparedKind::LowerLink(_) => Err(io::Error::other("a directory has no lower layer")),
            PreparedKind::Special => tar.append_data(
                &mut header(EntryType::Fifo, entry.mode, 0),
                name,
                io::empty(),
            ),
            // The crate would tidy a target such as `a//b`, unless it is given as a PAX record.
            PreparedKind::Symlink(target) => tar
                .append_pax_extensions([("linkpath", target.as_str().as_bytes())])
                .and_then(|()| {
                    tar.append_link(
                        &mut header(EntryType::Symlink, entry.mode, 0),
                        name,
                        "target",
                    )
                }),
        }
        .map_err(|cause| store.write_failure(cause))?;
    }
    let checksum = tar
        .into_inner()
        .and_then(|mut out| out.flush().map(|()| out.checksum()));
    store.add_blob(file, checksum.map_err(|cause| store.write_failure(cause))?)
}

fn append_file(
    tar: &mut tar::Builder<impl Write>,
    name: &str,
    mode: Mode,
    size: u64,
    bytes: impl Read,
) -> io::Result<()> {
    tar.append_data(&mut header(EntryType::Regular, mode, size), name, bytes)
}

fn header(kind: EntryType, mode: Mode, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode.bits().into());
    header.set_size(size);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header
}
