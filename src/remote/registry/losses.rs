//! Content that a registry accepted, and then did not have when a manifest referred to it.
//!
//! That happens when its garbage collector runs during a push, and in docker-registry when another
//! push is writing the same blob. The registry may still say that it has the content.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use super::mutex::lock;
use crate::support::digest::Sha256;

#[derive(Default)]
pub struct Losses {
    digests: Mutex<BTreeSet<Sha256>>,
    has_news: AtomicBool,
}

impl Losses {
    pub fn record(&self, digests: Vec<Sha256>) {
        lock(&self.digests).extend(digests);
        self.has_news.store(true, Ordering::Relaxed);
    }

    pub fn contains(&self, digest: Sha256) -> bool {
        lock(&self.digests).contains(&digest)
    }

    /// Takes the digest off the list, and says whether it was on it.
    pub fn remove(&self, digest: Sha256) -> bool {
        lock(&self.digests).remove(&digest)
    }

    /// Whether a loss has been recorded since the last call.
    pub fn take_news(&self) -> bool {
        self.has_news.swap(false, Ordering::Relaxed)
    }
}
