//! Recognises a file's format by its content, and streams it into a prepared source.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::compression::{BUFFER_SIZE, Codec, decompress};
use super::{deb, rpm, tar, zip};
use crate::image::store::{Limits, PreparedKey, PreparedSource, Shape, Store};
use crate::image::tree::content::is_program;
use crate::image::tree::view::ReadSeek;
use crate::image::tree::{ImagePath, Member, MemberKind, Mode, Visitor};
use crate::support::digest::{Checksum, Sha256};
use crate::support::disk;
use crate::support::error::{Context, Result, error};
use crate::support::progress::{Progress, Task};

/// How far a file is opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    Whole,
    /// An archive is opened, and anything else is kept whole.
    Archive,
    /// Like `Archive`, for bytes that a digest vouches for: a tar may lack its end marker.
    VouchedArchive,
    /// Like `Archive`, for a file that is named as a zip: it is opened even if it is also a program.
    NamedZip,
    /// An archive is opened, a compressed file is decompressed, and anything else is an error.
    Unpack,
    /// Like `Unpack`, within bytes that a digest vouches for.
    VouchedUnpack,
    /// The file must be a tar, which may be compressed or empty.
    Tar,
    /// Like `Tar`, for a layer of a container image.
    Layer,
}

impl Reading {
    pub fn key(self, input: Sha256) -> PreparedKey {
        PreparedKey::new(&format!("{self:?}"), input)
    }

    fn must_unpack(self) -> bool {
        matches!(self, Self::Unpack | Self::VouchedUnpack)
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
        let metadata = file.metadata()?;
        io::Result::Ok((metadata.len(), metadata.ctime(), metadata.ctime_nsec()))
    };
    let read = || {
        let before @ (size, ..) = stamp()?;
        let unpack = || -> Result<_> {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let task = progress.task(&format!("reading {name}"), Some(size));
            let input = Box::new(Tracked(file.try_clone()?, task));
            let mut writer = store.prepared_writer()?;
            let shape = walk(input, reading, store.limits, &mut |member| {
                writer.add(member)
            })?;
            Ok((writer, shape))
        };
        // A file past the limit is almost sure to be refused, and hashing it first would delay that.
        let mut unpacked = None;
        if size > store.limits.unpacked_bytes {
            unpacked = Some(unpack()?);
        }
        (&file).rewind()?;
        let checksum = Checksum::of_reader(&file)?;
        let key = reading.key(checksum.sha256);
        if let Ok(prepared) = store.prepared(key) {
            return Ok((checksum, prepared));
        }
        let (writer, shape) = unpacked.map_or_else(unpack, Ok)?;
        if stamp()? != before {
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
    let input = Box::new(Tracked(input, task));
    let mut writer = store.prepared_writer()?;
    let shape = walk(input, reading, store.limits, &mut |member| {
        writer.add(member)
    })?;
    writer.finish(reading.key(sha256), shape)
}

/// The name of the archive format that starts with `magic`, if it is one that is not read.
pub fn unread_format(magic: [u8; 4]) -> Option<&'static str> {
    match &magic {
        b"LZIP" => Some("lzip"),
        b"\x04\x22\x4d\x18" => Some("lz4"),
        b"\x89LZO" => Some("lzop"),
        [0x1f, 0x9d, ..] => Some("compress"),
        b"7z\xbc\xaf" => Some("7z"),
        b"Rar!" => Some("RAR"),
        b"0707" => Some("cpio"),
        _ => None,
    }
}

fn walk(
    mut input: Box<dyn ReadSeek>,
    reading: Reading,
    limits: Limits,
    visit: &mut Visitor<'_>,
) -> Result<Shape> {
    if reading == Reading::Whole {
        return keep_whole(&mut *input, limits, visit);
    }
    input.rewind()?;
    let start = first_block(&mut input)?;
    input.rewind()?;
    // A tar starts with its first member's name, which could be taken for any other format.
    if tar::is_header(&start) {
        return walk_tar(BufReader::with_capacity(BUFFER_SIZE, input), reading, visit);
    }
    if matches!(reading, Reading::Tar | Reading::Layer) {
        return walk_tar(decompress(input)?, reading, visit);
    }
    if start.starts_with(deb::MAGIC) {
        return deb::walk(input, visit).map(|()| Shape::Package);
    }
    if start.starts_with(rpm::MAGIC) {
        return rpm::walk(input, visit).map(|()| Shape::Package);
    }
    if let Some(codec) = Codec::of(&start) {
        let mut decoded = decompress(&mut input)?;
        match first_block(&mut decoded) {
            Ok(start) if tar::is_header(&start) => {
                return walk_tar(start.chain(decoded), reading, visit);
            }
            Ok(start) if reading.must_unpack() => {
                return visit_only_file(&mut start.chain(decoded), visit);
            }
            Ok(_) => {}
            // lzma has no real magic number, so other data may start as it does.
            Err(_) if codec == Codec::Lzma && !reading.must_unpack() => {}
            Err(cause) => return Err(cause.into()),
        }
    }
    // Many programs carry their resources in an appended zip, and are meant to stay whole.
    let stays_a_program =
        is_program(&start) && reading != Reading::NamedZip && !reading.must_unpack();
    if start.starts_with(zip::MAGIC) || (!stays_a_program && zip::has_end_record(&mut input)?) {
        return zip::walk(input, visit).map(|()| Shape::Archive);
    }
    if !reading.must_unpack() {
        return keep_whole(&mut *input, limits, visit);
    }
    match start.first_chunk().copied().and_then(unread_format) {
        Some(format) => Err(
            error!("it is in the format {format}, which nodegraft does not read")
                .hint("pack it again as a tar or a zip"),
        ),
        None => Err(error!("it is no archive and is not compressed").hint("remove `unpack: true`")),
    }
}

fn walk_tar(input: impl Read, reading: Reading, visit: &mut Visitor<'_>) -> Result<Shape> {
    match reading {
        Reading::Layer => tar::walk(input, visit).map(|()| Shape::Layer),
        Reading::Tar | Reading::VouchedArchive | Reading::VouchedUnpack => {
            tar::walk(input, visit).map(|()| Shape::Archive)
        }
        _ => tar::walk_whole(input, visit).map(|()| Shape::Archive),
    }
}

fn first_block(input: impl Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    input.take(512).read_to_end(&mut start)?;
    Ok(start)
}

fn keep_whole(
    mut input: &mut dyn ReadSeek,
    limits: Limits,
    visit: &mut Visitor<'_>,
) -> Result<Shape> {
    limits.admit(1, input.seek(SeekFrom::End(0))?)?;
    input.rewind()?;
    visit_only_file(&mut input, visit)
}

/// The name and the mode are not part of the input, so whoever places the file gives them.
fn visit_only_file(content: &mut dyn Read, visit: &mut Visitor<'_>) -> Result<Shape> {
    let path = ImagePath::fixed("/file");
    visit(Member::new(path, Mode::FILE, MemberKind::File(content)))?;
    Ok(Shape::Plain)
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
