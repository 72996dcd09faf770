//! Moving the bytes at one address into a file, and resuming after a break.

use std::fs::File;
use std::io::{self, Read, Seek, Write};

use reqwest::StatusCode;
use reqwest::blocking::Response;
use reqwest::header::{CONTENT_RANGE, ETAG, HeaderMap, HeaderValue, IF_RANGE, RANGE};
use url::Url;

use super::http::Failure;
use crate::support::error::{Error, Result, error};
use crate::support::progress::Progress;

/// When a broken transfer goes on where it stopped. Otherwise it starts again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Resume {
    /// A digest follows, which would show two files that were joined.
    UnlessChanged,
    /// Only a strong `ETag` can tell that the rest belongs to the same file.
    IfSameTag,
}

pub struct Transfer<'a> {
    pub file: &'a mut File,
    /// More bytes than this are not taken.
    pub limit: u64,
    pub resume: Resume,
    /// The strong `ETag` of the answer that gave the first bytes.
    pub tag: Option<HeaderValue>,
    pub label: &'a str,
    pub write_failure: &'a dyn Fn(io::Error) -> Error,
    pub progress: &'a dyn Progress,
}

impl Transfer<'_> {
    pub fn copy_from(&mut self, url: &Url) -> Result<()> {
        let path = url
            .to_file_path()
            .map_err(|()| error!("it names no file of this machine"))?;
        let source = crate::support::disk::open(&path)?;
        let size = source.metadata()?.len();
        match self.receive(source, 0, Some(size)) {
            Ok(()) => Ok(()),
            Err(Failure::Final(error) | Failure::Transient(error, _)) => Err(error),
        }
    }

    /// One attempt, which goes on from what earlier ones received.
    /// `get` asks for the file with the headers that it is given.
    pub fn download(
        &mut self,
        get: impl FnOnce(HeaderMap) -> Result<Response, Failure>,
    ) -> Result<(), Failure> {
        let mut received = self.file.stream_position().map_err(Error::from)?;
        if self.resume == Resume::IfSameTag && self.tag.is_none() {
            received = self.start_over()?;
        }
        let mut headers = HeaderMap::new();
        if received > 0 {
            let range = format!("bytes={received}-").parse();
            headers.insert(RANGE, range.map_err(Error::from)?);
            headers.extend(self.tag.clone().map(|tag| (IF_RANGE, tag)));
        }
        let response = get(headers)?;
        let tag = strong_tag(&response);
        let is_same_file =
            tag == self.tag || (self.resume == Resume::UnlessChanged && tag.is_none());
        match response.status() {
            StatusCode::PARTIAL_CONTENT
                if is_same_file && rest_from(&response) == Some(received) => {}
            // A proxy that has changed the headers answers 203.
            StatusCode::OK | StatusCode::NON_AUTHORITATIVE_INFORMATION => {
                received = self.start_over()?;
                self.tag = tag;
            }
            StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE => {
                self.start_over()?;
                return Err(Failure::Transient(
                    error!("the server sent another range, or the file has changed"),
                    None,
                ));
            }
            _ => return Err(Failure::of_status(&response)),
        }
        let remaining = response.content_length();
        self.receive(response, received, remaining)
    }

    fn start_over(&mut self) -> Result<u64> {
        self.file.set_len(0)?;
        Ok(self.file.seek(io::SeekFrom::Start(0))?)
    }

    /// Stops one byte past the limit, so that the caller sees the excess.
    fn receive(
        &mut self,
        body: impl Read,
        received: u64,
        remaining: Option<u64>,
    ) -> Result<(), Failure> {
        let task = self.progress.task(self.label, remaining);
        let mut body = body.take(self.limit.saturating_add(1).saturating_sub(received));
        let mut buffer = vec![0; 128 << 10];
        loop {
            let count = match body.read(&mut buffer) {
                Ok(0) => return Ok(()),
                Ok(count) => count,
                Err(cause) => return Err(Failure::Transient(broken(cause), None)),
            };
            self.file
                .write_all(&buffer[..count])
                .map_err(self.write_failure)?;
            task.advance(count as u64);
        }
    }
}

pub fn broken(cause: io::Error) -> Error {
    match cause.downcast::<reqwest::Error>() {
        Ok(cause) if cause.is_timeout() => error!("the server stalled, and the transfer timed out")
            .hint("try again, or raise `--timeout`"),
        Ok(cause) => Error::from(cause.without_url()).context("the transfer broke off"),
        Err(cause) => cause.into(),
    }
}

fn strong_tag(response: &Response) -> Option<HeaderValue> {
    let tag = response.headers().get(ETAG)?;
    (!tag.as_bytes().starts_with(b"W/")).then(|| tag.clone())
}

/// Where the answer's range starts, unless it stops short of the file's end.
fn rest_from(response: &Response) -> Option<u64> {
    let range = response.headers().get(CONTENT_RANGE)?.to_str().ok()?;
    let (first, rest) = range.strip_prefix("bytes ")?.split_once('-')?;
    let (last, size) = rest.split_once('/')?;
    let end = last.parse::<u64>().ok()?.checked_add(1)?;
    let is_whole_rest = size == "*" || size.parse() == Ok(end);
    first.parse().ok().filter(|_| is_whole_rest)
}
