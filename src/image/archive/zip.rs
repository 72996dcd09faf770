//! zip archives, from Unix or Windows.

use std::io::{BufReader, Read, Seek};

use rustix::fs::FileType;

use crate::image::tree::{ImagePath, LinkTarget, Member, MemberKind, Mode, Visitor};
use crate::support::error::{Context, Result};
use crate::support::text::read_limited;

pub const MAGIC: &[u8] = b"PK\x03\x04";

pub fn walk(input: impl Read + Seek, visit: &mut Visitor<'_>) -> Result<()> {
    let mut archive = zip::ZipArchive::new(BufReader::new(input))
        .context(|| "the zip is damaged or cut short")?;
    for index in 0..archive.len() {
        let mut file = archive
            .by_index(index)
            .context(|| format!("cannot read member {} of the zip", index + 1))?;
        let name = file.name()?.replace('\\', "/");
        let path: ImagePath = name.parse()?;
        // Windows gives no modes, and some libraries give zero.
        let bits = file
            .unix_mode()
            .filter(|bits| bits & 0o777 != 0)
            .unwrap_or(Mode::FILE.bits().into());
        let kind = match FileType::from_raw_mode(bits) {
            _ if name.ends_with('/') => MemberKind::Directory,
            FileType::Directory => MemberKind::Directory,
            FileType::Symlink => {
                let target = read_limited(&mut file, 1 << 16)
                    .and_then(|target| LinkTarget::from_bytes(&target));
                MemberKind::Symlink(target.context(|| format!("the link {path} is not valid"))?)
            }
            FileType::RegularFile | FileType::Unknown => MemberKind::File(&mut file),
            _ => MemberKind::Special,
        };
        visit(Member {
            path,
            mode: Mode::new(bits),
            kind,
        })?;
    }
    Ok(())
}
