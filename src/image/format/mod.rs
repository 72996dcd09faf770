//! The file formats of images. They know a tree, and nothing of recipes or output directories.

mod bytes;
pub mod erofs;
mod gpt;
pub mod layer;
pub mod oci;
mod raw;
mod reader;
pub mod squashfs;
#[cfg(test)]
mod tests;
pub mod verity;

use std::collections::HashMap;

pub use raw::{Raw, has_private_file, walk};
use sha2::Digest;

use crate::image::tree::{ImagePath, InodeKey, Kind, Tree, TreeNode};
use crate::support::digest::Sha256;

/// The files that have several names among `nodes`, and how many each has.
fn hard_linked<'t>(nodes: impl Iterator<Item = &'t TreeNode>) -> HashMap<InodeKey<'t>, u32> {
    let mut names = HashMap::new();
    for key in nodes.filter_map(TreeNode::inode_key) {
        *names.entry(key).or_default() += 1;
    }
    names.retain(|_, count| *count > 1);
    names.shrink_to_fit();
    names
}

/// Stands in for randomness where a format asks for a salt or a UUID, so that only the tree decides it.
pub fn seed(tree: &Tree) -> Sha256 {
    let mut hasher = sha2::Sha256::new();
    for (path, node) in tree.iter() {
        hasher.update(format!("{}\0{}", path.as_str(), node.mode));
        match &node.kind {
            Kind::Directory => {}
            Kind::File(content) => hasher.update(content.sha256().0),
            Kind::Symlink(target) => hasher.update(target.as_str()),
        }
    }
    Sha256(hasher.finalize().into())
}

/// A digest that is equal for two lists of nodes only if their images are, for one `time`. It reads no file.
pub fn fingerprint<'t>(
    nodes: impl Iterator<Item = (&'t ImagePath, &'t TreeNode)>,
    time: u32,
) -> Sha256 {
    let mut hasher = sha2::Sha256::new_with_prefix(time.to_le_bytes());
    let mut first_numbers = HashMap::new();
    let mut record = Vec::new();
    for (number, (path, node)) in nodes.enumerate() {
        let (kind, value): (_, &[u8]) = match &node.kind {
            Kind::Directory => (b'd', &[]),
            Kind::File(content) => (b'f', &content.sha256().0),
            Kind::Symlink(target) => (b'l', target.as_str().as_bytes()),
        };
        let first_number = match node.inode_key() {
            Some(key) => *first_numbers.entry(key).or_insert(number),
            None => number,
        };
        record.clear();
        record.push(kind);
        record.extend(node.mode.bits().to_le_bytes());
        record.extend(first_number.to_le_bytes());
        let mut add_field = |bytes: &[u8]| {
            record.extend((bytes.len() as u32).to_le_bytes());
            record.extend_from_slice(bytes);
        };
        add_field(path.as_str().as_bytes());
        add_field(value);
        for (name, value) in node.xattrs.as_deref().into_iter().flatten() {
            add_field(name.as_bytes());
            add_field(value);
        }
        add_field(&[]);
        hasher.update(&record);
    }
    Sha256(hasher.finalize().into())
}

/// A UUID of version 8, the one for UUIDs that are derived, with its bytes in the order of its text.
fn derived_uuid(from: Sha256, purpose: &str) -> [u8; 16] {
    let digest = Sha256::of([purpose.as_bytes(), &from.0].concat());
    let mut uuid: [u8; 16] = std::array::from_fn(|index| digest.0[index]);
    uuid[6] = uuid[6] & 0x0f | 0x80;
    uuid[8] = uuid[8] & 0x3f | 0x80;
    uuid
}
