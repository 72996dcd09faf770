//! RPM packages. Their scripts never run.

use std::collections::HashMap;
use std::io::{self, BufReader, Read};
use std::os::unix::ffi::OsStrExt;

use rpm::{FileFlags, FileType, PackageMetadata, PackageReader};

use super::compression::decompress;
use crate::image::tree::{ImagePath, Member, MemberKind, Mode, Visitor};
use crate::support::error::{Context, Error, Result, error};

pub const MAGIC: &[u8] = b"\xed\xab\xee\xdb";
const DAMAGED: &str = "the rpm is damaged or cut short";

pub fn walk(input: impl Read + 'static, visit: &mut Visitor<'_>) -> Result<()> {
    let mut package = open(input).map_err(explain)?;
    // Only the last name of a hard-linked file brings its bytes.
    let mut waiting = HashMap::<_, Vec<ImagePath>>::new();
    while let Some(mut file) = package.next_file().map_err(explain)? {
        let entry = file.metadata.clone();
        if entry.flags().contains(FileFlags::GHOST) {
            continue;
        }
        let path = ImagePath::from_bytes(entry.path().as_os_str().as_bytes())?;
        let mode = Mode::new(entry.permissions().into());
        let identity = (
            entry.digest().map(|digest| digest.as_hex().to_owned()),
            mode,
        );
        let kind = match entry.file_type() {
            FileType::Dir => MemberKind::Directory,
            FileType::SymbolicLink => {
                MemberKind::Symlink(entry.linkto().unwrap_or_default().parse()?)
            }
            FileType::Regular if file.has_payload() => MemberKind::File(&mut file),
            FileType::Regular => {
                waiting.entry(identity).or_default().push(path);
                continue;
            }
            _ => MemberKind::Special,
        };
        visit(Member {
            has_capabilities: entry.caps().is_some_and(|caps| !caps.is_empty()),
            ..Member::new(path.clone(), mode, kind)
        })?;
        file.finish().context(|| DAMAGED)?;
        for name in waiting.remove(&identity).unwrap_or_default() {
            visit(Member::new(name, mode, MemberKind::HardLink(path.clone())))?;
        }
    }
    match waiting.values().flatten().min() {
        Some(path) => Err(error!("the rpm lacks the contents of {path}")),
        None => Ok(()),
    }
}

/// Hands the crate a payload that our own decoders unpack, with their threads and memory limits.
fn open(input: impl Read + 'static) -> Result<PackageReader, rpm::Error> {
    let mut input = BufReader::new(input);
    let mut headers = Vec::new();
    PackageMetadata::parse(&mut input)?.write(&mut headers)?;
    let package = io::Cursor::new(headers).chain(decompress(input)?);
    PackageReader::parse(BufReader::new(package))
}

fn explain(cause: rpm::Error) -> Error {
    match cause {
        rpm::Error::Io(limit) if limit.kind() == io::ErrorKind::OutOfMemory => limit.into(),
        damage => Error::from(damage).context(DAMAGED),
    }
}
