//! Archives, known by their content and streamed into prepared sources.
//!
//! Nothing is unpacked onto this machine's file system, so no member can escape.

mod bzip2;
mod compression;
mod deb;
mod folder;
mod rpm;
mod sparse;
mod tar;
mod zip;

use std::io::{self, BufReader, Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

pub use compression::{Codec, decompress};
pub use deb::CONTROL_DIRECTORY;
pub use folder::{Choice, plain_mode, read_folder};
pub use tar::walk as walk_tar;

use crate::image::store::{PreparedKey, PreparedSource, Shape, Store};
use crate::image::tree::view::ReadSeek;
use crate::image::tree::{ImagePath, Member, MemberKind, Mode, Visitor};
use crate::support::digest::{Checksum, Sha256};
use crate::support::disk;
use crate::support::error::{Context, Result, error};
use crate::support::progress::{Progress, Task};

const BUFFER_SIZE: usize = 128 << 10;

/// How far a file is opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    Whole,
    /// An archive is opened, and anything else is kept whole.
    Archive,
    /// Like `Archive`, for bytes that a digest vouches for: a tar may lack its end marker.
    VouchedArchive,
    /// An archive is opened, a compressed file is decompressed, and anything else is an error.
    Unpack,
    /// Like `Unpack`, within bytes that a digest vouches for.
    VouchedUnpack,
    /// It must be a tar, which may be compressed or empty.
    Tar,
}

impl Reading {
    pub fn key(self, input: Sha256) -> PreparedKey {
        PreparedKey::new(&format!("{self:?}"), input)
    }
}

/// The prepared source of a local file, from the store if it is there.
pub fn read_local(
    path: &Path,
    reading: Reading,
    store: &Store,
    progress: &dyn Progress,
) -> Result<(Checksum, PreparedSource)> {
    disk::refuse_irregular(path)?;
    let file = disk::open(path)?;
    let stamp = || {
        file.metadata()
            .map(|stat| (stat.len(), stat.ctime(), stat.ctime_nsec()))
            .ok()
    };
    let before = stamp();
    let read = || {
        let checksum = Checksum::of_reader(&file)?;
        let key = reading.key(checksum.sha256);
        if let Ok(prepared) = store.prepared(key) {
            return Ok((checksum, prepared));
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let task = progress.task(&format!("reading {name}"), Some(checksum.size));
        let mut writer = store.prepared_writer()?;
        let shape = walk(
            Box::new(Tracked(file.try_clone()?, task)),
            reading,
            &mut |member| writer.add(member),
        )?;
        if stamp() != before {
            return Err(error!("it changed while it was being read").hint("build again"));
        }
        Ok((checksum, writer.finish(key, shape)?))
    };
    read().context(|| format!("cannot read {}", path.display()))
}

/// Makes the prepared source of an input that is known to have the digest `sha256`.
pub fn read_verified(
    input: impl ReadSeek + 'static,
    sha256: Sha256,
    reading: Reading,
    task: Box<dyn Task>,
    store: &Store,
) -> Result<PreparedSource> {
    let mut writer = store.prepared_writer()?;
    let shape = walk(Box::new(Tracked(input, task)), reading, &mut |member| {
        writer.add(member)
    })?;
    writer.finish(reading.key(sha256), shape)
}

fn walk(mut input: Box<dyn ReadSeek>, reading: Reading, visit: &mut Visitor<'_>) -> Result<Shape> {
    let start = first_block(&mut input)?;
    if reading == Reading::Whole {
        return plain(&mut input, visit);
    }
    if reading == Reading::Tar {
        return tar::walk(decompress(input)?, visit).map(|()| Shape::Archive);
    }
    if start.starts_with(deb::MAGIC) {
        return deb::walk(input, visit).map(|()| Shape::Package);
    }
    if start.starts_with(rpm::MAGIC) {
        return rpm::walk(input, visit).map(|()| Shape::Package);
    }
    if start.starts_with(zip::MAGIC) && !tar::is_header(&start) {
        return zip::walk(input, visit).map(|()| Shape::Archive);
    }
    let must_unpack = matches!(reading, Reading::Unpack | Reading::VouchedUnpack);
    let mut walk_tar = |input: &mut dyn Read| {
        match reading {
            Reading::VouchedArchive | Reading::VouchedUnpack => tar::walk(input, visit),
            _ => tar::walk_whole(input, visit),
        }
        .map(|()| Shape::Archive)
    };
    if tar::is_header(&start) {
        return walk_tar(&mut BufReader::with_capacity(BUFFER_SIZE, input));
    }
    if Codec::of(&start).is_some() {
        let mut decoded = decompress(&mut input)?;
        let mut start = Vec::new();
        decoded
            .by_ref()
            .take(512)
            .read_to_end(&mut start)
            .context(|| "it is damaged")?;
        let mut decoded = start.chain(decoded);
        if tar::is_header(&start) {
            return walk_tar(&mut decoded);
        }
        if must_unpack {
            return plain(&mut decoded, visit);
        }
    }
    if must_unpack {
        return Err(error!("it is no archive and is not compressed").hint("remove `unpack: true`"));
    }
    input.rewind()?;
    plain(&mut input, visit)
}

/// Leaves the input at its start.
fn first_block(input: &mut dyn ReadSeek) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    input.rewind()?;
    Read::take(&mut *input, 512).read_to_end(&mut start)?;
    input.rewind()?;
    Ok(start)
}

/// The name and the mode are not part of the input, so whoever places the file gives them.
fn plain(input: &mut dyn Read, visit: &mut Visitor<'_>) -> Result<Shape> {
    let (path, mode, kind) = (
        ImagePath::fixed("/file"),
        Mode::FILE,
        MemberKind::File(input),
    );
    visit(Member { path, mode, kind }).map(|()| Shape::Plain)
}

/// A reader that advances a task.
pub struct Tracked<R>(pub R, pub Box<dyn Task>);

impl<R: Read> Read for Tracked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.advance(count as u64);
        Ok(count)
    }
}

impl<R: Seek> Seek for Tracked<R> {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }
}
