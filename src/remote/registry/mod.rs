//! A client for OCI registries. Whatever it fetches by digest, it holds to that digest.

pub mod auth;
mod cache;
mod cosign;
mod credentials;
mod document;
mod endpoint;
mod reference;
mod referrers;
mod repository;
mod upload;
mod wire;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

pub use cache::Cache;
use document::EMPTY_CONFIG;
pub use document::{Artifact, Found, annotation, titled};
use endpoint::Endpoint;
pub use reference::{Reference, Tag, Target};
pub use referrers::is_kind;
use repository::Access;
pub use repository::Repository;
use wire::{Call, Wire};

use crate::image::format::oci::DOCUMENT_LIMIT;
use crate::image::store::{Blob, Store};
use crate::remote::net::Fetcher;
use crate::remote::net::http::Failure;
use crate::remote::sign::Attachment;
use crate::support::digest::{Checksum, Sha256};
use crate::support::error::{Context, Error, Result, error};
use crate::support::progress::Progress;
use crate::support::{disk, text};

/// Opens no socket and reads no credential until it has to.
pub struct Client<'a> {
    fetcher: &'a Fetcher<'a>,
    store: &'a Store,
    progress: &'a dyn Progress,
    wire: Wire<'a>,
    /// Whether each loopback host has TLS.
    probed: Mutex<HashMap<String, bool>>,
    logins: Mutex<Vec<Arc<Access>>>,
}

impl<'a> Client<'a> {
    pub fn new(fetcher: &'a Fetcher<'a>, store: &'a Store, progress: &'a dyn Progress) -> Self {
        Self {
            fetcher,
            store,
            progress,
            wire: Wire::new(&fetcher.settings, progress),
            probed: Mutex::default(),
            logins: Mutex::default(),
        }
    }

    /// A manifest or an index. It is kept in the store, which then serves it by digest.
    pub fn manifest(&self, reference: &Reference) -> Result<Found> {
        let fetch = || {
            if let Some(blob) = reference.digest.and_then(|it| self.store.blob(it).ok()) {
                let bytes = text::read_limited(disk::open(&blob.path)?, DOCUMENT_LIMIT)?;
                return Found::new(bytes, None);
            }
            let found = self.reader(reference)?.manifest(&reference.target())?;
            self.store.add_local(&*found.document.bytes)?;
            Ok(found)
        };
        fetch().context(|| format!("cannot fetch {reference}"))
    }

    /// A blob of the reference's repository: from the store, or else fetched, verified and stored.
    pub fn blob(&self, reference: &Reference, checksum: Checksum) -> Result<Blob> {
        let Checksum { sha256, size } = checksum;
        let fetch = |miss: Error| {
            if self.fetcher.settings.offline {
                return Err(wire::offline().context(miss.to_string()));
            }
            let mut file = self.store.download_file()?;
            let name = format!("{:.12} of {}", sha256.to_string(), reference.repository);
            let write_failure = |cause| self.store.write_failure(cause);
            let reader = self.reader(reference)?;
            reader.download(
                (sha256, Some(size)),
                &name,
                file.as_file_mut(),
                &write_failure,
            )?;
            self.store.add_blob(file, checksum)
        };
        (self.store.blob(sha256).or_else(fetch))
            .context(|| format!("cannot fetch {}", reference.at(sha256)))
    }

    /// The signatures that the reference's repository has for a manifest, none of them verified.
    pub fn signatures(&self, reference: &Reference, digest: Sha256) -> Result<Vec<Attachment>> {
        (self
            .reader(reference)
            .and_then(|reader| reader.signatures(digest)))
        .context(|| format!("cannot fetch the signatures of {}", reference.at(digest)))
    }

    /// The reference's repository, or its mirror.
    pub fn reader(&self, reference: &Reference) -> Result<Repository<'_>> {
        let mirrored = Endpoint::mirrored(self.fetcher, reference)?;
        self.open(
            mirrored.map_or_else(|| Endpoint::direct(reference), Ok)?,
            "pull",
        )
    }

    /// The reference's repository itself, whatever the mirrors.
    pub fn writer(&self, reference: &Reference) -> Result<Repository<'_>> {
        self.open(Endpoint::direct(reference)?, "pull,push")
    }

    fn open(&self, endpoint: Endpoint, actions: &str) -> Result<Repository<'_>> {
        let scope = format!("repository:{}:{actions}", endpoint.repository());
        match endpoint.has_scheme || self.has_tls(&endpoint)? {
            true => self.repository(endpoint, vec![scope]),
            false => self.repository(endpoint.without_tls()?, vec![scope]),
        }
    }

    fn repository(&self, endpoint: Endpoint, scopes: Vec<String>) -> Result<Repository<'_>> {
        let mut logins = self.logins.lock().map_err(crashed)?;
        let here = || logins.iter().filter(|it| it.endpoint.url == endpoint.url);
        let known = here().find(|it| it.scopes == scopes).cloned();
        let credentials = here().next().map(|it| it.credentials.clone());
        let access = known.unwrap_or_else(|| {
            let access = Arc::new(Access {
                endpoint,
                scopes,
                credentials: credentials.unwrap_or_default(),
                authorization: Mutex::default(),
            });
            logins.push(access.clone());
            access
        });
        Ok(Repository {
            client: self,
            access,
        })
    }

    /// As with Docker, a registry on this machine may go without TLS unasked.
    /// One with a certificate that is not trusted does not.
    fn has_tls(&self, endpoint: &Endpoint) -> Result<bool> {
        let is_plain = self.fetcher.settings.plain_http;
        if is_plain || !crate::remote::net::is_loopback(&endpoint.url) {
            return Ok(!is_plain);
        }
        let root = endpoint.join("").join("/v2/")?;
        let probe =
            || match self
                .wire
                .send(&Call::new(reqwest::Method::GET, root.clone()), &root, None)
            {
                Ok(_) => true,
                Err(Failure::Final(error) | Failure::Transient(error, _)) => {
                    error.to_string().contains("certificate")
                }
            };
        let mut probed = self.probed.lock().map_err(crashed)?;
        Ok(*probed.entry(endpoint.host()).or_insert_with(probe))
    }
}

fn crashed<T>(_: PoisonError<T>) -> Error {
    error!("a transfer thread crashed")
}
