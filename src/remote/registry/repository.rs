//! A logged-in view of one repository, and reading from it.

use std::fs::File;
use std::io::{self, Seek};
use std::sync::{Arc, Mutex, OnceLock};

use reqwest::blocking::Response;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use reqwest::{Method, StatusCode};

use super::auth::{Challenge, Login};
use super::credentials::{self, Credentials};
use super::document::{self, Found};
use super::endpoint::Endpoint;
use super::reference::Target;
use super::wire::{self, Call};
use super::{Client, crashed};
use crate::image::format::oci::DOCUMENT_LIMIT;
use crate::remote::net;
use crate::remote::net::http::{Failure, with_retries};
use crate::remote::net::transfer::{Resume, Transfer};
use crate::support::digest::{self, Checksum, Digest, Sha256};
use crate::support::error::{Context, Error, Result, error};

/// Artifactory answers 403 for what it does not have.
const ABSENT: &[StatusCode] = &[StatusCode::NOT_FOUND, StatusCode::FORBIDDEN];

/// What outlasts a request.
pub(super) struct Access {
    pub endpoint: Endpoint,
    pub scopes: Vec<String>,
    /// Shared by all that use the repository, so that a helper is asked once.
    pub credentials: Arc<OnceLock<Option<Credentials>>>,
    pub authorization: Mutex<Option<HeaderValue>>,
}

/// Something missing is a "not found" error in every method.
pub struct Repository<'a> {
    pub(super) client: &'a Client<'a>,
    pub(super) access: Arc<Access>,
}

