//! Answering a registry's challenge, with a password or a token.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::Method;
use reqwest::header::{HeaderMap, HeaderValue, WWW_AUTHENTICATE};
use serde::Deserialize;
use url::Url;

use super::credentials::Credentials;
use super::wire::{self, Body, Call, Wire};
use crate::remote::net::http::Failure;
use crate::support::error::{Result, error};

const ANSWER_LIMIT: u64 = 1 << 20;

#[derive(Debug, PartialEq)]
pub enum Challenge {
    Basic,
    /// Its parameters, by lower-case name.
    Bearer(BTreeMap<String, String>),
}

impl Challenge {
    /// Of several, the one for a token.
    pub fn find(headers: &HeaderMap) -> Option<Self> {
        (headers.get_all(WWW_AUTHENTICATE).iter())
            .flat_map(|value| Self::parse(&String::from_utf8_lossy(value.as_bytes())))
            .min_by_key(|challenge| *challenge == Self::Basic)
    }

    pub fn parse(header: &str) -> Vec<Self> {
        let mut found: Vec<(String, BTreeMap<String, String>)> = Vec::new();
        for word in words(header) {
            match (word.split_once('='), found.last_mut()) {
                (Some((name, value)), Some((_, parameters))) => {
                    parameters.insert(name.to_ascii_lowercase(), value.to_owned());
                }
                _ => found.push((word.to_ascii_lowercase(), BTreeMap::new())),
            }
        }
        let known = |(scheme, parameters): (String, _)| match scheme.as_str() {
            "basic" => Some(Self::Basic),
            "bearer" => Some(Self::Bearer(parameters)),
            _ => None,
        };
        found.into_iter().filter_map(known).collect()
    }
}

/// Splits at commas and spaces outside quotes, and drops the quotes.
fn words(header: &str) -> Vec<String> {
    let (mut words, mut word, mut is_quoted) = (Vec::new(), String::new(), false);
    let mut characters = header.chars();
    while let Some(character) = characters.next() {
        match character {
            '"' => is_quoted = !is_quoted,
            '\\' if is_quoted => word.extend(characters.next()),
            ',' | ' ' | '\t' if !is_quoted => words.push(std::mem::take(&mut word)),
            _ => word.push(character),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}

/// What a client brings to a challenge.
pub struct Login<'a> {
    pub wire: &'a Wire<'a>,
    pub registry: &'a Url,
    pub credentials: Option<&'a Credentials>,
    pub scopes: &'a [String],
}

impl Login<'_> {
    /// The `Authorization` to try, if there is any.
    pub fn answer(&self, challenge: &Challenge) -> Result<Option<HeaderValue>, Failure> {
        match (challenge, self.credentials) {
            (_, Some(Credentials::Token(token))) => Ok(Some(secret("Bearer", token)?)),
            (Challenge::Basic, _) => Ok(self.basic()?),
            (Challenge::Bearer(parameters), _) => self.token(parameters).map(Some),
        }
    }

    fn basic(&self) -> Result<Option<HeaderValue>> {
        let Some(Credentials::Password { user, password }) = self.credentials else {
            return Ok(None);
        };
        secret("Basic", &STANDARD.encode(format!("{user}:{password}"))).map(Some)
    }

    fn realm(&self, parameters: &BTreeMap<String, String>) -> Result<Url> {
        let realm = (parameters.get("realm"))
            .and_then(|realm| self.registry.join(realm).ok())
            .ok_or_else(|| {
                error!("the registry asks for a token, and does not say where to get one")
            })?;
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

    fn token(&self, parameters: &BTreeMap<String, String>) -> Result<HeaderValue, Failure> {
        #[derive(Deserialize)]
        struct Answer {
            token: Option<String>,
            access_token: Option<String>,
        }
        let realm = self.realm(parameters)?;
        let mut scopes: Vec<&str> = self.scopes.iter().map(String::as_str).collect();
        for asked in parameters
            .get("scope")
            .iter()
            .flat_map(|all| all.split_whitespace())
        {
            if !scopes.iter().any(|own| own.starts_with(asked)) {
                scopes.push(asked);
            }
        }
        let service = parameters
            .get("service")
            .map(|name| ("service", name.as_str()));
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
            (call.method, call.body) = (Method::POST, Body::Form(&form));
        } else {
            let scopes = scopes.iter().map(|scope| ("scope", *scope));
            call.url
                .query_pairs_mut()
                .extend_pairs(service)
                .extend_pairs(scopes);
        }
        let response = self.wire.send(&call, &realm, self.basic()?.as_ref())?;
        if !response.status().is_success() {
            // A 404 here must not pass for a missing image.
            let refused = error!("its token service answered {}", response.status());
            return Err(match Failure::of_status(&response) {
                Failure::Transient(_, pause) => Failure::Transient(refused, pause),
                Failure::Final(_) => Failure::Final(refused),
            });
        }
        let token = serde_json::from_slice(&wire::read(response, ANSWER_LIMIT)?)
            .into_iter()
            .flat_map(|answer: Answer| [answer.token, answer.access_token])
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
    fn quoted_values_keep_their_commas_and_spaces() {
        let header = r#"Negotiate, basic realm="a, b", BEARER Realm="https://t/?a=b",service=s, scope="r:a:pull,push r:\"b""#;
        let parameters = [
            ("realm", "https://t/?a=b"),
            ("service", "s"),
            ("scope", "r:a:pull,push r:\"b"),
        ];
        let bearer = Challenge::Bearer(parameters.map(|(k, v)| (k.into(), v.into())).into());
        assert_eq!(Challenge::parse(header), [Challenge::Basic, bearer]);
    }
}
