//! The file tree, its store, and the readers and writers of archives and images.

pub mod archive;
pub mod format;
pub mod os_release;
pub mod store;
pub mod tree;
