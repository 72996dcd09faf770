//! What each kind of remote source must be able to do.

use std::path::PathBuf;

use crate::build::lock::{Pin, PinnedFile};
use crate::image::store::{Blob, Store};
use crate::recipe::Recipe;
use crate::remote::net::{self, Expected, Fetcher, Request};
use crate::remote::registry;
use crate::support::arch::Arch;
use crate::support::digest::{Digest, Sha256};
use crate::support::error::Result;
use crate::support::progress::Progress;
use crate::target::Base;

/// All that a source may consult while it is resolved or read for one architecture.
#[derive(Clone, Copy)]
pub struct SourceContext<'a> {
    pub recipe: &'a Recipe,
    pub arch: Arch,
    pub base: &'a Base,
    /// The recipe's own files and the places that this command writes to, which no source takes in bulk.
    pub own_paths: &'a [PathBuf],
    pub fetcher: &'a Fetcher<'a>,
    pub registry: &'a registry::Client<'a>,
    pub shared_cache: Option<&'a registry::Cache<'a>>,
    pub store: &'a Store,
    pub progress: &'a dyn Progress,
}

impl SourceContext<'_> {
    /// Downloads a file into the store, verifies it against `digest` if there is one, and pins it.
    pub fn pin(&self, request: Request, digest: Option<Digest>) -> Result<PinnedFile> {
        let blob = match digest {
            Some(digest) => self.obtain(&request, digest)?,
            None => self
                .fetcher
                .download(&request, Expected { digest, size: None })?,
        };
        let sha512 = digest.and_then(|digest| match digest {
            Digest::Sha512(sha512) => Some(sha512),
            Digest::Sha256(_) => None,
        });
        Ok(PinnedFile {
            sha512,
            ..PinnedFile::new(net::public(&request.url).into(), blob.checksum)
        })
    }

    /// A recipe whose version changed and whose digest did not must fail with a warm cache too. So a
    /// file that was last seen at another address is fetched again.
    fn obtain(&self, request: &Request, digest: Digest) -> Result<Blob> {
        let expected = Expected {
            digest: Some(digest),
            size: None,
        };
        let (question, address) = (
            format!("address of {digest}"),
            Sha256::of(net::without_login(&request.url).as_str()),
        );
        let is_online = !self.fetcher.settings.offline;
        let has_moved = is_online
            && self
                .store
                .recall(&question)
                .is_some_and(|known| known != address);
        let cached = match digest {
            Digest::Sha256(sha256) if !has_moved => self.cached(sha256)?,
            _ => None,
        };
        let blob = match cached {
            Some(blob) => blob,
            None if has_moved => self.fetcher.download(request, expected)?,
            None => self.fetcher.blob(request, expected)?,
        };
        if is_online {
            self.store.remember(&question, address)?;
        }
        Ok(blob)
    }

    /// A file that the store or the shared cache has.
    pub fn cached(&self, sha256: Sha256) -> Result<Option<Blob>> {
        match (self.store.blob(sha256), self.shared_cache) {
            (Err(_), Some(cache)) => cache.get(sha256),
            (stored, _) => Ok(stored.ok()),
        }
    }

    /// Downloads a pinned file from the first of these places that has it.
    pub fn download(&self, file: &PinnedFile, places: &[Request]) -> Result<Blob> {
        self.fetcher.blob_from_any(places, file.checksum().into())
    }
}

pub trait Remote: Sync {
    /// All that resolving depends on, found without the network: the lock is stale when this changes.
    /// It holds no mirror, login or local path, and the lock keeps only its digest.
    fn definition(&self, context: SourceContext<'_>) -> Result<serde_json::Value>;

    /// What a lock of schema 1 took for the definition. `None` if no such lock can hold for this source.
    fn definition_in_schema_1(
        &self,
        context: SourceContext<'_>,
    ) -> Result<Option<serde_json::Value>> {
        self.definition(context).map(Some)
    }

    /// Whether a pin that was found by [`Self::definition_in_schema_1`] is known to be for something else.
    fn contradicts(&self, _pin: &Pin, _setting: SourceContext<'_>) -> bool {
        false
    }

    fn resolve(&self, context: SourceContext<'_>) -> Result<Pin>;

    /// Fetches a pinned file that the store lacks, without reading any index.
    fn fetch(&self, file: &PinnedFile, context: SourceContext<'_>) -> Result<Blob>;
}
