//! What each kind of remote source must be able to do.

use url::Url;

use crate::arch::Arch;
use crate::base::Base;
use crate::digest::Digest;
use crate::error::Result;
use crate::lock::{Pin, PinnedFile};
use crate::net::{self, Expected, Fetcher, Request};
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

impl Setting<'_> {
    /// Downloads a file into the store, holds it to `digest` if there is one, and pins it.
    pub fn pin(&self, url: &Url, digest: Option<Digest>) -> Result<PinnedFile> {
        let blob = self
            .fetcher
            .blob(&url.clone().into(), Expected { digest, size: None })?;
        Ok(PinnedFile {
            address: net::public(url).into(),
            size: blob.checksum.size,
            sha256: blob.checksum.sha256,
            sha512: digest.and_then(|digest| match digest {
                Digest::Sha512(sha512) => Some(sha512),
                Digest::Sha256(_) => None,
            }),
            package: None,
        })
    }
}

pub trait Remote: Sync {
    /// All that resolving depends on, found without the network: the lock is stale when this changes.
    /// It holds no mirror, credential or local path.
    fn definition(&self, setting: Setting<'_>) -> Result<serde_json::Value>;

    fn resolve(&self, setting: Setting<'_>) -> Result<Pin>;

    /// The places to try for a pinned file that the store lacks, found without the network.
    fn requests(&self, file: &PinnedFile, setting: Setting<'_>) -> Result<Vec<Request>>;
}
