//! zip archives, from Unix or Windows, read as `unzip` reads them.

use std::io::{self, BufReader, Read, Seek, SeekFrom};

use rustix::fs::FileType;
use zip::result::ZipError;
use zip::{SUPPORTED_COMPRESSION_METHODS, System, ZipArchive};

use crate::image::tree::{ImagePath, LinkTarget, Member, MemberKind, Mode, Visitor};
use crate::support::error::{Context, Error, Result, error};
use crate::support::text::read_limited;

pub const MAGIC: &[u8] = b"PK\x03\x04";
/// A zip ends in a record that starts with this, and whose last field is the length of a comment.
const END_MAGIC: &[u8] = b"PK\x05\x06";
const END_RECORD_SIZE: usize = 22;
const REPACK: &str = "unpack it, and use the directory or a plain zip of it";

/// Whether the input ends as a zip does. A zip is read from its end, so anything may precede it.
pub fn has_end_record(mut input: impl Read + Seek) -> io::Result<bool> {
    let longest_end = END_RECORD_SIZE as u64 + u64::from(u16::MAX);
    let size = input.seek(SeekFrom::End(0))?;
    input.seek(SeekFrom::Start(size.saturating_sub(longest_end)))?;
    let mut tail = Vec::new();
    input.take(longest_end).read_to_end(&mut tail)?;
    let reaches_the_end = |start: usize| match tail[start..].split_at_checked(END_RECORD_SIZE) {
        Some(([.., low, high], comment)) => {
            usize::from(u16::from_le_bytes([*low, *high])) == comment.len()
        }
        _ => false,
    };
    Ok(memchr::memmem::find_iter(&tail, END_MAGIC).any(reaches_the_end))
}

pub fn walk(input: impl Read + Seek, visit: &mut Visitor<'_>) -> Result<()> {
    let mut archive = ZipArchive::new(BufReader::new(input)).map_err(explain)?;
    for index in 0..archive.len() {
        let mut file = archive
            .by_index(index)
            .map_err(explain)
            .context(|| format!("cannot read member {} of the zip", index + 1))?;
        let mut name = file.name()?.into_owned();
        // Windows gives no modes, and some libraries give zero.
        let stated_bits = file.unix_mode().filter(|bits| bits & 0o777 != 0);
        let mut bits = stated_bits.unwrap_or(Mode::FILE.bits().into());
        // On Unix a backslash is part of a name, as in systemd's `a\x2db.slice`.
        if file.system() != System::Unix || stated_bits.is_none() {
            name = name.replace('\\', "/");
        }
        // The crate derives a mode from the DOS attributes, to which `unzip` applies the usual umask.
        if file.system() == System::Dos {
            bits &= !0o022;
        }
        let path: ImagePath = name.parse()?;
        let method = file.compression();
        if !file.is_dir() && !SUPPORTED_COMPRESSION_METHODS.contains(&method) {
            return Err(error!(
                "{path} has the compression method {method}, which nodegraft does not read"
            )
            .hint(REPACK));
        }
        let kind = match FileType::from_raw_mode(bits) {
            _ if name.ends_with('/') => MemberKind::Directory,
            FileType::Directory => MemberKind::Directory,
            FileType::Symlink => {
                let target = read_limited(&mut file, 1 << 16)
                    .and_then(|target| LinkTarget::from_bytes(&target));
                MemberKind::Symlink(target.context(|| format!("the link {path} is not valid"))?)
            }
            // `zip` records its standard input as a pipe, with the bytes that came through it.
            FileType::Fifo if file.size() > 0 => MemberKind::File(&mut file),
            FileType::RegularFile | FileType::Unknown => MemberKind::File(&mut file),
            _ => MemberKind::Special,
        };
        visit(Member::new(path, Mode::new(bits), kind))?;
    }
    Ok(())
}

fn explain(cause: ZipError) -> Error {
    match cause {
        // The crate's text names the feature, such as a password or an archive in several parts.
        ZipError::UnsupportedArchive(feature) => Error::new(feature)
            .context("the zip is encrypted or split, which nodegraft does not read")
            .hint(REPACK),
        damage => Error::from(damage).context("the zip is damaged or cut short"),
    }
}
