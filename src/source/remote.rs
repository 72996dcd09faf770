//! What each kind of remote source must be able to do.

use crate::arch::Arch;
use crate::base::Base;
use crate::error::Result;
use crate::lock::{Pin, PinnedFile};
use crate::net::{Fetcher, Request};
use crate::progress::Progress;
use crate::recipe::Recipe;
use crate::store::Store;

/// All that a source may consult while it is resolved or read for one architecture.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub recipe: &'a Recipe,
    pub arch: Arch,
    pub base: &'a Base,
    pub fetcher: &'a Fetcher<'a>,
    pub store: &'a Store,
    pub progress: &'a dyn Progress,
}

pub trait Remote: Sync {
    /// All that resolving depends on, found without the network: the lock is stale when this changes.
    /// It holds no mirror, credential or local path.
    fn definition(&self, setting: Setting<'_>) -> Result<serde_json::Value>;

    fn resolve(&self, setting: Setting<'_>) -> Result<Pin>;

    /// The places to try for a pinned file that the store lacks, found without the network.
    fn requests(&self, file: &PinnedFile, setting: Setting<'_>) -> Result<Vec<Request>>;
}
