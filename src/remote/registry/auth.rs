//! Answering a registry's challenge, with a password or a token.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http_auth::{ChallengeParser, ChallengeRef};
use reqwest::Method;
use reqwest::header::{HeaderMap, HeaderValue, WWW_AUTHENTICATE};
use serde::Deserialize;
use url::Url;

use super::credentials::Credentials;
use super::wire::{self, Body, Call, Wire};
use crate::remote::net::http::Failure;
use crate::support::error::{Result, error};

const ANSWER_LIMIT: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq)]
pub enum Challenge {
    Basic,
    Bearer(TokenService),
}

/// Where to get a token, and what to ask for.
#[derive(Clone, Debug, PartialEq)]
pub struct TokenService {
    realm: Option<String>,
    service: Option<String>,
    /// Spaces separate the scopes.
    scope: Option<String>,
}

impl Challenge {
    /// If there are several challenges, the one for a token is preferred.
    pub fn find(headers: &HeaderMap) -> Option<Self> {
        let values = headers.get_all(WWW_AUTHENTICATE).iter();
        values
            .filter_map(|value| value.to_str().ok())
            .flat_map(|value| ChallengeParser::new(value).map_while(Result::ok))
            .filter_map(|parsed| Self::known(&parsed))
            .min_by_key(|challenge| *challenge == Self::Basic)
    }

    fn known(parsed: &ChallengeRef<'_>) -> Option<Self> {
        let parameter = |wanted: &str| {
            let mut parameters = parsed.params.iter();
            let (_, value) = parameters.find(|(name, _)| name.eq_ignore_ascii_case(wanted))?;
            Some(value.to_unescaped())
        };
        match parsed.scheme.to_ascii_lowercase().as_str() {
            "basic" => Some(Self::Basic),
            "bearer" => Some(Self::Bearer(TokenService {
                realm: parameter("realm"),
                service: parameter("service"),
                scope: parameter("scope"),
            })),
            _ => None,
        }
    }
}

/// What a client brings to a challenge.
pub struct Login<'a> {
    pub wire: &'a Wire<'a>,
    pub registry: &'a Url,
    pub credentials: Option<&'a Credentials>,
    pub scopes: &'a [String],
}

impl Login<'_> {
    /// Returns the `Authorization` header to try, if the credentials give one.
    pub fn answer(&self, challenge: &Challenge) -> Result<Option<HeaderValue>, Failure> {
        match (challenge, self.credentials) {
            (_, Some(Credentials::Token(token))) => Ok(Some(secret("Bearer", token)?)),
            (Challenge::Basic, _) => Ok(self.basic()?),
            (Challenge::Bearer(service), _) => self.token(service).map(Some),
        }
    }

    fn basic(&self) -> Result<Option<HeaderValue>> {
        let Some(Credentials::Password { user, password }) = self.credentials else {
            return Ok(None);
        };
        secret("Basic", &STANDARD.encode(format!("{user}:{password}"))).map(Some)
    }

    fn realm(&self, service: &TokenService) -> Result<Url> {
        let stated = service.realm.as_deref();
        let Some(Ok(realm)) = stated.map(|realm| self.registry.join(realm)) else {
            return Err(error!(
                "the registry asks for a token, and does not say where to get one"
            ));
        };
        if self.credentials.is_some()
            && self.registry.scheme() == "https"
            && realm.scheme() != "https"
        {
            return Err(
                error!("the registry asks for credentials to be sent without TLS")
                    .hint("have its token service's address corrected to `https`"),
            );
        }
        Ok(realm)
    }

    /// The login's own scopes, and those that the challenge adds.
    fn scopes_for<'s>(&'s self, service: &'s TokenService) -> Vec<&'s str> {
        let mut scopes: Vec<&str> = self.scopes.iter().map(String::as_str).collect();
        let asked_for = service.scope.as_deref().unwrap_or_default();
        for asked in asked_for.split_whitespace() {
            if !scopes.iter().any(|own| own.starts_with(asked)) {
                scopes.push(asked);
            }
        }
        scopes
    }

    fn token(&self, service: &TokenService) -> Result<HeaderValue, Failure> {
        #[derive(Default, Deserialize)]
        struct Answer {
            token: Option<String>,
            access_token: Option<String>,
        }
        let realm = self.realm(service)?;
        let scopes = self.scopes_for(service);
        let service = service.service.as_deref().map(|name| ("service", name));
        let all_scopes = scopes.join(" ");
        let mut form = Vec::from_iter(service);
        let mut call = Call::new(Method::GET, realm.clone());
        if let Some(Credentials::Identity(token)) = self.credentials {
            form.extend([
                ("grant_type", "refresh_token"),
                ("refresh_token", token),
                ("scope", &all_scopes),
                ("client_id", "nodegraft"),
            ]);
            call.method = Method::POST;
            call.body = Body::Form(&form);
        } else {
            let scopes = scopes.iter().map(|scope| ("scope", *scope));
            call.url
                .query_pairs_mut()
                .extend_pairs(service)
                .extend_pairs(scopes);
        }
        let response = self.wire.send(&call, &realm, self.basic()?.as_ref())?;
        if !response.status().is_success() {
            // A 404 here must not be taken for a missing image.
            let refused = error!("its token service answered {}", response.status());
            return Err(match Failure::of_status(&response) {
                Failure::Transient(_, pause) => Failure::Transient(refused, pause),
                Failure::Final(_) => Failure::Final(refused),
            });
        }
        let bytes = wire::read(response, ANSWER_LIMIT)?;
        let answer: Answer = serde_json::from_slice(&bytes).unwrap_or_default();
        let token = [answer.token, answer.access_token]
            .into_iter()
            .flatten()
            .find(|token| !token.is_empty())
            .ok_or_else(|| error!("its token service gave no token"))?;
        Ok(secret("Bearer", &token)?)
    }
}

fn secret(scheme: &str, value: &str) -> Result<HeaderValue> {
    let mut header = HeaderValue::from_str(&format!("{scheme} {value}"))
        .map_err(|_| error!("the token has characters that HTTP cannot carry"))?;
    header.set_sensitive(true);
    Ok(header)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_challenge_for_a_token_is_found_among_others() {
        let header = r#"Negotiate, basic realm="a, b", BEARER Realm="https://t/?a=b",service=s, scope="r:a:pull,push r:\"b""#;
        let headers = HeaderMap::from_iter([(WWW_AUTHENTICATE, header.parse().unwrap())]);
        let service = TokenService {
            realm: Some("https://t/?a=b".into()),
            service: Some("s".into()),
            scope: Some("r:a:pull,push r:\"b".into()),
        };
        assert_eq!(Challenge::find(&headers), Some(Challenge::Bearer(service)));
    }
}
