//! A repository in which builders share verified downloads, by digest.

use std::sync::atomic::{AtomicBool, Ordering};

use super::client::Client;
use super::document::{Artifact, EMPTY_CONFIG};
use super::reference::{ManifestName, Reference, Tag};
use crate::image::format::oci;
use crate::image::store::Blob;
use crate::support::digest::Sha256;
use crate::support::error::{Error, Result};

const KIND: &str = "application/vnd.nodegraft.download.v1";

/// The cache's faults are warnings. After the first it is left alone for the rest of the run, so
/// that a cache that is down costs the retries only once.
pub struct Cache<'a> {
    client: &'a Client<'a>,
    repository: Reference,
    is_readable: AtomicBool,
    is_writable: AtomicBool,
}

impl<'a> Cache<'a> {
    pub fn new(client: &'a Client<'a>, repository: Reference) -> Self {
        Self {
            client,
            repository,
            is_readable: true.into(),
            is_writable: true.into(),
        }
    }

    /// Fetches a file into the store. Only a fault of the store is an error.
    pub fn get(&self, sha256: Sha256) -> Result<Option<Blob>> {
        if !self.has(sha256) {
            return Ok(None);
        }
        let store = self.client.store;
        let mut file = store.download_file()?;
        let name = self.repository.name();
        let fetched = self.client.reader(&self.repository).and_then(|reader| {
            let label = format!("{:.12} from {name}", sha256.to_string());
            let write_failure = |cause| store.write_failure(cause);
            reader.download((sha256, None), &label, file.as_file_mut(), &write_failure)
        });
        match fetched {
            Ok(checksum) => store.add_blob(file, checksum).map(Some),
            Err(error) => {
                let context = format!("cannot use sha256:{sha256} of the shared cache {name}");
                self.client.progress.warn(&error.context(context));
                Ok(None)
            }
        }
    }

    pub fn has(&self, sha256: Sha256) -> bool {
        if !self.is_readable.load(Ordering::Relaxed) {
            return false;
        }
        let ask = || self.client.reader(&self.repository)?.has_blob(sha256);
        ask().unwrap_or_else(|error| {
            self.is_writable.store(false, Ordering::Relaxed);
            self.give_up(&self.is_readable, "read", error);
            false
        })
    }

    /// Shares a file. A tag of its own keeps it from the registry's garbage collection.
    pub fn put(&self, blob: &Blob) {
        // An empty file needs no sharing, since its digest says all that it holds.
        if blob.checksum.size > 0
            && self.is_writable.load(Ordering::Relaxed)
            && let Err(error) = self.store(blob)
        {
            self.give_up(&self.is_writable, "write to", error);
        }
    }

    fn store(&self, blob: &Blob) -> Result<()> {
        let tag: Tag = format!("download-{}", blob.checksum.sha256).parse()?;
        // A builder that may only read gets no warning for what is there.
        let reader = self.client.reader(&self.repository)?;
        if reader.has_manifest(&ManifestName::Tag(tag.clone()))?
            && reader.has_blob(blob.checksum.sha256)?
        {
            return Ok(());
        }
        let writer = self.client.writer(&self.repository)?;
        let layer = oci::descriptor("application/octet-stream".into(), blob.checksum)?;
        let manifest = Artifact::new(KIND, vec![layer]).document()?;
        writer.resending_lost(|| {
            writer.put_file(&blob.path, blob.checksum)?;
            writer.put_bytes(EMPTY_CONFIG)?;
            writer.put_tag(&tag, &manifest)
        })
    }

    fn give_up(&self, ability: &AtomicBool, verb: &str, error: Error) {
        if ability.swap(false, Ordering::Relaxed) {
            let context = format!("cannot {verb} the shared cache {}", self.repository.name());
            self.client.progress.warn(&error.context(context));
        }
    }
}
