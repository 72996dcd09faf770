//! Writing blobs and manifests. What the repository has already is not sent.

use std::path::Path;

use reqwest::blocking::Response;
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use reqwest::{Method, StatusCode};

use super::document::Outline;
use super::reference::{ManifestName, Tag};
use super::refusal::{ErrorCode, Refusal};
use super::repository::Repository;
use super::wire::{self, Body, Call};
use crate::image::format::oci::Document;
use crate::remote::net::http::Failure;
use crate::support::digest::{Checksum, Sha256};
use crate::support::error::{Context, Error, Result, error};

/// The statuses with which registries refuse a manifest for what it holds.
const MANIFEST_REFUSALS: &[StatusCode] = &[
    StatusCode::BAD_REQUEST,
    StatusCode::NOT_FOUND,
    StatusCode::METHOD_NOT_ALLOWED,
];

impl Repository<'_> {
    /// Runs `push`, and repeats it if the registry has lost some of its content on the way.
    /// A repeat sends only what was lost, since the methods here skip the rest.
    pub fn resending_lost<T>(&self, mut push: impl FnMut() -> Result<T>) -> Result<T> {
        self.retrying(|| match push() {
            Err(error) if self.losses.take_news() => Err(Failure::Transient(error, None)),
            outcome => Ok(outcome?),
        })
    }

    /// Says whether the file had to be sent. The registry verifies it against `checksum`.
    pub fn put_file(&self, path: &Path, checksum: Checksum) -> Result<bool> {
        let Checksum { size, sha256 } = checksum;
        let is_missing = !self.has_blob(sha256)? && !self.mount(sha256);
        if is_missing {
            self.upload(sha256, Body::File { path, size })?;
        }
        // Without the note, a later push to another repository only takes longer.
        let _ = self.note_home(sha256);
        Ok(is_missing)
    }

    pub fn put_bytes(&self, bytes: &[u8]) -> Result<Checksum> {
        let checksum = Checksum::of(bytes);
        if !self.has_blob(checksum.sha256)? {
            self.upload(checksum.sha256, Body::Bytes(bytes))?;
        }
        Ok(checksum)
    }

    fn open_upload_call(&self) -> Call<'static> {
        Call {
            body: Body::Bytes(&[]),
            ..Call::new(Method::POST, self.endpoint().join("blobs/uploads/"))
        }
    }

    /// A blob goes in one piece, since no chunk size suits every registry. Each try opens an upload
    /// of its own, which also renews a token that has run out.
    fn upload(&self, sha256: Sha256, body: Body<'_>) -> Result<()> {
        self.retrying(|| {
            let opened = self.attempt(&self.open_upload_call())?;
            let mut url = wire::location(&opened)?;
            let digest = format!("sha256:{sha256}");
            url.query_pairs_mut().append_pair("digest", &digest);
            let mut call = Call::new(Method::PUT, url);
            call.body = body;
            let octets = HeaderValue::from_static("application/octet-stream");
            call.headers.insert(CONTENT_TYPE, octets);
            match self.attempt(&call) {
                // The registry has forgotten the upload.
                Err(Failure::Final(error)) if error.is_not_found() => {
                    Err(Failure::Transient(error, None))
                }
                answer => answer.map(drop),
            }
        })?;
        self.losses.remove(sha256);
        Ok(())
    }

    /// The key under which the store remembers a blob's home.
    fn home_key(&self, sha256: Sha256) -> String {
        let host = self.endpoint().host();
        format!("the repository on {host} that has {sha256}")
    }

    /// Remembers that this repository has a blob, for [`Repository::mount`].
    fn note_home(&self, sha256: Sha256) -> Result<()> {
        let name = self
            .store
            .add_local(self.endpoint().repository().as_bytes())?;
        self.store
            .remember(&self.home_key(sha256), name.checksum.sha256)
    }

    /// The repository of this registry that this machine last pushed the blob to.
    fn home(&self, sha256: Sha256) -> Option<String> {
        let digest_of_name = self.store.recall(&self.home_key(sha256))?;
        let name = self.store.blob(digest_of_name).ok()?;
        std::fs::read_to_string(name.path).ok()
    }

    /// Asks the registry to take a blob from its home, and says whether it did.
    fn mount(&self, sha256: Sha256) -> bool {
        let Some(home) = self.home(sha256) else {
            return false;
        };
        if home == self.endpoint().repository() {
            return false;
        }
        let mut call = self.open_upload_call();
        let digest = format!("sha256:{sha256}");
        let query = [("mount", &digest), ("from", &home)];
        call.url.query_pairs_mut().extend_pairs(query);
        let mut scopes = self.access.scopes.clone();
        scopes.push(format!("repository:{home}:pull"));
        let with_both_scopes = self.logins.access(self.endpoint().clone(), scopes);
        let answer = with_both_scopes.send(self.wire, &call);
        answer.is_ok_and(|answer| answer.status() == StatusCode::CREATED)
    }

    /// Stores a manifest under its digest.
    pub fn put_manifest(&self, document: &Document) -> Result<()> {
        let digest = Sha256::of(&document.bytes);
        let name = ManifestName::Digest(digest);
        if self.losses.remove(digest) || !self.has_manifest(&name)? {
            self.send_manifest(&name, document)?;
        }
        Ok(())
    }

    /// A tag that is right already is left alone, since it may be immutable.
    pub fn put_tag(&self, tag: &Tag, document: &Document) -> Result<()> {
        let name = ManifestName::Tag(tag.clone());
        let current = self.manifest(&name);
        if !current.is_ok_and(|current| current.document.bytes == document.bytes) {
            self.send_manifest(&name, document)?;
        }
        Ok(())
    }

    pub(super) fn send_manifest(&self, name: &ManifestName, document: &Document) -> Result<()> {
        let answer = self.offer_manifest(name, document)?;
        self.confirm_stored(name, document, answer)
    }

    /// The answer may be a refusal, which [`Repository::confirm_stored`] explains.
    pub(super) fn offer_manifest(
        &self,
        name: &ManifestName,
        document: &Document,
    ) -> Result<Response> {
        let mut call = self.manifest_call(Method::PUT, name);
        call.body = Body::Bytes(&document.bytes);
        call.expected = MANIFEST_REFUSALS;
        let media_type = document.media_type.as_ref().parse()?;
        call.headers.insert(CONTENT_TYPE, media_type);
        let answer = self.retrying(|| self.attempt(&call));
        answer.context(|| cannot_store(name))
    }

    pub(super) fn confirm_stored(
        &self,
        name: &ManifestName,
        document: &Document,
        answer: Response,
    ) -> Result<()> {
        if !answer.status().is_success() {
            let error = self.explain_refusal(name, document, answer);
            return Err(error.context(cannot_store(name)));
        }
        let sent = Sha256::of(&document.bytes);
        if let Some(stored) = wire::header(&answer, "docker-content-digest")
            && let Ok(stored) = stored.parse::<Sha256>()
            && stored != sent
        {
            let error = error!("the registry changed it from {sent:?} to {stored:?}");
            return Err(error.context(cannot_store(name)));
        }
        Ok(())
    }

    /// Also records the content that the registry misses, for [`Repository::resending_lost`].
    fn explain_refusal(&self, name: &ManifestName, document: &Document, answer: Response) -> Error {
        let status = answer.status();
        let refusal = Refusal::read(answer);
        let outline = Outline::of(&document.bytes);
        if refusal.misses_content() {
            let mut lost = refusal.digests();
            if lost.is_empty() {
                lost = outline.referenced_digests();
            }
            self.losses.record(lost);
            return refusal.into_error().hint(
                "the registry loses what it was sent: push again once its clean-up and other pushes to the repository have ended",
            );
        }
        // A tag can be refused for being immutable, which says nothing of the manifest.
        let is_about_content =
            matches!(name, ManifestName::Digest(_)) || refusal.has_code(ErrorCode::ManifestInvalid);
        let error = refusal.into_error();
        match (status, outline.artifact_type) {
            (StatusCode::BAD_REQUEST, Some(kind)) if is_about_content => error.hint(format!(
                "the registry has to accept the artifact type {kind}; GitLab's does once its administrator sets `REGISTRY_FF_DYNAMIC_MEDIA_TYPES=true`"
            )),
            (StatusCode::METHOD_NOT_ALLOWED, Some(_)) => error.hint(
                "the registry is read-only, or takes no OCI 1.1 artifacts: upgrade it, or use another",
            ),
            _ => error,
        }
    }
}

fn cannot_store(name: &ManifestName) -> String {
    format!("cannot store the manifest {name}")
}
