//! One request: its body, its redirects, and the words of a refusal.

use std::io::{self, Read};
use std::path::Path;
use std::sync::OnceLock;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use reqwest::blocking::{self, RequestBuilder, Response};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue, LOCATION};
use reqwest::{Method, StatusCode, redirect};
use serde::Deserialize;
use url::Url;

use crate::remote::net::http::{self, Failure};
use crate::remote::net::{self, Settings};
use crate::support::error::{Context, Error, Result, error};
use crate::support::progress::Progress;
use crate::support::{disk, text};

const REDIRECTS: usize = 10;
const REFUSAL_LIMIT: u64 = 64 << 10;
/// The bytes that a slow registry stores in a second, once it has received them all.
const STORING_RATE: u64 = 4 << 20;
/// An upload is ended by its silences, so this only has to be out of reach.
const LONGEST_UPLOAD: Duration = Duration::from_secs(7 * 86_400);

#[derive(Clone, Copy)]
pub enum Body<'a> {
    None,
    Bytes(&'a [u8]),
    File {
        path: &'a Path,
        size: u64,
    },
    /// Holds a credential.
    Form(&'a [(&'a str, &'a str)]),
}

pub struct Call<'a> {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Body<'a>,
    /// Statuses beside those of success that the caller deals with.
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
    far: OnceLock<Result<blocking::Client>>,
    /// Uses no proxy.
    loopback: OnceLock<Result<blocking::Client>>,
}

impl<'a> Wire<'a> {
    pub fn new(settings: &'a Settings, progress: &'a dyn Progress) -> Self {
        Self {
            settings,
            progress,
            far: OnceLock::new(),
            loopback: OnceLock::new(),
        }
    }

    fn client(&self, url: &Url) -> Result<&blocking::Client> {
        if self.settings.offline {
            return Err(offline());
        }
        let is_near = net::is_loopback(url);
        let build = || {
            let builder = http::client_builder(self.settings)?.redirect(redirect::Policy::none());
            let builder = if is_near { builder.no_proxy() } else { builder };
            builder.build().context(|| "cannot set up HTTP")
        };
        let slot = if is_near { &self.loopback } else { &self.far };
        slot.get_or_init(build).as_ref().map_err(Error::clone)
    }

    /// Follows redirects. Only the scheme, host and port of `home` ever see `authorization`.
    pub fn send(
        &self,
        call: &Call<'_>,
        home: &Url,
        authorization: Option<&HeaderValue>,
    ) -> Result<Response, Failure> {
        let mut url = call.url.clone();
        for _ in 0..REDIRECTS {
            let is_home = url.origin() == home.origin();
            let origin = url.origin().ascii_serialization();
            let shown = format!("{} {origin}{}", call.method, url.path());
            self.progress.detail(&shown);
            let mut request = (self.client(&url)?.request(call.method.clone(), url))
                .headers(call.headers.clone());
            if let Some(value) = authorization.filter(|_| is_home) {
                request = request.header(AUTHORIZATION, value);
            }
            let response = match call.body {
                Body::None => request.send().map_err(unanswered),
                Body::Bytes(bytes) => (request.header("content-length", bytes.len()))
                    .body(bytes.to_vec())
                    .send()
                    .map_err(unanswered),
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
        Err(error!("the server redirects more than {REDIRECTS} times").into())
    }

    /// reqwest's timeout would bound the whole upload, so its silences are timed here.
    fn upload(&self, request: RequestBuilder, path: &Path, size: u64) -> Result<Response, Failure> {
        let (events, heard) = mpsc::channel();
        let file = Reporting(disk::open(path)?.take(size), events.clone());
        let request = (request.body(blocking::Body::sized(file, size))).timeout(LONGEST_UPLOAD);
        // Nobody listens once the upload has stalled.
        std::thread::spawn(move || drop(events.send(Event::Ended(Box::new(request.send())))));
        let name = path.file_name().unwrap_or_default().display();
        let task = self.progress.task(&format!("sending {name}"), Some(size));
        let mut sent = 0;
        loop {
            let storing = if sent < size { 0 } else { size / STORING_RATE };
            match heard.recv_timeout(self.settings.timeout + Duration::from_secs(storing)) {
                Ok(Event::Sent(count)) => {
                    sent += count;
                    task.advance(count);
                }
                Ok(Event::Ended(answer)) => return answer.map_err(unanswered),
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

enum Event {
    Sent(u64),
    Ended(Box<reqwest::Result<Response>>),
}

struct Reporting<R>(R, Sender<Event>);

impl<R: Read> Read for Reporting<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        let told = self.1.send(Event::Sent(count as u64));
        told.map(|()| count)
            .map_err(|_| io::ErrorKind::TimedOut.into())
    }
}

pub fn offline() -> Error {
    error!("`--offline` forbids the network").hint("run once without `--offline`")
}

fn unanswered(cause: reqwest::Error) -> Failure {
    match Failure::of_request(cause) {
        // This is how rustls words an answer in plain HTTP.
        Failure::Transient(error, _) if error.to_string().contains("corrupt message") => {
            Failure::Final(error.hint("if the registry has no TLS, add `--plain-http`"))
        }
        Failure::Transient(error, pause) => Failure::Transient(
            error.hint("check the registry's name and the network"),
            pause,
        ),
        failure => failure,
    }
}

pub fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// Where an answer points. It may be relative or on another host, and its query matters.
pub fn location(response: &Response) -> Result<Url> {
    header(response, LOCATION.as_str())
        .and_then(|location| response.url().join(location).ok())
        .ok_or_else(|| {
            let (url, status) = (net::public(response.url()), response.status());
            error!("{} answered {status} without a usable Location", url.path())
        })
}

/// A body that is held in memory. One that breaks off is worth another try.
pub fn read(response: Response, limit: u64) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    if let Err(cause) = response.take(limit + 1).read_to_end(&mut bytes) {
        return Err(Failure::Transient(net::transfer::broken(cause), None));
    }
    match bytes.len() as u64 > limit {
        true => Err(error!(
            "the answer is larger than the limit of {}",
            text::size(limit)
        )
        .into()),
        false => Ok(bytes),
    }
}

/// An unwanted status, with the reason that the registry gives for it.
pub fn refusal(response: Response) -> Failure {
    #[derive(Deserialize)]
    struct Reasons {
        errors: Vec<Reason>,
    }
    #[derive(Deserialize)]
    struct Reason {
        message: String,
    }
    let failure = Failure::of_status(&response);
    let body = read(response, REFUSAL_LIMIT).unwrap_or_default();
    let reasons = serde_json::from_slice(&body).map_or(Vec::new(), |all: Reasons| all.errors);
    let reason = text::list(reasons.iter().map(|reason| &reason.message));
    let reason: String = reason
        .chars()
        .filter(|c| !c.is_control())
        .take(400)
        .collect();
    let explain = |error: Error| match reason.is_empty() {
        true => error,
        false if error.is_not_found() => Error::new(&reason).context(error.to_string()).not_found(),
        false => Error::new(&reason).context(error.to_string()),
    };
    match failure {
        Failure::Final(error) => Failure::Final(explain(error)),
        Failure::Transient(error, pause) => Failure::Transient(explain(error), pause),
    }
}
