//! Keeps the data of prepared sources open, within the limit on open files.
//!
//! The data must stay open until the build ends, because another process may prune or replace a
//! cache entry at any time.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::AsRawFd;
use std::sync::{Arc, PoisonError};

use rustix::process::{Resource, getrlimit};

use super::Store;
use crate::support::error::Result;

/// An open file, and the offset at which one prepared source's data starts in it.
pub struct HeldData {
    pub file: Arc<File>,
    pub start: u64,
}

impl Store {
    /// Holds on to the first `size` bytes of `file`. Once half of the permitted descriptors are in
    /// use, the bytes are copied to the end of one unnamed file that all later callers share.
    pub(super) fn hold(&self, mut file: File, size: u64) -> Result<HeldData> {
        // A new descriptor gets the lowest free number, so its number tells how many are open.
        let open_files = u64::from(file.as_raw_fd().unsigned_abs());
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        if open_files < limit / 2 {
            let file = Arc::new(file);
            return Ok(HeldData { file, start: 0 });
        }
        let mut slot = self.overflow.lock().unwrap_or_else(PoisonError::into_inner);
        let mut append = || -> io::Result<HeldData> {
            let shared = match &*slot {
                Some(shared) => shared.clone(),
                None => Arc::new(tempfile::tempfile_in(self.scratch_directory())?),
            };
            *slot = Some(shared.clone());
            let start = (&*shared).seek(SeekFrom::End(0))?;
            file.rewind()?;
            io::copy(&mut (&file).take(size), &mut &*shared)?;
            Ok(HeldData {
                file: shared,
                start,
            })
        };
        append().map_err(|cause| self.write_failure(cause))
    }
}
