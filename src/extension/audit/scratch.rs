//! Room for an output that is fetched only to be looked at.

use std::path::Path;

use tempfile::TempDir;

use crate::image::store::Store;
use crate::support::disk;
use crate::support::error::Result;

/// A temporary directory, in the cache if there is one.
pub struct Scratch {
    directory: TempDir,
    /// The cache's temporary files are swept when nobody has it open, so this keeps it open.
    _store: Option<Store>,
}

impl Scratch {
    pub fn new(store: Option<Store>) -> Result<Self> {
        let parent = store
            .as_ref()
            .map_or_else(std::env::temp_dir, Store::scratch_directory);
        Ok(Self {
            directory: TempDir::new_in(&parent)
                .map_err(|cause| disk::failure("write", &parent, cause))?,
            _store: store,
        })
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }
}
