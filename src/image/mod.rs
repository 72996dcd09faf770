//! The file tree, its store, and the readers and writers of archives and images.
//!
//! `archive` reads sources into the `store`, a `tree` refers to what the store holds, and `format`
//! writes a tree as squashfs, EROFS or OCI layers. Nothing here knows of recipes.

pub mod archive;
pub mod format;
pub mod os_release;
pub mod store;
pub mod tree;
