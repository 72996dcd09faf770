//! A directory's content: blocks that each hold fixed-size entries, and then their names.

use super::BLOCK;
use crate::image::format::bytes::Record;
use crate::image::tree::Kind;

pub const ENTRY_SIZE: usize = 12;

pub struct Entry<'t> {
    pub name: &'t str,
    pub slot: u64,
    pub kind: &'t Kind,
}

/// The entries must be in bytewise order, `.` and `..` among them. The last block is not padded.
pub fn encode(mut entries: &[Entry<'_>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    while !entries.is_empty() {
        let mut size = 0;
        let fits = |entry: &&Entry<'_>| {
            size += ENTRY_SIZE + entry.name.len();
            size <= BLOCK
        };
        let (block, rest) = entries.split_at(entries.iter().take_while(fits).count().max(1));
        bytes.resize(bytes.len().next_multiple_of(BLOCK), 0);
        let mut name_at = block.len() * ENTRY_SIZE;
        for entry in block {
            let file_type = match entry.kind {
                Kind::File(_) => 1,
                Kind::Directory => 2,
                Kind::Symlink(_) => 7,
            };
            let record = Record::new().u64(entry.slot).u16(name_at as u16);
            bytes.extend_from_slice(&record.u16(file_type));
            name_at += entry.name.len();
        }
        bytes.extend(block.iter().flat_map(|entry| entry.name.bytes()));
        entries = rest;
    }
    bytes
}
