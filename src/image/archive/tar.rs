//! tar, in its v7, ustar, GNU and PAX forms, read as GNU tar reads them.
//!
//! The `tar` crate parses each header, but its iterator is not used. That one expects data after
//! any header with a size, and loses PAX records that follow a value with line breaks.

use std::io::{self, Read};

use tar::{EntryType, Header};

use super::pax::Extensions;
use super::sparse::Sparse;
use crate::image::tree::{ImagePath, LinkTarget, Member, MemberKind, Mode, Visitor};
use crate::support::error::{Context, Error, Result, error};
use crate::support::text;

/// The most bytes that may lie between two members' contents. Headers are held in memory.
const HEADER_LIMIT: u64 = 16 << 20;
const BLOCK: usize = 512;
const CHECKSUM_FIELD: std::ops::Range<usize> = 148..156;
const MAGIC_AT: usize = 257;
const DAMAGED: &str = "the tar archive is damaged or cut short";

/// GNU's and Solaris's own types of member.
const DIRECTORY_WITH_LISTING: u8 = b'D';
const CONTINUED_FILE: u8 = b'M';
const VOLUME_LABEL: u8 = b'V';
const SOLARIS_PAX: u8 = b'X';

/// Whether the block has the checksum of a tar header.
pub fn is_header(block: &[u8]) -> bool {
    parse_header(block).is_some()
}

fn parse_header(block: &[u8]) -> Option<Header> {
    let mut block = <[u8; BLOCK]>::try_from(block).ok()?;
    let mut header = Header::from_byte_slice(&block).clone();
    let stated = i64::from(header.cksum().ok()?);
    block[CHECKSUM_FIELD].fill(b' ');
    // Some old programs added the bytes as signed numbers.
    let sum = |value: fn(u8) -> i64| block.iter().copied().map(value).sum::<i64>();
    if stated != sum(i64::from) && stated != sum(|byte| byte.cast_signed().into()) {
        return None;
    }
    // The crate heeds a name's prefix only with the right version, which GNU tar never looks at.
    if block[MAGIC_AT..].starts_with(b"ustar\0") {
        header.as_mut_bytes()[MAGIC_AT..][..8].copy_from_slice(b"ustar\x0000");
    }
    // A number that is left empty, like the size of a volume's label, is zero.
    let fields = header.as_old_mut();
    for field in [&mut fields.size[..], &mut fields.mode[..]] {
        if is_zeros(field) {
            field[0] = b'0';
        }
    }
    Some(header)
}

fn is_zeros(bytes: &[u8]) -> bool {
    bytes.iter().all(|&byte| byte == 0)
}

/// Reads to the very end, so that joined archives are whole and a compressor's checksum counts.
/// The end marker may be missing, so a digest has to vouch for the input.
pub fn walk(input: impl Read, visit: &mut Visitor<'_>) -> Result<()> {
    Walker::new(input).walk(visit)
}

/// Like [`walk`], for an input that nothing vouches for. Only its end marker tells that no member is lost.
pub fn walk_whole(input: impl Read, visit: &mut Visitor<'_>) -> Result<()> {
    let mut walker = Walker::new(input);
    walker.walk(visit)?;
    if walker.zero_blocks == 0 {
        return Err(
            error!("the tar archive has no end marker, so it may be cut short").hint(
                "get or make it again; if it is complete, name it as a source, with its `sha256`",
            ),
        );
    }
    Ok(())
}

struct Walker<R> {
    input: R,
    /// How many blocks of zeros follow the last header. Two are the end marker.
    zero_blocks: u64,
    /// How many bytes have been read since the last member.
    header_bytes: u64,
}

impl<R: Read> Walker<R> {
    fn new(input: R) -> Self {
        Self {
            input,
            zero_blocks: 0,
            header_bytes: 0,
        }
    }

    fn walk(&mut self, visit: &mut Visitor<'_>) -> Result<()> {
        let mut pending: Option<Extensions> = None;
        while let Some(header) = self.next_header()? {
            match header.entry_type().as_byte() {
                b'L' => pending.get_or_insert_default().name = Some(self.long_name(&header)?),
                b'K' => pending.get_or_insert_default().link = Some(self.long_name(&header)?),
                b'x' | SOLARIS_PAX => {
                    let records = self.header_data(&header)?;
                    let extensions = pending.get_or_insert_default();
                    extensions.add_records(&records).context(|| DAMAGED)?;
                }
                // A global header otherwise holds only comments and times.
                b'g' => {
                    let mut global = Extensions::default();
                    let parsed = global.add_records(&self.header_data(&header)?);
                    if parsed.is_ok() && global.continues_a_volume {
                        return Err(later_volume());
                    }
                }
                CONTINUED_FILE => return Err(later_volume()),
                VOLUME_LABEL => drop(self.header_data(&header)?),
                _ => {
                    self.visit_member(&header, pending.take().unwrap_or_default(), visit)?;
                    self.header_bytes = 0;
                }
            }
        }
        if pending.is_some() {
            return Err(error!("it ends before a member that it announces").context(DAMAGED));
        }
        Ok(())
    }

