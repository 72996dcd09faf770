//! tar, in its v7, ustar, GNU and PAX forms.

use std::cell::Cell;
use std::io::{self, Read};

use tar::{Entry, EntryType, Header};

use super::sparse::Sparse;
use crate::image::tree::{ImagePath, LinkTarget, Member, MemberKind, Mode, Visitor};
use crate::support::error::{Context, Result, error};

/// The most that may lie between two members' contents. The `tar` crate holds it in memory.
const HEADER_LIMIT: u64 = 16 << 20;
const BLOCK: u64 = 512;
/// The type of a volume's label.
const LABEL: u8 = b'V';
const DAMAGED: &str = "the tar archive is damaged or cut short";

/// Whether the block has the checksum of a tar header.
pub fn is_header(block: &[u8]) -> bool {
    let Ok(block) = <&[u8; 512]>::try_from(block) else {
        return false;
    };
    let stated = Header::from_byte_slice(block);
    let mut computed = stated.clone();
    computed.set_cksum();
    stated
        .cksum()
        .is_ok_and(|sum| computed.cksum().ok() == Some(sum))
}

/// Reads to the very end, so that joined archives are whole and a compressor's checksum counts.
/// The end marker may be missing, so a digest has to vouch for the input.
pub fn walk(input: impl Read, visit: &mut Visitor<'_>) -> Result<()> {
    walk_to_end(input, visit).map(drop)
}

/// Like [`walk`], for an input that nothing vouches for. Only its end marker tells that no member is lost.
pub fn walk_whole(input: impl Read, visit: &mut Visitor<'_>) -> Result<()> {
    if walk_to_end(input, visit)? < BLOCK {
        return Err(
            error!("the tar archive has no end marker, so it may be cut short")
                .hint("get or make it again; if it is complete, give the source its `sha256`"),
        );
    }
    Ok(())
}

/// Returns how many bytes follow the last member, which are its padding and the end marker.
fn walk_to_end(mut input: impl Read, visit: &mut Visitor<'_>) -> Result<u64> {
    let mut first = Vec::new();
    (input.by_ref().take(512).read_to_end(&mut first)).context(|| DAMAGED)?;
    // GNU tar leaves the size of a label blank, which the crate refuses.
    if is_header(&first) && Header::from_byte_slice(&first).entry_type().as_byte() == LABEL {
        first.clear();
    }
    let allowance = Cell::new(HEADER_LIMIT);
    let mut archive = tar::Archive::new(Rationed {
        input: first.chain(input),
        allowance: &allowance,
        position: 0,
    });
    archive.set_ignore_zeros(true);
    let mut members_end = 0;
    for entry in archive.entries()? {
        let mut entry = entry.context(|| DAMAGED)?;
        let stored_size = match entry.header().entry_type() {
            EntryType::GNUSparse => entry.header().entry_size()?,
            _ => entry.size(),
        };
        members_end = entry.raw_file_position().saturating_add(stored_size);
        allowance.set(u64::MAX);
        visit_entry(&mut entry, visit)?;
        allowance.set(HEADER_LIMIT);
    }
    Ok(archive.into_inner().position.saturating_sub(members_end))
}

fn visit_entry(entry: &mut Entry<'_, impl Read>, visit: &mut Visitor<'_>) -> Result<()> {
    let entry_type = entry.header().entry_type();
    // A global header holds comments and times.
    if entry_type.is_pax_global_extensions() || entry_type.as_byte() == LABEL {
        return Ok(());
    }
    let sparse = Sparse::of(entry)?;
    let name = sparse
        .as_ref()
        .and_then(Sparse::name)
        .map_or_else(|| entry.path_bytes().into_owned(), Vec::from);
    let path = ImagePath::from_bytes(&name)?;
    let mode = Mode::new(
        entry
            .header()
            .mode()
            .context(|| format!("{path} has no valid mode"))?,
    );
    let link = entry.link_name_bytes().unwrap_or_default().into_owned();
    let bad_link = || format!("the link {path} is not valid");
    let mut expanded;
    let kind = match entry_type {
        EntryType::Directory => MemberKind::Directory,
        EntryType::Regular if name.ends_with(b"/") => MemberKind::Directory,
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => match sparse {
            Some(sparse) => {
                expanded = sparse
                    .expand(entry)
                    .context(|| format!("the sparse file {path} is damaged"))?;
                MemberKind::File(&mut expanded)
            }
            None => MemberKind::File(entry),
        },
        EntryType::Symlink => MemberKind::Symlink(LinkTarget::from_bytes(&link).context(bad_link)?),
        EntryType::Link => MemberKind::HardLink(ImagePath::from_bytes(&link).context(bad_link)?),
        EntryType::Char | EntryType::Block | EntryType::Fifo => MemberKind::Special,
        other => {
            let letter = other.as_byte().escape_ascii();
            return Err(error!(
                "{path} has the tar type `{letter}`, which nodegraft does not read"
            )
            .hint("make the archive again as a plain, complete tar"));
        }
    };
    visit(Member { path, mode, kind })
}

/// A reader that fails once its allowance is spent.
struct Rationed<'a, R> {
    input: R,
    allowance: &'a Cell<u64>,
    position: u64,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        self.position += count as u64;
        let left = self.allowance.get().checked_sub(count as u64);
        let limit = || {
            io::Error::other(format!(
                "a header is past the limit of {}",
                crate::support::text::size(HEADER_LIMIT)
            ))
        };
        self.allowance.set(left.ok_or_else(limit)?);
        Ok(count)
    }
}
