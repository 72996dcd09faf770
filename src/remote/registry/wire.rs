//! One request: its body, its redirects, and its answer.

use std::io::{self, Read};
use std::path::Path;
use std::sync::OnceLock;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use reqwest::blocking::{self, RequestBuilder, Response};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue, LOCATION};
use reqwest::{Method, StatusCode, redirect};
use url::Url;

use crate::remote::net::http::{self, Failure};
use crate::remote::net::{self, Settings};
use crate::support::error::{Context, Error, Result, error};
use crate::support::progress::Progress;
use crate::support::{disk, text};

const MOST_REDIRECTS: usize = 10;
/// The bytes that a slow registry stores in a second, once it has received them all.
const STORING_RATE: u64 = 4 << 20;
/// A stalled upload is noticed by its silence, so this limit only has to be out of reach.
const LONGEST_UPLOAD: Duration = Duration::from_secs(7 * 86_400);

#[derive(Clone, Copy)]
pub enum Body<'a> {
    None,
    Bytes(&'a [u8]),
    File {
        path: &'a Path,
        size: u64,
    },
    /// A form holds a credential, so it follows no redirect to another host.
    Form(&'a [(&'a str, &'a str)]),
}

pub struct Call<'a> {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Body<'a>,
    /// The statuses, other than success, that the caller handles itself.
    pub expected: &'a [StatusCode],
}

impl Call<'_> {
    pub fn new(method: Method, url: Url) -> Self {
        Self {
            method,
            url,
            headers: HeaderMap::new(),
            body: Body::None,
            expected: &[],
        }
    }
}

pub struct Wire<'a> {
    pub settings: &'a Settings,
    pub progress: &'a dyn Progress,
    distant: OnceLock<Result<blocking::Client>>,
    /// The client for this machine uses no proxy.
    loopback: OnceLock<Result<blocking::Client>>,
}

impl<'a> Wire<'a> {
    pub fn new(settings: &'a Settings, progress: &'a dyn Progress) -> Self {
        Self {
            settings,
            progress,
            distant: OnceLock::new(),
            loopback: OnceLock::new(),
        }
    }

    fn client(&self, url: &Url) -> Result<&blocking::Client> {
        if self.settings.offline {
            return Err(offline());
        }
        let is_loopback = net::is_loopback(url);
        let build = || {
            let builder = http::client_builder(self.settings)?.redirect(redirect::Policy::none());
            let builder = if is_loopback {
                builder.no_proxy()
            } else {
                builder
            };
            builder.build().context(|| "cannot set up HTTP")
        };
        let slot = if is_loopback {
            &self.loopback
        } else {
            &self.distant
        };
        slot.get_or_init(build).as_ref().map_err(Error::clone)
    }

    /// A server whose certificate is not trusted still speaks TLS.
    pub fn speaks_tls(&self, url: Url) -> Result<bool> {
        let Err(cause) = self.client(&url)?.get(url).send() else {
            return Ok(true);
        };
        Ok(http::tls_fault(&cause).is_some_and(|fault| !is_not_tls(fault)))
    }

    /// Only the scheme, host and port of `home` ever see `authorization`. Redirects are followed
    /// here, since reqwest sends that header again when another host redirects to itself.
    pub fn send(
        &self,
        call: &Call<'_>,
        home: &Url,
        authorization: Option<&HeaderValue>,
    ) -> Result<Response, Failure> {
        let mut url = call.url.clone();
        for _ in 0..MOST_REDIRECTS {
            let is_home = url.origin() == home.origin();
            let origin = url.origin().ascii_serialization();
            let shown = format!("{} {origin}{}", call.method, url.path());
            self.progress.detail(&shown);
            let request = self.client(&url)?.request(call.method.clone(), url);
            let mut request = request.headers(call.headers.clone());
            if is_home && let Some(value) = authorization {
                request = request.header(AUTHORIZATION, value);
            }
            let response = match call.body {
                Body::None => request.send().map_err(unanswered),
                Body::Bytes(bytes) => {
                    let request = request.header("content-length", bytes.len());
                    request.body(bytes.to_vec()).send().map_err(unanswered)
                }
                Body::File { path, size } => self.upload(request, path, size),
                Body::Form(fields) if is_home => request.form(fields).send().map_err(unanswered),
                Body::Form(_) => Err(error!("it redirects a login to {origin}").into()),
            }?;
            if !matches!(response.status().as_u16(), 301..=303 | 307 | 308) {
                return Ok(response);
            }
            url = location(&response)?;
            // A blob is verified against its digest, wherever it is stored.
            if !call.url.path().contains("/blobs/") {
                net::refuse_downgrade(&call.url, &url)?;
            }
        }
        Err(error!("the server redirects more than {MOST_REDIRECTS} times").into())
    }

