//! Adds files that nodegraft itself writes to an image's tree.

use crate::image::tree::{Content, ImagePath, Mode, Origin, Tree, TreeNode};

pub fn put(tree: &mut Tree, path: ImagePath, content: impl Into<Vec<u8>>) {
    put_with_mode(tree, path, content, Mode::FILE);
}

pub fn put_with_mode(tree: &mut Tree, path: ImagePath, content: impl Into<Vec<u8>>, mode: Mode) {
    let content = Content::from_bytes(content);
    tree.insert(path, TreeNode::file(content, mode, Origin::Wiring));
}
