//! How GitHub's API is asked: its headers and its rate limits.

use std::time::Duration;

use jiff::Timestamp;
use reqwest::blocking::{Client, Response};
use reqwest::header::{ACCEPT, HeaderMap, HeaderValue};
use url::Url;

use super::http::{self, Failure, LONGEST_PAUSE};
use super::token::GithubToken;
use crate::support::error::{Error, error};

/// What is asked of the API.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ApiForm {
    Json,
    /// The bytes of a release's asset.
    Asset,
}

/// Sends one request to the API, and tells a rate limit from other refusals.
pub fn get(
    client: &Client,
    url: &Url,
    form: ApiForm,
    mut headers: HeaderMap,
    token: Option<&GithubToken>,
) -> Result<Response, Failure> {
    let accepted = match form {
        ApiForm::Json => "application/vnd.github+json",
        ApiForm::Asset => "application/octet-stream",
    };
    headers.insert(ACCEPT, HeaderValue::from_static(accepted));
    headers.insert(
        "x-github-api-version",
        HeaderValue::from_static("2022-11-28"),
    );
    let token_for = |url: &Url| token.filter(|token| token.is_for(url));
    let response = http::follow(url, |next| {
        let request = client.get(next.clone()).headers(headers.clone());
        match token_for(next) {
            Some(token) => request.bearer_auth(&token.secret),
            None => request,
        }
    })?;
    let has_token = token_for(response.url()).is_some();
    if response.status() == 401 && has_token {
        let error = error!("GitHub does not accept the token in GITHUB_TOKEN");
        return Err(error.hint("renew the token, or unset the variable").into());
    }
    match asked_pause(&response) {
        None => Ok(response),
        Some(pause) if pause <= LONGEST_PAUSE => Err(Failure::Transient(
            rate_limit(pause, has_token),
            Some(pause),
        )),
        Some(pause) => Err(rate_limit(pause, has_token).into()),
    }
}

/// How long to wait, if the answer is that of a rate limit.
fn asked_pause(response: &Response) -> Option<Duration> {
    if !matches!(response.status().as_u16(), 403 | 429) {
        return None;
    }
    let number =
        |name: &str| -> Option<u64> { response.headers().get(name)?.to_str().ok()?.parse().ok() };
    let until_reset = || {
        let reset = number("x-ratelimit-reset")?;
        let now = Timestamp::now().as_second().unsigned_abs();
        let seconds = reset.saturating_sub(now).max(1);
        (number("x-ratelimit-remaining")? == 0).then(|| Duration::from_secs(seconds))
    };
    http::retry_after(response)
        .or_else(until_reset)
        .or((response.status() == 429).then_some(LONGEST_PAUSE))
}

fn rate_limit(pause: Duration, has_token: bool) -> Error {
    let minutes = pause.as_secs().div_ceil(60).max(1);
    let hint = if has_token {
        "try again then; a build that follows its lock needs no API"
    } else {
        "set GITHUB_TOKEN, which raises the limit; a build that follows its lock needs no API"
    };
    error!("GitHub's rate limit is reached, and is lifted within {minutes} min").hint(hint)
}
