//! Where the content of an inode lies in the image.

use super::super::BLOCK;

/// What an inode says about where its content is.
#[derive(Clone, Copy)]
pub struct Placement {
    pub layout: u16,
    pub size: u64,
    /// A block's number, or what else the layout keeps in that field.
    pub place: u32,
    /// Where the inode and its attributes end.
    pub after_inode: u64,
}

pub fn address(block: u32) -> u64 {
    u64::from(block) * BLOCK as u64
}
