//! Writing blobs and manifests. What the repository has already is not sent.

use std::path::Path;

use reqwest::blocking::Response;
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use reqwest::{Method, StatusCode};

use super::reference::{Tag, Target};
use super::repository::Repository;
use super::wire::{self, Body, Call};
use crate::image::format::oci::Document;
use crate::remote::net::http::Failure;
use crate::support::digest::{Checksum, Sha256};
use crate::support::error::{Context, Result, error, optional};

impl Repository<'_> {
    /// Whether the file had to be sent. The registry holds it to `checksum`.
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

    fn opening(&self) -> Call<'static> {
        Call {
            body: Body::Bytes(&[]),
            ..Call::new(Method::POST, self.endpoint().join("blobs/uploads/"))
        }
    }

    /// In one piece, since no size of chunk suits every registry. Each try opens an upload of its
    /// own, which also renews a token that has run out.
    fn upload(&self, sha256: Sha256, body: Body<'_>) -> Result<()> {
        self.retrying(|| {
            let mut url = wire::location(&self.attempt(&self.opening())?)?;
            url.query_pairs_mut()
                .append_pair("digest", &format!("sha256:{sha256}"));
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
        })
    }

    fn home_question(&self, sha256: Sha256) -> String {
        format!(
            "the repository on {} that has {sha256}",
            self.endpoint().host()
        )
    }

    /// Remembers that this repository has a blob, for [`Repository::mount`].
    fn note_home(&self, sha256: Sha256) -> Result<()> {
        let name = self
            .client
            .store
            .add_local(self.endpoint().repository().as_bytes())?;
        (self.client.store).remember(&self.home_question(sha256), name.checksum.sha256)
    }

    fn home(&self, sha256: Sha256) -> Option<String> {
        let store = self.client.store;
        let name = store
            .blob(store.recall(&self.home_question(sha256))?)
            .ok()?;
        std::fs::read_to_string(name.path).ok()
    }

    /// Has the registry take a blob from the repository that this machine last pushed it to.
    fn mount(&self, sha256: Sha256) -> bool {
        let Some(from) = self
            .home(sha256)
            .filter(|from| from != self.endpoint().repository())
        else {
            return false;
        };
        let mut call = self.opening();
        let digest = format!("sha256:{sha256}");
        call.url
            .query_pairs_mut()
            .extend_pairs([("mount", &digest), ("from", &from)]);
        let mut scopes = self.access.scopes.clone();
        scopes.push(format!("repository:{from}:pull"));
        let both = self.client.repository(self.endpoint().clone(), scopes);
        both.is_ok_and(|both| {
            (both.attempt(&call)).is_ok_and(|answer| answer.status() == StatusCode::CREATED)
        })
    }

    /// Stores a manifest under its digest.
    pub fn put_manifest(&self, document: &Document) -> Result<()> {
        let target = Target::Digest(Sha256::of(&document.bytes));
        if !self.has_manifest(&target)? {
            self.send_manifest(&target, document)?;
        }
        Ok(())
    }

    /// A tag that is right already is left alone, since it may be immutable.
    pub fn put_tag(&self, tag: &Tag, document: &Document) -> Result<()> {
        let target = Target::Tag(tag.clone());
        let current = optional(self.manifest(&target)).ok().flatten();
        if current.is_none_or(|current| current.document.bytes != document.bytes) {
            self.send_manifest(&target, document)?;
        }
        Ok(())
    }

    pub(super) fn send_manifest(&self, target: &Target, document: &Document) -> Result<Response> {
        let mut call = self.manifest_call(Method::PUT, target);
        call.body = Body::Bytes(&document.bytes);
        call.headers
            .insert(CONTENT_TYPE, document.media_type.as_ref().parse()?);
        let cannot_store = || format!("cannot store the manifest {target}");
        let answer = self
            .retrying(|| self.attempt(&call))
            .context(cannot_store)?;
        let sent = Sha256::of(&document.bytes);
        match wire::header(&answer, "docker-content-digest").map(str::parse::<Sha256>) {
            Some(Ok(stored)) if stored != sent => Err(error!(
                "the registry changed it from {sent:?} to {stored:?}"
            )
            .context(cannot_store())),
            _ => Ok(answer),
        }
    }
}
