//! Fetches a file through mirrors and proxies, verifies it, and stores it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io::{Read, Seek};
use std::sync::{Arc, Mutex};

use reqwest::blocking::Client;
use reqwest::header::HeaderMap;
use reqwest::redirect::Policy;
use tempfile::NamedTempFile;
use url::Url;

use super::address::{self, public};
use super::github::{self, ApiForm};
use super::transfer::{self, Resume};
use super::{Settings, http};
use crate::image::store::{Blob, Store};
use crate::support::digest::{self, Checksum, Digest};
use crate::support::error::{Context, Error, Result, error, optional};
use crate::support::progress::Progress;
use crate::support::{secrets, text};

/// How many downloads run side by side.
pub const CONNECTIONS: usize = 8;
const PAGE_LIMIT: u64 = 64 << 20;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Proxy {
    /// What `https_proxy`, `no_proxy` and their kin say.
    #[default]
    Environment,
    Direct,
    Through(Url),
}

/// An address before mirrors apply.
#[derive(Clone, Debug)]
pub struct Request {
    pub url: Url,
    pub proxy: Proxy,
    /// This is set for a request to GitHub's API, which is the only kind that carries the token.
    pub github: Option<ApiForm>,
}

impl From<Url> for Request {
    fn from(url: Url) -> Self {
        Self {
            url,
            proxy: Proxy::default(),
            github: None,
        }
    }
}

/// One answer of GitHub's API.
#[derive(Clone)]
pub struct Page {
    pub bytes: Arc<[u8]>,
    pub next: Option<Url>,
}

/// What a download must turn out to be.
#[derive(Clone, Copy, Debug)]
pub struct Expected {
    /// `None` takes what comes, which the caller must have been allowed.
    pub digest: Option<Digest>,
    pub size: Option<u64>,
}

impl From<Checksum> for Expected {
    fn from(checksum: Checksum) -> Self {
        Self {
            digest: Some(Digest::Sha256(checksum.sha256)),
            size: Some(checksum.size),
        }
    }
}

/// A missing file is a "not found" error in every method.
pub struct Fetcher<'a> {
    pub settings: Settings,
    store: &'a Store,
    progress: &'a dyn Progress,
    clients: Mutex<HashMap<Proxy, Client>>,
    pages: Mutex<HashMap<Url, Result<Page>>>,
}

impl<'a> Fetcher<'a> {
    pub fn new(settings: Settings, store: &'a Store, progress: &'a dyn Progress) -> Self {
        Self {
            settings,
            store,
            progress,
            clients: Mutex::default(),
            pages: Mutex::default(),
        }
    }

    /// A small file that the caller verifies, such as a signature or a sums file. It is not cached.
    pub fn get(&self, request: &Request, limit: u64) -> Result<Vec<u8>> {
        self.fetch(request, limit, Resume::IfSameTag)
            .and_then(|(file, _)| text::read_limited(file, limit))
            .context(|| format!("cannot fetch {}", self.describe(&request.url)))
    }

    /// GitHub counts requests and wants them one at a time, so each address is asked once, under a lock.
    pub fn github_page(&self, url: &Url) -> Result<Page> {
        let request = Request {
            github: Some(ApiForm::Json),
            ..url.clone().into()
        };
        let ask = || -> Result<Page> {
            let (file, next) = self.fetch(&request, PAGE_LIMIT, Resume::IfSameTag)?;
            if let Some(next) = &next {
                if !matches!(next.scheme(), "http" | "https") {
                    return Err(error!("its next page has no web address"));
                }
                address::refuse_downgrade(self.mirrored(url).as_ref().unwrap_or(url), next)?;
            }
            let bytes = text::read_limited(file, PAGE_LIMIT)?.into();
            Ok(Page { bytes, next })
        };
        let mut pages = self.pages.lock().map_err(|_| crashed())?;
        let page = pages.entry(url.clone()).or_insert_with(ask).clone();
        page.context(|| format!("cannot fetch {}", self.describe(url)))
    }