impl Repository<'_> {
    pub(super) fn endpoint(&self) -> &Endpoint {
        &self.access.endpoint
    }

    pub(super) fn retrying<T>(&self, attempt: impl FnMut() -> Result<T, Failure>) -> Result<T> {
        with_retries(&self.endpoint().host(), self.client.progress, attempt)
    }

    /// Makes a call, and repeats it after logging in if the registry asks for that.
    pub(super) fn attempt(&self, call: &Call<'_>) -> Result<Response, Failure> {
        let (wire, home) = (&self.client.wire, net::public(&self.endpoint().url));
        let is_home = |response: &Response| response.url().origin() == home.origin();
        let challenge_of = |response: &Response| {
            Challenge::find(response.headers())
                .filter(|_| response.status() == StatusCode::UNAUTHORIZED && is_home(response))
        };
        let tried = self.access.authorization.lock().map_err(crashed)?.clone();
        let mut response = wire.send(call, &home, tried.as_ref())?;
        if let Some(challenge) = challenge_of(&response)
            && let Some(shared) = self.renew(&challenge, tried.as_ref())?
        {
            response = wire.send(call, &home, Some(&shared))?;
        }
        // A token that other threads share may have run out already, or lack this call's scope.
        if let Some(challenge @ Challenge::Bearer(_)) = challenge_of(&response) {
            response = wire.send(call, &home, self.log_in(&challenge)?.as_ref())?;
        }
        let status = response.status();
        if status.is_success() || call.expected.contains(&status) {
            return Ok(response);
        }
        let is_denied = is_home(&response) && matches!(status.as_u16(), 401 | 403);
        Err(match wire::refusal(response) {
            Failure::Final(error) if is_denied => error.replace_hint(self.login_hint()).into(),
            failure => failure,
        })
    }

    /// One thread logs in, and the others take what it got.
    fn renew(
        &self,
        challenge: &Challenge,
        tried: Option<&HeaderValue>,
    ) -> Result<Option<HeaderValue>, Failure> {
        let mut current = self.access.authorization.lock().map_err(crashed)?;
        if current.as_ref() == tried {
            *current = self.log_in(challenge)?;
        }
        Ok(current.clone())
    }

    fn log_in(&self, challenge: &Challenge) -> Result<Option<HeaderValue>, Failure> {
        let login = Login {
            wire: &self.client.wire,
            registry: &net::public(&self.endpoint().url),
            credentials: self.credentials(),
            scopes: &self.access.scopes,
        };
        login.answer(challenge).map_err(|failure| match failure {
            Failure::Final(error) => error.hint(self.login_hint()).into(),
            passing => passing,
        })
    }

    fn credentials(&self) -> Option<&Credentials> {
        let find = || credentials::find(self.endpoint(), self.client.progress);
        self.access.credentials.get_or_init(find).as_ref()
    }

    fn login_hint(&self) -> String {
        let host = self.endpoint().host();
        let check = match self.credentials() {
            None => format!("there are no credentials for {host}: check the repository's name"),
            Some(_) => format!("check that the credentials for {host} are current and allow this"),
        };
        format!("{check}, or run `docker login {host}`")
    }

    pub(super) fn manifest_call(&self, method: Method, target: &Target) -> Call<'static> {
        let mut call = Call::new(method, self.endpoint().join(&format!("manifests/{target}")));
        let accepted = HeaderValue::from_static(document::ACCEPTED);
        call.headers.insert(ACCEPT, accepted);
        call
    }

    pub(super) fn blob_call(&self, method: Method, sha256: Sha256) -> Call<'static> {
        Call::new(
            method,
            self.endpoint().join(&format!("blobs/sha256:{sha256}")),
        )
    }

    /// A manifest or an index, held to the digest that names it.
    pub fn manifest(&self, target: &Target) -> Result<Found> {
        let call = self.manifest_call(Method::GET, target);
        let (bytes, content_type) = self.retrying(|| {
            let response = self.attempt(&call)?;
            let content_type = wire::header(&response, CONTENT_TYPE.as_str()).map(str::to_owned);
            Ok((wire::read(response, DOCUMENT_LIMIT)?, content_type))
        })?;
        if let Target::Digest(expected) = target {
            hold_to(*expected, Checksum::of(&bytes))?;
        }
        Found::new(bytes, content_type.as_deref())
    }

    /// Like [`Repository::manifest`], for one that is as likely to be missing.
    pub(super) fn manifest_if_any(&self, target: &Target) -> Result<Option<Found>> {
        match self.has_manifest(target)? {
            true => self.manifest(target).map(Some),
            false => Ok(None),
        }
    }

    pub fn has_manifest(&self, target: &Target) -> Result<bool> {
        self.exists(self.manifest_call(Method::HEAD, target))
    }

    pub fn has_blob(&self, sha256: Sha256) -> Result<bool> {
        self.exists(self.blob_call(Method::HEAD, sha256))
    }

    fn exists(&self, mut call: Call<'_>) -> Result<bool> {
        call.expected = ABSENT;
        Ok(self.retrying(|| self.attempt(&call))?.status().is_success())
    }

    /// A blob of at most `limit` bytes, in memory.
    pub fn small_blob(&self, checksum: Checksum, limit: u64) -> Result<Vec<u8>> {
        let call = self.blob_call(Method::GET, checksum.sha256);
        let bytes = self.retrying(|| wire::read(self.attempt(&call)?, limit))?;
        hold_to(checksum.sha256, Checksum::of(&bytes))?;
        Ok(bytes)
    }

    /// Streams a blob into an empty file that is open for reading too, and verifies it.
    /// `size` is the blob's, where that is known.
    pub fn download(
        &self,
        (sha256, size): (Sha256, Option<u64>),
        name: &str,
        file: &mut File,
        write_failure: &dyn Fn(io::Error) -> Error,
    ) -> Result<Checksum> {
        let limits = self.client.store.limits;
        limits.admit(1, size.unwrap_or(0))?;
        let mut transfer = Transfer {
            file,
            limit: size.unwrap_or(limits.unpacked_bytes),
            resume: Resume::UnlessChanged,
            tag: None,
            label: &format!("fetching {name}"),
            write_failure,
            progress: self.client.progress,
        };
        let get = |headers| {
            self.attempt(&Call {
                headers,
                expected: &[StatusCode::RANGE_NOT_SATISFIABLE],
                ..self.blob_call(Method::GET, sha256)
            })
        };
        self.retrying(|| transfer.download(get))?;
        file.rewind()?;
        let found = Checksum::of_reader(&mut *file)?;
        if let Some(size) = size.filter(|size| *size != found.size) {
            return Err(
                error!("it does not have the {size} bytes that are stated for it").hint(DAMAGED),
            );
        }
        hold_to(sha256, found)?;
        Ok(found)
    }
}

const DAMAGED: &str = "the registry, or a mirror or proxy on the way, serves wrong bytes";

fn hold_to(expected: Sha256, found: Checksum) -> Result<()> {
    digest::check(io::empty(), found, Digest::Sha256(expected)).hint(DAMAGED)
}
