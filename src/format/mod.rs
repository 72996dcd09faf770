//! Image formats, which know only the tree.
