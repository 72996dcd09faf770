//! The HTTP client, and which failures are worth another try.

use std::time::Duration;

use reqwest::blocking::{ClientBuilder, RequestBuilder, Response};
use reqwest::header::{LINK, LOCATION, RETRY_AFTER};
use url::Url;

use super::address::refuse_downgrade;
use super::{Settings, tls};
use crate::support::error::{Error, Result, error};
use crate::support::progress::Progress;

const ATTEMPTS: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
pub const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const MOST_REDIRECTS: usize = 10;

/// A client that trusts the system's CAs and honours the proxy variables.
/// The timeout bounds each silence of the server, not the whole transfer.
pub fn client_builder(settings: &Settings) -> Result<ClientBuilder> {
    Ok(ClientBuilder::new()
        .tls_backend_preconfigured(tls::config(&settings.ca_files)?)
        .user_agent(concat!("nodegraft/", env!("CARGO_PKG_VERSION")))
        .referer(false)
        // curl takes such headers from old servers and proxies, and a digest verifies the body.
        .http1_allow_obsolete_multiline_headers_in_responses(true)
        .http1_allow_spaces_after_header_name_in_responses(true)
        .http1_ignore_invalid_headers_in_responses(true)
        .timeout(settings.timeout))
}

/// Sends what `request` makes of `first`, and of each address to which a server redirects. A login in
/// `first` goes to its own scheme, host and port alone. reqwest's redirects do not keep to that: they
/// send credentials again when another host redirects to itself.
pub fn follow(first: &Url, request: impl Fn(&Url) -> RequestBuilder) -> Result<Response, Failure> {
    let mut url = first.clone();
    for _ in 0..=MOST_REDIRECTS {
        let response = request(&url).send().map_err(Failure::of_request)?;
        let is_redirect = matches!(response.status().as_u16(), 301..=303 | 307 | 308);
        let location = response.headers().get(LOCATION).filter(|_| is_redirect);
        let Some(location) = location else {
            return Ok(response);
        };
        url = response
            .url()
            .join(&String::from_utf8_lossy(location.as_bytes()))
            .map_err(|cause| error!("the server redirects to no valid address: {cause}"))?;
        refuse_downgrade(first, &url)?;
        if url.origin() == first.origin() && url.username().is_empty() {
            // These fail only for an address that cannot have credentials.
            let _ = url.set_username(first.username());
            let _ = url.set_password(first.password());
        }
    }
    Err(error!("the server redirects more than {MOST_REDIRECTS} times").into())
}

/// Reads `Link: <ADDRESS>; rel="next"`.
pub fn next_page(response: &Response) -> Option<Url> {
    let headers = response.headers().get_all(LINK).iter();
    let links = headers
        .filter_map(|header| header.to_str().ok())
        .flat_map(|header| header.split('<'));
    let (address, _) = links
        .filter_map(|link| link.split_once('>'))
        .find(|(_, parameters)| parameters.contains("next"))?;
    response.url().join(address).ok()
}

/// Why one attempt failed.
pub enum Failure {
    Final(Error),
    /// It may pass, perhaps after the pause that the server asked for.
    Transient(Error, Option<Duration>),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

impl Failure {
    /// For a request that got no answer.
    pub fn of_request(cause: reqwest::Error) -> Self {
        if cause.is_timeout() {
            let error =
                error!("the server did not answer in time").hint("try again, or raise `--timeout`");
            return Self::Transient(error, None);
        }
        let is_final = cause.is_builder();
        let is_untrusted = matches!(
            tls_fault(&cause),
            Some(rustls::Error::InvalidCertificate(_))
        );
        // The address in reqwest's message may hold a credential.
        let error = Error::from(cause.without_url());
        if is_untrusted {
            Self::Final(
                error.hint("add the server's CA to the system's, or name it with `--ca-file`"),
            )
        } else if is_final {
            Self::Final(error)
        } else {
            Self::Transient(error, None)
        }
    }

    /// For an answer with an unwanted status.
    pub fn of_status(response: &Response) -> Self {
        const CREDENTIALS: &str = "check the credentials for that server";
        let error = error!("the server answered {}", response.status());
        match response.status().as_u16() {
            404 | 410 => Self::Final(error.not_found()),
            401 | 407 => Self::Final(error.hint(CREDENTIALS)),
            403 => Self::Final(error.hint(CREDENTIALS).forbidden()),
            408 | 429 | 500 | 502..=504 => Self::Transient(error, retry_after(response)),
            _ => Self::Final(error),
        }
    }
}

/// Finds the TLS error behind a failed request, if there is one.
pub fn tls_fault(failure: &reqwest::Error) -> Option<&rustls::Error> {
    let mut cause: &(dyn std::error::Error + 'static) = failure;
    loop {
        if let Some(fault) = cause.downcast_ref() {
            return Some(fault);
        }
        cause = match cause.downcast_ref::<std::io::Error>() {
            // The `source` of an I/O error skips the error that it wraps.
            Some(wrapper) => wrapper.get_ref()?,
            None => cause.source()?,
        };
    }
}

pub fn retry_after(response: &Response) -> Option<Duration> {
    let value = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    value.parse().map(Duration::from_secs).ok().or_else(|| {
        let then = jiff::fmt::rfc2822::DateTimeParser::new()
            .parse_timestamp(value)
            .ok()?;
        then.duration_since(jiff::Timestamp::now()).try_into().ok()
    })
}

/// Repeats `attempt` with growing pauses while its failures may pass. `what` holds no credential.
pub fn with_retries<T>(
    what: &str,
    progress: &dyn Progress,
    mut attempt: impl FnMut() -> Result<T, Failure>,
) -> Result<T> {
    let mut made = 0;
    loop {
        made += 1;
        match attempt() {
            Ok(value) => return Ok(value),
            Err(Failure::Transient(error, asked)) if made < ATTEMPTS => {
                progress.note(&format!("{what}: {error}; trying again"));
                let pause = asked.unwrap_or(FIRST_PAUSE * 3_u32.pow(made - 1));
                std::thread::sleep(pause.min(LONGEST_PAUSE));
            }
            Err(Failure::Transient(error, _) | Failure::Final(error)) => return Err(error),
        }
    }
}
