//! Extended attributes. Each different set is stored once, and inodes name it by its index.

use std::collections::HashMap;
use std::io::{self, Write};

use super::table::{Output, Table};
use super::{Compressor, NO_INDEX, narrow};
use crate::image::format::bytes::Record;
use crate::image::tree::{TreeNode, Xattrs};

/// A name is stored as its prefix's place in this list, and the rest.
const PREFIXES: [&str; 3] = ["user.", "trusted.", "security."];

#[derive(Default)]
pub struct Sets<'t> {
    in_order: Vec<&'t Xattrs>,
    indexes: HashMap<&'t Xattrs, u32>,
}

impl<'t> Sets<'t> {
    /// [`NO_INDEX`] for a node without attributes.
    pub fn index(&mut self, node: &'t TreeNode) -> io::Result<u32> {
        let Some(set) = node.xattrs.as_deref().filter(|set| !set.is_empty()) else {
            return Ok(NO_INDEX);
        };
        let next = narrow(self.in_order.len())?;
        Ok(*self.indexes.entry(set).or_insert_with(|| {
            self.in_order.push(set);
            next
        }))
    }

    /// Returns the address that the superblock holds, if there are any attributes.
    pub fn write(
        self,
        compressor: Compressor,
        out: &mut Output<impl Write>,
    ) -> io::Result<Option<u64>> {
        if self.in_order.is_empty() {
            return Ok(None);
        }
        let mut pairs = Table::new(compressor);
        let mut sets = Vec::new();
        for set in self.in_order {
            let start = pairs.position()?;
            let mut size = 0;
            for (name, value) in set {
                pairs.append(&pair(name, value)?)?;
                size += name.len() + 1 + value.len();
            }
            let record = Record::new().u64(start.reference());
            sets.push(record.u32(narrow(set.len())?).u32(narrow(size)?));
        }
        let pairs_at = out.append(&pairs.finish()?)?;
        let head = Record::new().u64(pairs_at).u32(narrow(sets.len())?).u32(0);
        out.append_indexed(compressor, &head, sets).map(Some)
    }
}

fn pair(name: &str, value: &[u8]) -> io::Result<Record> {
    let (prefix, rest) = (0..)
        .zip(PREFIXES)
        .find_map(|(number, prefix)| Some((number, name.strip_prefix(prefix)?)))
        .ok_or_else(|| io::Error::other(format!("squashfs cannot hold the attribute `{name}`")))?;
    Ok(Record::new()
        .u16(prefix)
        .u16(narrow(rest.len())?)
        .bytes(rest.as_bytes())
        .u32(narrow(value.len())?)
        .bytes(value))
}
