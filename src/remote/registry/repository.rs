//! One repository of a registry, and reading from it.

use std::fs::File;
use std::io::{self, Seek};
use std::sync::{Arc, Once};

use reqwest::blocking::Response;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use reqwest::{Method, StatusCode};

use super::access::{Access, Logins};
use super::document::{self, RawManifest};
use super::endpoint::Endpoint;
use super::losses::Losses;
use super::reference::ManifestName;
use super::wire::{self, Call, Wire};
use crate::image::format::oci::DOCUMENT_LIMIT;
use crate::image::store::Store;
use crate::remote::net::http::{Failure, with_retries};
use crate::remote::net::transfer::{Resume, Transfer};
use crate::support::digest::{self, Checksum, Digest, Sha256};
use crate::support::error::{Context, Error, Result, error};

/// Artifactory answers 403 for what it does not have.
const ABSENT: &[StatusCode] = &[StatusCode::NOT_FOUND, StatusCode::FORBIDDEN];
const WRONG_BYTES_HINT: &str = "the registry, or a mirror or proxy on the way, serves wrong bytes";

/// Every method reports something that is missing as a "not found" error.
pub struct Repository<'a> {
    pub(super) wire: &'a Wire<'a>,
    pub(super) store: &'a Store,
    pub(super) logins: &'a Logins,
    pub(super) access: Arc<Access>,
    pub(super) losses: Losses,
    /// A push warns only once that the registry refuses manifests with a subject.
    pub(super) subject_warning: Once,
}

impl<'a> Repository<'a> {
    pub(super) fn new(
        wire: &'a Wire<'a>,
        store: &'a Store,
        logins: &'a Logins,
        access: Arc<Access>,
    ) -> Self {
        Self {
            wire,
            store,
            logins,
            access,
            losses: Losses::default(),
            subject_warning: Once::new(),
        }
    }

    pub(super) fn endpoint(&self) -> &Endpoint {
        &self.access.endpoint
    }

    pub(super) fn retrying<T>(&self, attempt: impl FnMut() -> Result<T, Failure>) -> Result<T> {
        with_retries(&self.endpoint().host(), self.wire.progress, attempt)
    }

    pub(super) fn attempt(&self, call: &Call<'_>) -> Result<Response, Failure> {
        self.access.send(self.wire, call)
    }

    pub(super) fn manifest_call(&self, method: Method, name: &ManifestName) -> Call<'static> {
        let mut call = Call::new(method, self.endpoint().join(&format!("manifests/{name}")));
        let accepted = HeaderValue::from_static(document::ACCEPTED);
        call.headers.insert(ACCEPT, accepted);
        call
    }

    fn blob_call(&self, method: Method, sha256: Sha256) -> Call<'static> {
        let url = self.endpoint().join(&format!("blobs/sha256:{sha256}"));
        Call::new(method, url)
    }

    /// Fetches a manifest or an index, and verifies it if a digest names it.
    pub fn manifest(&self, name: &ManifestName) -> Result<RawManifest> {
        let call = self.manifest_call(Method::GET, name);
        let (bytes, content_type) = self.retrying(|| {
            let response = self.attempt(&call)?;
            let content_type = wire::header(&response, CONTENT_TYPE.as_str()).map(str::to_owned);
            Ok((wire::read(response, DOCUMENT_LIMIT)?, content_type))
        })?;
        if let ManifestName::Digest(expected) = name {
            verify_digest(*expected, Checksum::of(&bytes))?;
        }
        RawManifest::new(bytes, content_type.as_deref())
    }

    /// Fetches a manifest that may well be missing.
    pub fn manifest_if_any(&self, name: &ManifestName) -> Result<Option<RawManifest>> {
        if !self.has_manifest(name)? {
            return Ok(None);
        }
        self.manifest(name).map(Some)
    }

    pub fn has_manifest(&self, name: &ManifestName) -> Result<bool> {
        self.exists(self.manifest_call(Method::HEAD, name))
    }

    /// The empty blob counts as present, so it is never sent: ECR and GAR have refused it.
    pub fn has_blob(&self, sha256: Sha256) -> Result<bool> {
        if is_empty_blob(sha256) {
            return Ok(true);
        }
        if self.losses.contains(sha256) {
            return Ok(false);
        }
        self.exists(self.blob_call(Method::HEAD, sha256))
    }

    fn exists(&self, mut call: Call<'_>) -> Result<bool> {
        call.expected = ABSENT;
        Ok(self.retrying(|| self.attempt(&call))?.status().is_success())
    }

    /// Fetches a blob of at most `limit` bytes into memory, and verifies it.
    pub fn small_blob(&self, checksum: Checksum, limit: u64) -> Result<Vec<u8>> {
        let call = self.blob_call(Method::GET, checksum.sha256);
        let bytes = self.retrying(|| wire::read(self.attempt(&call)?, limit))?;
        verify_digest(checksum.sha256, Checksum::of(&bytes))?;
        Ok(bytes)
    }

    /// Streams a blob into an empty file that is open for reading too, and verifies it.
    /// `size` is the blob's size, where that is known.
    pub fn download(
        &self,
        (sha256, size): (Sha256, Option<u64>),
        name: &str,
        file: &mut File,
        write_failure: &dyn Fn(io::Error) -> Error,
    ) -> Result<Checksum> {
        let limits = self.store.limits;
        limits.admit(1, size.unwrap_or(0))?;
        let mut transfer = Transfer {
            file,
            limit: size.unwrap_or(limits.unpacked_bytes),
            resume: Resume::UnlessChanged,
            tag: None,
            label: &format!("fetching {name}"),
            write_failure,
            progress: self.wire.progress,
        };
        let get = |headers| {
            self.attempt(&Call {
                headers,
                expected: &[StatusCode::RANGE_NOT_SATISFIABLE],
                ..self.blob_call(Method::GET, sha256)
            })
        };
        if !is_empty_blob(sha256) {
            self.retrying(|| transfer.download(get))?;
        }
        file.rewind()?;
        let found = Checksum::of_reader(&mut *file)?;
        if let Some(size) = size
            && size != found.size
        {
            return Err(
                error!("it does not have the {size} bytes that are stated for it")
                    .hint(WRONG_BYTES_HINT),
            );
        }
        verify_digest(sha256, found)?;
        Ok(found)
    }
}

fn is_empty_blob(sha256: Sha256) -> bool {
    sha256 == Sha256::of([])
}

fn verify_digest(expected: Sha256, found: Checksum) -> Result<()> {
    digest::check(io::empty(), found, Digest::Sha256(expected)).hint(WRONG_BYTES_HINT)
}
