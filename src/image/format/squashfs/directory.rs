//! A directory's listing, and the index that spares the kernel reading all of a long one.

use std::io;

use super::narrow;
use super::table::{Position, TABLE_BLOCK, Table};
use crate::image::format::bytes::Record;

/// The most entries that may follow one header.
pub const GROUP_ENTRIES: usize = 256;
/// A directory's size counts three bytes for `.` and `..`, which are not stored.
pub const DOTS_SIZE: u32 = 3;

pub struct Entry<'t> {
    pub name: &'t str,
    /// The basic type, also where the inode is an extended one.
    pub inode_type: u16,
    pub number: u32,
    pub inode: Position,
}

pub struct Listing {
    pub start: Position,
    pub size: u32,
    pub index: Record,
    pub index_count: u16,
}

/// Adds `entries`, which are in bytewise order of names, to the directory table.
pub fn write(mut entries: &[Entry<'_>], table: &mut Table) -> io::Result<Listing> {
    let start = table.position()?;
    let (mut index, mut index_count) = (Record::new(), 0);
    let (mut size, mut last_indexed) = (0, 0);
    while let Some(first) = entries.first() {
        let (group, rest) = take_group(first, entries)?;
        let position = table.append(&group)?;
        if size - last_indexed >= TABLE_BLOCK / 2 && index_count < u16::MAX {
            index = index
                .u32(narrow(size)?)
                .u32(position.block)
                .u32(narrow(first.name.len() - 1)?)
                .bytes(first.name.as_bytes());
            index_count += 1;
            last_indexed = size;
        }
        size += group.len();
        entries = rest;
    }
    Ok(Listing {
        start,
        size: narrow(size + DOTS_SIZE as usize)?,
        index,
        index_count,
    })
}

/// A header and the entries that can share it: their inodes start in one block and have near numbers.
/// Only a header can be indexed, so a group is also kept to about one block.
fn take_group<'e, 't>(
    first: &Entry<'_>,
    entries: &'e [Entry<'t>],
) -> io::Result<(Record, &'e [Entry<'t>])> {
    let mut body = Record::new();
    let mut count = 0;
    for entry in entries.iter().take(GROUP_ENTRIES) {
        let Ok(distance) = i16::try_from(i64::from(entry.number) - i64::from(first.number)) else {
            break;
        };
        if entry.inode.block != first.inode.block || body.len() >= TABLE_BLOCK {
            break;
        }
        body = body
            .u16(entry.inode.offset)
            .u16(distance.cast_unsigned())
            .u16(entry.inode_type)
            .u16(narrow(entry.name.len() - 1)?)
            .bytes(entry.name.as_bytes());
        count += 1;
    }
    let header = Record::new()
        .u32(narrow(count - 1)?)
        .u32(first.inode.block)
        .u32(first.number);
    Ok((header.bytes(&body), &entries[count..]))
}