    /// Whether there is a file at the address.
    pub fn exists(&self, request: &Request) -> Result<bool> {
        let found = optional(self.fetch(request, 0, Resume::IfSameTag));
        Ok(found
            .context(|| format!("cannot fetch {}", self.describe(&request.url)))?
            .is_some())
    }

    /// A file from the store, or else fetched, verified and stored.
    pub fn blob(&self, request: &Request, expected: Expected) -> Result<Blob> {
        let shown = self.describe(&request.url);
        let cannot_fetch = || format!("cannot fetch {shown}");
        match self.cached(expected.digest) {
            Ok(blob) => return Ok(blob),
            Err(miss) if self.is_barred(&request.url) => {
                return Err(offline().context(miss.to_string()).context(cannot_fetch()));
            }
            Err(miss) => self.progress.detail(&format!("{shown}: {miss}")),
        }
        self.download(request, expected)
    }

    /// Fetches, verifies and stores a file, whatever the store has.
    pub fn download(&self, request: &Request, expected: Expected) -> Result<Blob> {
        let shown = self.describe(&request.url);
        let cannot_fetch = || format!("cannot fetch {shown}");
        let limit = expected.size.unwrap_or(self.store.limits.unpacked_bytes);
        let resume = match expected.digest {
            Some(_) => Resume::UnlessChanged,
            None => Resume::IfSameTag,
        };
        let (mut file, _) = self.fetch(request, limit, resume).context(cannot_fetch)?;
        let checksum =
            verify(&mut file, expected, limit).context(|| format!("cannot use {shown}"))?;
        if let Some(digest @ Digest::Sha512(_)) = expected.digest {
            self.store.remember(&digest.to_string(), checksum.sha256)?;
        }
        self.store.add_blob(file, checksum)
    }

    /// Like [`Fetcher::blob`], from the first of several places that has the file.
    pub fn blob_from_any(&self, requests: &[Request], expected: Expected) -> Result<Blob> {
        let mut failures = Vec::new();
        for request in requests {
            match self.blob(request, expected) {
                Ok(blob) => return Ok(blob),
                Err(error) => failures.push(error),
            }
        }
        let most_telling = failures.into_iter().min_by_key(Error::is_not_found);
        most_telling.map_or_else(|| self.cached(expected.digest), Err)
    }

    fn cached(&self, digest: Option<Digest>) -> Result<Blob> {
        let sha256 = digest.and_then(|digest| match digest {
            Digest::Sha256(sha256) => Some(sha256),
            Digest::Sha512(_) => self.store.recall(&digest.to_string()),
        });
        self.store
            .blob(sha256.ok_or_else(|| error!("it is not in the cache").not_found())?)
    }

    /// The address as a mirror serves it, if one does.
    pub fn mirrored(&self, url: &Url) -> Option<Url> {
        address::mirrored(&self.settings.mirrors, url)
    }

    fn is_barred(&self, url: &Url) -> bool {
        self.settings.offline && self.mirrored(url).as_ref().unwrap_or(url).scheme() != "file"
    }

    /// The address for a message, with the mirror that serves it.
    pub fn describe(&self, url: &Url) -> String {
        match self.mirrored(url) {
            Some(mirrored) => format!("{} (through {})", public(url), public(&mirrored)),
            None => public(url).to_string(),
        }
    }

