//! Debian packages. Only the data member is read, so no maintainer script is even seen.

use std::io::Read;

use super::{decompress, tar};
use crate::image::tree::Visitor;
use crate::support::error::{Context, Result, error};

/// Other `ar` archives, such as static libraries, are plain files.
pub const MAGIC: &[u8] = b"!<arch>\ndebian-binary";

pub fn walk(input: impl Read, visit: &mut Visitor<'_>) -> Result<()> {
    let mut archive = ar::Archive::new(input);
    while let Some(member) = archive.next_entry() {
        let member = member.context(|| "the deb is damaged or cut short")?;
        if member.header().identifier().starts_with(b"data.tar") {
            return tar::walk(decompress(member)?, visit);
        }
    }
    Err(error!("the deb has no `data.tar` member"))
}
