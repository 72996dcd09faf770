//! How large the cache is, and making it smaller.

use std::cmp::Reverse;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::Store;
use super::layout::{BLOBS, MEMOS, PREPARED, is_entry};
use crate::support::disk;
use crate::support::error::Result;

#[derive(Clone, Copy, Default, Serialize)]
pub struct Usage {
    pub entries: usize,
    pub size: u64,
}

#[derive(Serialize)]
pub struct Overview {
    #[serde(rename = "folder")]
    pub directory: PathBuf,
    pub size: u64,
    /// Verified files, as upstream serves them.
    pub downloads: Usage,
    /// What can be made again from downloads and local files.
    pub prepared: Usage,
}

/// What [`Store::prune`] keeps.
pub struct Retention {
    pub used_within: Duration,
    /// The most recently used entries that fit are kept.
    pub size: u64,
}

struct Entry {
    path: PathBuf,
    size: u64,
    used: SystemTime,
}

fn usage(entries: &[Entry]) -> Usage {
    Usage {
        entries: entries.len(),
        size: entries.iter().map(|entry| entry.size).sum(),
    }
}

impl Store {
    pub fn overview(&self) -> Result<Overview> {
        let (downloads, prepared) = (
            usage(&self.entries(&[BLOBS])?),
            usage(&self.entries(&[PREPARED, MEMOS])?),
        );
        let directory = disk::parent(&self.root).to_owned();
        Ok(Overview {
            directory,
            size: downloads.size + prepared.size,
            downloads,
            prepared,
        })
    }

    /// Returns what it removed. It first waits for other runs, and calls `waiting` if there are any.
    pub fn prune(&self, keep: &Retention, waiting: impl FnOnce()) -> Result<Usage> {
        if self.in_use.try_lock().is_err() {
            waiting();
            self.in_use
                .lock()
                .map_err(|cause| disk::failure("lock", &self.root, cause))?;
        }
        let mut entries = self.entries(&[BLOBS, PREPARED, MEMOS])?;
        entries.sort_by_key(|entry| Reverse(entry.used));
        let mut newer = 0;
        entries.retain(|entry| {
            newer += entry.size;
            newer > keep.size || entry.used.elapsed().unwrap_or_default() >= keep.used_within
        });
        entries
            .iter()
            .try_for_each(|entry| disk::remove(&entry.path))?;
        Ok(usage(&entries))
    }

    fn entries(&self, parts: &[&str]) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for part in parts {
            entries.extend(
                disk::list(&self.root.join(part))?
                    .into_iter()
                    .filter(|path| is_entry(path))
                    .filter_map(|path| {
                        let metadata = path.metadata().ok()?;
                        Some(Entry {
                            path,
                            size: metadata.len(),
                            used: metadata.modified().ok()?,
                        })
                    }),
            );
        }
        Ok(entries)
    }
}
