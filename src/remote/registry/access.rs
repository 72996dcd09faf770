//! Staying logged in to one repository, for all the threads that use it.

use std::sync::{Arc, Mutex, OnceLock};

use reqwest::StatusCode;
use reqwest::blocking::Response;
use reqwest::header::HeaderValue;

use super::auth::{Challenge, Login};
use super::credentials::{self, Credentials};
use super::endpoint::Endpoint;
use super::mutex::lock;
use super::refusal::Refusal;
use super::wire::{Call, Wire};
use crate::remote::net;
use crate::remote::net::http::Failure;

/// All the logins of one run.
#[derive(Default)]
pub struct Logins(Mutex<Vec<Arc<Access>>>);

impl Logins {
    /// Those who ask for the same repository and scopes share one login.
    pub fn access(&self, endpoint: Endpoint, scopes: Vec<String>) -> Arc<Access> {
        let mut logins = lock(&self.0);
        let mut credentials = Arc::default();
        for access in logins.iter() {
            if access.endpoint.url != endpoint.url {
                continue;
            }
            if access.scopes == scopes {
                return access.clone();
            }
            credentials = access.credentials.clone();
        }
        let access = Arc::new(Access {
            endpoint,
            scopes,
            credentials,
            authorization: Mutex::default(),
            token_challenge: OnceLock::new(),
        });
        logins.push(access.clone());
        access
    }
}

/// A login to one repository, with the scopes that its tokens are asked for.
pub struct Access {
    pub endpoint: Endpoint,
    pub scopes: Vec<String>,
    /// All logins to the repository share these, so that a credential helper is asked once.
    credentials: Arc<OnceLock<Option<Credentials>>>,
    authorization: Mutex<Option<HeaderValue>>,
    /// The registry's first request for a token.
    token_challenge: OnceLock<Challenge>,
}

impl Access {
    /// Makes a call, and repeats it after logging in if the registry asks for that.
    pub fn send(&self, wire: &Wire<'_>, call: &Call<'_>) -> Result<Response, Failure> {
        let home = net::public(&self.endpoint.url);
        let tried = lock(&self.authorization).clone();
        let mut response = wire.send(call, &home, tried.as_ref())?;
        if let Some(challenge) = self.challenge_of(&response)
            && let Some(shared) = self.renew(wire, &challenge, tried.as_ref())?
        {
            response = wire.send(call, &home, Some(&shared))?;
        }
        // A token that other threads share may have run out already, or lack this call's scope.
        if let Some(challenge @ Challenge::Bearer(_)) = self.challenge_of(&response) {
            let own = self.log_in(wire, &challenge)?;
            response = wire.send(call, &home, own.as_ref())?;
        }
        let status = response.status();
        if status.is_success() || call.expected.contains(&status) {
            return Ok(response);
        }
        let is_denied = self.is_from_registry(&response) && matches!(status.as_u16(), 401 | 403);
        match Refusal::read(response).into_failure() {
            Failure::Final(error) if is_denied => {
                Err(error.replace_hint(self.login_hint(wire)).into())
            }
            failure => Err(failure),
        }
    }

    fn is_from_registry(&self, response: &Response) -> bool {
        response.url().origin() == self.endpoint.url.origin()
    }

    /// A challenge from a host that the registry redirects to is not answered.
    fn challenge_of(&self, response: &Response) -> Option<Challenge> {
        if response.status() != StatusCode::UNAUTHORIZED || !self.is_from_registry(response) {
            return None;
        }
        match Challenge::find(response.headers()) {
            Some(challenge @ Challenge::Bearer(_)) => {
                self.token_challenge.get_or_init(|| challenge.clone());
                Some(challenge)
            }
            // Harbor answers a stale token with `Basic`, although it would give a new one.
            other => self.token_challenge.get().cloned().or(other),
        }
    }

    /// One thread logs in, and the others take the authorization that it got.
    fn renew(
        &self,
        wire: &Wire<'_>,
        challenge: &Challenge,
        tried: Option<&HeaderValue>,
    ) -> Result<Option<HeaderValue>, Failure> {
        let mut current = lock(&self.authorization);
        if current.as_ref() == tried {
            *current = self.log_in(wire, challenge)?;
        }
        Ok(current.clone())
    }

    fn log_in(
        &self,
        wire: &Wire<'_>,
        challenge: &Challenge,
    ) -> Result<Option<HeaderValue>, Failure> {
        let login = Login {
            wire,
            registry: &net::public(&self.endpoint.url),
            credentials: self.credentials(wire),
            scopes: &self.scopes,
        };
        match login.answer(challenge) {
            Err(Failure::Final(error)) => Err(error.hint(self.login_hint(wire)).into()),
            answer => answer,
        }
    }

    fn credentials(&self, wire: &Wire<'_>) -> Option<&Credentials> {
        let find = || credentials::find(&self.endpoint, wire.progress);
        self.credentials.get_or_init(find).as_ref()
    }

    fn login_hint(&self, wire: &Wire<'_>) -> String {
        let host = self.endpoint.host();
        let check = match self.credentials(wire) {
            None => format!("there are no credentials for {host}: check the repository's name"),
            Some(_) => format!("check that the credentials for {host} are current and allow this"),
        };
        format!("{check}, or run `docker login {host}`")
    }
}
