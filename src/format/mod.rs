//! The file formats of images. They know a tree, and nothing of recipes or output folders.

pub mod layer;
pub mod oci;
mod raw;
pub mod squashfs;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

pub use raw::{Raw, walk};

use crate::tree::{InodeKey, Node};

/// The files that have several names among `nodes`, and how many each has.
fn hard_linked<'t>(nodes: impl Iterator<Item = &'t Node>) -> HashMap<InodeKey<'t>, u32> {
    let mut names = HashMap::new();
    for key in nodes.filter_map(Node::inode_key) {
        *names.entry(key).or_default() += 1;
    }
    names.retain(|_, count| *count > 1);
    names.shrink_to_fit();
    names
}