    /// reqwest's timeout would bound the whole upload, so its silences are timed here.
    fn upload(&self, request: RequestBuilder, path: &Path, size: u64) -> Result<Response, Failure> {
        let (events, heard) = mpsc::channel();
        let file = ReportingReader {
            inner: disk::open(path)?.take(size),
            events: events.clone(),
        };
        let body = blocking::Body::sized(file, size);
        let request = request.body(body).timeout(LONGEST_UPLOAD);
        // Nobody listens once the upload has stalled.
        std::thread::spawn(move || drop(events.send(UploadEvent::Ended(Box::new(request.send())))));
        let name = path.file_name().unwrap_or_default().display();
        let task = self.progress.task(&format!("sending {name}"), Some(size));
        let mut sent = 0;
        loop {
            let storing = if sent < size { 0 } else { size / STORING_RATE };
            match heard.recv_timeout(self.settings.timeout + Duration::from_secs(storing)) {
                Ok(UploadEvent::Sent(count)) => {
                    sent += count;
                    task.advance(count);
                }
                Ok(UploadEvent::Ended(answer)) => return answer.map_err(unanswered),
                Err(_) => {
                    let error = error!("the server stalled, and the upload timed out");
                    return Err(Failure::Transient(
                        error.hint("try again, or raise `--timeout`"),
                        None,
                    ));
                }
            }
        }
    }
}

enum UploadEvent {
    Sent(u64),
    Ended(Box<reqwest::Result<Response>>),
}

struct ReportingReader<R> {
    inner: R,
    events: Sender<UploadEvent>,
}

impl<R: Read> Read for ReportingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        if self.events.send(UploadEvent::Sent(count as u64)).is_err() {
            return Err(io::ErrorKind::TimedOut.into());
        }
        Ok(count)
    }
}

pub fn offline() -> Error {
    error!("`--offline` forbids the network").hint("run once without `--offline`")
}

fn unanswered(cause: reqwest::Error) -> Failure {
    let is_plain_http = http::tls_fault(&cause).is_some_and(is_not_tls);
    match Failure::of_request(cause) {
        Failure::Transient(error, _) if is_plain_http => {
            Failure::Final(error.hint("if the registry has no TLS, add `--plain-http`"))
        }
        Failure::Transient(error, pause) => {
            let error = error.hint("check the registry's name and the network");
            Failure::Transient(error, pause)
        }
        failure => failure,
    }
}

/// Whether the server's answer was no TLS record, as an answer in plain HTTP is not.
fn is_not_tls(fault: &rustls::Error) -> bool {
    matches!(fault, rustls::Error::InvalidMessage(_))
}

pub fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// Reads `Location`, which may be relative or on another host, and whose query must be kept.
pub fn location(response: &Response) -> Result<Url> {
    header(response, LOCATION.as_str())
        .and_then(|location| response.url().join(location).ok())
        .ok_or_else(|| {
            let (url, status) = (net::public(response.url()), response.status());
            error!("{} answered {status} without a usable Location", url.path())
        })
}

/// Reads a body into memory. A body that breaks off is worth another try.
pub fn read(response: Response, limit: u64) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    if let Err(cause) = response.take(limit + 1).read_to_end(&mut bytes) {
        return Err(Failure::Transient(net::transfer::broken(cause), None));
    }
    if bytes.len() as u64 > limit {
        let limit = text::size(limit);
        return Err(error!("the answer is larger than the limit of {limit}").into());
    }
    Ok(bytes)
}