    /// Returns the file, and the address of its next page if the server names one.
    fn fetch(
        &self,
        request: &Request,
        limit: u64,
        resume: Resume,
    ) -> Result<(NamedTempFile, Option<Url>)> {
        if self.is_barred(&request.url) {
            return Err(offline());
        }
        let (url, proxy) = match self.mirrored(&request.url) {
            Some(url) => (url, &Proxy::Environment),
            None => (request.url.clone(), &request.proxy),
        };
        self.progress.detail(&format!("fetching {}", public(&url)));
        // apt names an index by its digest, which tells a user nothing.
        let name = match url.path().split_once("/by-hash/") {
            Some((directory, _)) => directory.rsplit("/dists/").next(),
            None => url.path().rsplit('/').next(),
        };
        let name = name.unwrap_or_default();
        // What a server gives only for a credential is not for the cache's other users.
        let mut file = if secrets::has_credential(url.as_str()) || request.github.is_some() {
            self.store.scratch_file()?
        } else {
            self.store.download_file()?
        };
        let mut transfer = transfer::Transfer {
            file: file.as_file_mut(),
            limit,
            resume,
            tag: None,
            label: &format!("fetching {name}"),
            write_failure: &|cause| self.store.write_failure(cause),
            progress: self.progress,
        };
        let mut next_page = None;
        match url.scheme() {
            "file" => transfer.copy_from(&url),
            "http" | "https" => {
                let client = self.client(proxy)?;
                let token = self.settings.github_token.as_ref();
                let mut get = |headers: HeaderMap| {
                    let response = match request.github {
                        Some(form) => github::get(&client, &url, form, headers, token),
                        None => http::follow(&url, |next| {
                            client.get(next.clone()).headers(headers.clone())
                        }),
                    };
                    response.inspect(|response| next_page = http::next_page(response))
                };
                http::with_retries(name, self.progress, || transfer.download(&mut get))
            }
            scheme => Err(error!("nodegraft does not speak `{scheme}`")),
        }
        .hint("check the address and the network, or name another place with `--mirror FROM=TO`")?;
        file.rewind()?;
        Ok((file, next_page))
    }

    fn client(&self, proxy: &Proxy) -> Result<Client> {
        let mut clients = self.clients.lock().map_err(|_| crashed())?;
        let slot = match clients.entry(proxy.clone()) {
            Entry::Occupied(known) => return Ok(known.get().clone()),
            Entry::Vacant(slot) => slot,
        };
        let builder = http::client_builder(&self.settings)?.redirect(Policy::none());
        let builder = match proxy {
            Proxy::Environment => builder,
            Proxy::Direct => builder.no_proxy(),
            Proxy::Through(url) => {
                let proxy =
                    reqwest::Proxy::all(url.clone()).map_err(reqwest::Error::without_url)?;
                builder.proxy(proxy.no_proxy(reqwest::NoProxy::from_env()))
            }
        };
        Ok(slot
            .insert(builder.build().context(|| "cannot set up HTTP")?)
            .clone())
    }
}

fn crashed() -> Error {
    error!("a download thread crashed")
}

fn offline() -> Error {
    error!("`--offline` forbids the network")
        .hint("run once without `--offline`, or name a directory that has the file with `--mirror`")
}

fn verify(file: &mut NamedTempFile, expected: Expected, limit: u64) -> Result<Checksum> {
    let mut start = Vec::new();
    file.by_ref().take(256).read_to_end(&mut start)?;
    let start = String::from_utf8_lossy(&start)
        .trim_start()
        .to_ascii_lowercase();
    let is_page = start.starts_with("<!doctype html") || start.starts_with("<html");
    let page_hint = "the server sent a web page in place of the file: check the address, and any proxy or login on the way";
    file.rewind()?;
    let checksum = Checksum::of_reader(&mut *file)?;
    let verified = match expected.digest {
        _ if checksum.size > limit && expected.size.is_some() => Err(error!(
            "it is longer than the {limit} bytes that are pinned for it"
        )
        .hint(MISMATCH_HINT)),
        _ if checksum.size > limit => Err(error!(
            "it is larger than the limit of {}",
            text::size(limit)
        )
        .hint("if that is intended, raise the limit with `--max-unpacked`")),
        None if is_page => Err(error!("it is a web page")),
        None => Ok(()),
        Some(digest) => file
            .rewind()
            .map_err(Error::from)
            .and_then(|()| digest::check(file, checksum, digest).hint(MISMATCH_HINT)),
    };
    match verified {
        Err(error) if is_page => Err(error.replace_hint(page_hint)),
        verified => verified.map(|()| checksum),
    }
}

const MISMATCH_HINT: &str = "the file has changed or the mirror is wrong; if the change is intended, correct the recipe's digest, or run `nodegraft lock --update`";