    /// `None` at the end of the input.
    fn next_header(&mut self) -> Result<Option<Header>> {
        let mut has_passed_other_data = false;
        loop {
            let block = self.read_up_to(BLOCK as u64)?;
            if is_zeros(&block) {
                if block.len() < BLOCK {
                    return Ok(None);
                }
                self.zero_blocks += 1;
                continue;
            }
            match parse_header(&block) {
                Some(header) if !has_passed_other_data => {
                    self.zero_blocks = 0;
                    return Ok(Some(header));
                }
                // Anything may follow the end marker, such as a signature. But if members follow
                // too, then the marker was a hole in the archive.
                None if self.zero_blocks >= 2 => has_passed_other_data = true,
                _ => return Err(error!("a header is missing or not valid").context(DAMAGED)),
            }
        }
    }

    /// Reads bytes that belong to no member. It returns fewer only at the end of the input.
    fn read_up_to(&mut self, size: u64) -> Result<Vec<u8>> {
        self.header_bytes = self.header_bytes.saturating_add(size);
        if self.header_bytes > HEADER_LIMIT {
            let limit = text::size(HEADER_LIMIT);
            return Err(error!(
                "the headers or the padding of a tar member are past the limit of {limit}"
            ));
        }
        let mut bytes = Vec::with_capacity(BLOCK);
        self.input.by_ref().take(size).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// The data that follows a header and is no file's content.
    fn header_data(&mut self, header: &Header) -> Result<Vec<u8>> {
        let size = header.entry_size().context(|| DAMAGED)?;
        let data = self.read_up_to(size)?;
        if (data.len() as u64) < size {
            return Err(error!("it ends within a header").context(DAMAGED));
        }
        self.skip_padding(size)?;
        Ok(data)
    }

    fn long_name(&mut self, header: &Header) -> Result<Vec<u8>> {
        let mut name = self.header_data(header)?;
        name.truncate(memchr::memchr(0, &name).unwrap_or(name.len()));
        Ok(name)
    }

    /// The input may end within the padding: `umoci insert` writes none after its last file.
    fn skip_padding(&mut self, data_size: u64) -> Result<()> {
        let padding = data_size.wrapping_neg() % BLOCK as u64;
        self.read_up_to(padding).map(drop)
    }

    fn visit_member(
        &mut self,
        header: &Header,
        mut extensions: Extensions,
        visit: &mut Visitor<'_>,
    ) -> Result<()> {
        let sparse_name = extensions.sparse.as_ref().and_then(Sparse::name);
        let own_name = header.path_bytes();
        let name = sparse_name
            .or(extensions.name.as_deref())
            .unwrap_or(&own_name);
        let own_link = header.link_name_bytes().unwrap_or_default();
        let link = extensions.link.as_deref().unwrap_or(&own_link);
        let path = ImagePath::from_bytes(name)?;
        let bits = header
            .mode()
            .context(|| format!("{path} has no valid mode"))?;
        let bad_link = || format!("the link {path} is not valid");
        // These kinds have no data, whatever size their headers state.
        let kind_without_data = match header.entry_type() {
            EntryType::Directory => Some(MemberKind::Directory),
            EntryType::Regular if name.ends_with(b"/") => Some(MemberKind::Directory),
            EntryType::Symlink => {
                let target = LinkTarget::from_bytes(link).context(bad_link)?;
                Some(MemberKind::Symlink(target))
            }
            EntryType::Link => {
                let target = ImagePath::from_bytes(link).context(bad_link)?;
                Some(MemberKind::HardLink(target))
            }
            EntryType::Char | EntryType::Block | EntryType::Fifo => Some(MemberKind::Special),
            other if other.as_byte() == DIRECTORY_WITH_LISTING => {
                self.header_data(header)?;
                Some(MemberKind::Directory)
            }
            // POSIX asks that a member of an unknown type be taken as a regular file.
            _ => None,
        };
        if let Some(kind) = kind_without_data {
            return visit(Member::new(path, Mode::new(bits), kind));
        }

        let bad_map = || format!("the sparse file {path} is damaged");
        if header.entry_type().is_gnu_sparse() {
            let gnu_header = header.as_gnu().ok_or_else(|| Error::new(bad_map()))?;
            let sparse = Sparse::of_gnu_header(gnu_header, &mut self.input).context(bad_map)?;
            extensions.sparse = Some(sparse);
        }
        let size = match extensions.size {
            Some(size) => size,
            None => header.entry_size().context(|| DAMAGED)?,
        };
        let mut data = self.input.by_ref().take(size);
        let mut expanded;
        let content: &mut dyn Read = match extensions.sparse {
            Some(sparse) => {
                expanded = sparse.expand(&mut data).context(bad_map)?;
                &mut expanded
            }
            None => &mut data,
        };
        visit(Member {
            has_capabilities: extensions.has_capabilities,
            ..Member::new(path.clone(), Mode::new(bits), MemberKind::File(content))
        })?;
        io::copy(&mut data, &mut io::sink())?;
        if data.limit() > 0 {
            return Err(error!("it ends within `{}`", path.relative()).context(DAMAGED));
        }
        self.skip_padding(size)
    }
}

fn later_volume() -> Error {
    error!("it is one volume of a tar archive that has several")
        .hint("extract them with `tar -M`, and use the directory or a single archive of it")
}
