//! The HTTP client, and which failures are worth another try.

use std::time::Duration;

use reqwest::blocking::{ClientBuilder, Response};
use reqwest::header::RETRY_AFTER;
use reqwest::redirect::Policy;

use super::{Settings, tls};
use crate::support::error::{Error, Result, error};
use crate::support::progress::Progress;

const ATTEMPTS: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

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

pub fn redirect_policy() -> Policy {
    Policy::custom(|attempt| {
        let first = attempt.previous().first().unwrap_or(attempt.url());
        match super::refuse_downgrade(first, attempt.url()) {
            Ok(()) => Policy::default().redirect(attempt),
            Err(refusal) => attempt.error(refusal.to_string()),
        }
    })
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
        let is_final = cause.is_builder() || cause.is_redirect();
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

fn retry_after(response: &Response) -> Option<Duration> {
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
