//! Extended attributes, which follow their inode.

use std::io;

use super::narrow;
use crate::image::format::bytes::Record;
use crate::image::tree::TreeNode;

/// A name is stored as its prefix's number, and the rest.
const PREFIXES: [(u8, &str); 3] = [(1, "user."), (4, "trusted."), (6, "security.")];
const HEADER_SIZE: usize = 12;
const ALIGNMENT: usize = 4;

/// The record is empty for a node without attributes.
pub fn encode(node: &TreeNode) -> io::Result<Record> {
    let Some(xattrs) = node.xattrs.as_deref().filter(|xattrs| !xattrs.is_empty()) else {
        return Ok(Record::new());
    };
    let mut record = Record::new().bytes(&[0; HEADER_SIZE]);
    for (name, value) in xattrs {
        let (prefix, rest) = PREFIXES
            .iter()
            .find_map(|(number, prefix)| Some((*number, name.strip_prefix(prefix)?)))
            .ok_or_else(|| io::Error::other(format!("EROFS cannot hold the attribute `{name}`")))?;
        record = record
            .bytes(&[narrow(rest.len())?, prefix])
            .u16(narrow(value.len())?)
            .bytes(rest.as_bytes())
            .bytes(value);
        let padding = record.len().next_multiple_of(ALIGNMENT) - record.len();
        record = record.bytes(&[0; ALIGNMENT][..padding]);
    }
    Ok(record)
}

/// How an inode states the size of its attributes.
pub fn count_of_size(size: usize) -> io::Result<u16> {
    match size.checked_sub(HEADER_SIZE) {
        Some(rest) => narrow(rest / ALIGNMENT + 1),
        None => Ok(0),
    }
}

pub fn size_of_count(count: u16) -> u64 {
    match count.checked_sub(1) {
        Some(rest) => (HEADER_SIZE + ALIGNMENT * usize::from(rest)) as u64,
        None => 0,
    }
}
