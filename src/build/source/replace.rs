//! A `files` entry's `replace`: other text in text files and in the targets of links.

use std::collections::BTreeMap;

use crate::image::store::{PreparedEntry, PreparedKind};
use crate::image::tree::{Content, LinkTarget};
use crate::support::error::{Result, error};
use crate::support::text;

/// A rewritten file stays in memory.
const MAX_SIZE: u64 = 16 << 20;

/// The entry with the replacements made; `None` if it has none of the texts, or is not text.
pub fn apply(
    entry: &PreparedEntry,
    replace: &BTreeMap<String, String>,
) -> Result<Option<PreparedEntry>> {
    let kind = match &entry.kind {
        _ if replace.is_empty() => None,
        PreparedKind::File(content) => (read_text(content)?)
            .and_then(|text| rewrite(&text, replace))
            .map(|text| PreparedKind::File(Content::from_bytes(text))),
        PreparedKind::Symlink(target) => rewrite(target.as_str().as_bytes(), replace)
            .map(|target| LinkTarget::from_bytes(&target).map(PreparedKind::Symlink))
            .transpose()?,
        _ => None,
    };
    let mode = entry.mode;
    Ok(kind.map(|kind| PreparedEntry { mode, kind }))
}

/// A text of another length would break a program or an image, and those have NUL bytes.
fn read_text(content: &Content) -> Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    for index in 0..content.block_count() {
        let block = content.block(index)?;
        if block.contains(&0) {
            return Ok(None);
        }
        bytes.extend(block);
        if bytes.len() as u64 > MAX_SIZE {
            return Err(error!(
                "`replace` takes text files of up to {}",
                text::size(MAX_SIZE)
            )
            .hint("narrow `from` to the files that need it"));
        }
    }
    Ok(Some(bytes))
}

/// One pass, in which the longest text that starts at a place wins.
fn rewrite(text: &[u8], replace: &BTreeMap<String, String>) -> Option<Vec<u8>> {
    let (mut rest, mut result, mut found) = (text, Vec::new(), false);
    while let Some((&byte, after_byte)) = rest.split_first() {
        // A text sorts after those that it starts with.
        let mut longest_first = replace.iter().rev();
        match longest_first.find_map(|(old, new)| Some((new, rest.strip_prefix(old.as_bytes())?))) {
            Some((new, after)) => {
                result.extend(new.bytes());
                (rest, found) = (after, true);
            }
            None => {
                result.push(byte);
                rest = after_byte;
            }
        }
    }
    found.then_some(result)
}
