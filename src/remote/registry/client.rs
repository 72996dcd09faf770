//! The way into registries: opening a repository, and fetching through the store.

use std::collections::HashMap;
use std::sync::Mutex;

use super::access::Logins;
use super::document::RawManifest;
use super::endpoint::Endpoint;
use super::mutex::lock;
use super::reference::Reference;
use super::repository::Repository;
use super::wire::{self, Wire};
use crate::image::format::oci::DOCUMENT_LIMIT;
use crate::image::store::{Blob, Limits, Store};
use crate::remote::net::{self, Fetcher};
use crate::remote::sign::Attachment;
use crate::support::digest::{Checksum, Sha256};
use crate::support::error::{Context, Error, Result};
use crate::support::progress::Progress;
use crate::support::{disk, text};

/// A client opens no socket and reads no credential until it has to.
pub struct Client<'a> {
    fetcher: &'a Fetcher<'a>,
    pub(super) store: &'a Store,
    pub(super) progress: &'a dyn Progress,
    wire: Wire<'a>,
    /// Whether each loopback host has TLS.
    probed: Mutex<HashMap<String, bool>>,
    logins: Logins,
}

impl<'a> Client<'a> {
    pub fn new(fetcher: &'a Fetcher<'a>, store: &'a Store, progress: &'a dyn Progress) -> Self {
        Self {
            fetcher,
            store,
            progress,
            wire: Wire::new(&fetcher.settings, progress),
            probed: Mutex::default(),
            logins: Logins::default(),
        }
    }

    /// How much may be fetched.
    pub fn limits(&self) -> Limits {
        self.store.limits
    }

    /// Fetches a manifest or an index. It is kept in the store, which then serves it by digest.
    pub fn manifest(&self, reference: &Reference) -> Result<RawManifest> {
        let fetch = || {
            if let Some(digest) = reference.digest
                && let Ok(blob) = self.store.blob(digest)
            {
                let bytes = text::read_limited(disk::open(&blob.path)?, DOCUMENT_LIMIT)?;
                return RawManifest::new(bytes, None);
            }
            let found = self
                .reader(reference)?
                .manifest(&reference.manifest_name())?;
            self.store.add_local(&*found.document.bytes)?;
            Ok(found)
        };
        fetch().context(|| format!("cannot fetch {reference}"))
    }

    /// Takes a blob from the store, or else fetches, verifies and stores it.
    pub fn blob(&self, reference: &Reference, checksum: Checksum) -> Result<Blob> {
        let Checksum { sha256, size } = checksum;
        let fetch = |miss: Error| {
            if self.fetcher.settings.offline {
                return Err(wire::offline().context(miss.to_string()));
            }
            let mut file = self.store.download_file()?;
            let name = format!("{:.12} of {}", sha256.to_string(), reference.repository);
            let write_failure = |cause| self.store.write_failure(cause);
            let expected = (sha256, Some(size));
            let reader = self.reader(reference)?;
            reader.download(expected, &name, file.as_file_mut(), &write_failure)?;
            self.store.add_blob(file, checksum)
        };
        let blob = self.store.blob(sha256).or_else(fetch);
        blob.context(|| format!("cannot fetch {}", reference.at(sha256)))
    }

    /// Fetches the signatures that the repository has for a manifest, and verifies none of them.
    pub fn signatures(&self, reference: &Reference, digest: Sha256) -> Result<Vec<Attachment>> {
        let fetch = || self.reader(reference)?.signatures(digest);
        fetch().context(|| format!("cannot fetch the signatures of {}", reference.at(digest)))
    }

    /// Opens the reference's repository, or its mirror, for reading.
    pub fn reader(&self, reference: &Reference) -> Result<Repository<'_>> {
        let endpoint = match Endpoint::mirrored(self.fetcher, reference)? {
            Some(mirror) => mirror,
            None => Endpoint::direct(reference)?,
        };
        self.open(endpoint, "pull")
    }

    /// Opens the reference's own repository for writing. Mirrors do not apply.
    pub fn writer(&self, reference: &Reference) -> Result<Repository<'_>> {
        self.open(Endpoint::direct(reference)?, "pull,push")
    }

    fn open(&self, mut endpoint: Endpoint, actions: &str) -> Result<Repository<'_>> {
        if !endpoint.has_scheme && !self.has_tls(&endpoint)? {
            endpoint = endpoint.without_tls()?;
        }
        let scope = format!("repository:{}:{actions}", endpoint.repository());
        let access = self.logins.access(endpoint, vec![scope]);
        Ok(Repository::new(
            &self.wire,
            self.store,
            &self.logins,
            access,
        ))
    }

    /// As with Docker, a registry on this machine needs no flag to go without TLS.
    fn has_tls(&self, endpoint: &Endpoint) -> Result<bool> {
        if self.fetcher.settings.plain_http {
            return Ok(false);
        }
        if !net::is_loopback(&endpoint.url) {
            return Ok(true);
        }
        let mut probed = lock(&self.probed);
        if let Some(&known) = probed.get(&endpoint.host()) {
            return Ok(known);
        }
        let has_tls = self.wire.speaks_tls(endpoint.join("").join("/v2/")?)?;
        probed.insert(endpoint.host(), has_tls);
        Ok(has_tls)
    }
}
