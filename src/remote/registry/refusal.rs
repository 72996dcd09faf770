//! An answer with an unwanted status, and the reasons that the registry gives for it.

use reqwest::blocking::Response;
use serde::Deserialize;
use serde_json::Value;

use super::wire;
use crate::remote::net::http::Failure;
use crate::support::digest::Sha256;
use crate::support::error::Error;
use crate::support::text;

const BODY_LIMIT: u64 = 64 << 10;
/// How many characters of the registry's own words a message repeats.
const LONGEST_EXPLANATION: usize = 400;

/// The distribution specification's error codes, as far as nodegraft acts on them.
#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum ErrorCode {
    BlobUnknown,
    BlobUploadUnknown,
    ManifestBlobUnknown,
    ManifestInvalid,
    ManifestUnknown,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
struct RefusalBody {
    errors: Vec<Reason>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reason {
    code: ErrorCode,
    message: String,
    detail: Value,
}

pub struct Refusal {
    failure: Failure,
    reasons: Vec<Reason>,
}

impl Refusal {
    /// A body that is missing or malformed gives no reasons, and the status still counts.
    pub fn read(response: Response) -> Self {
        let failure = Failure::of_status(&response);
        let bytes = wire::read(response, BODY_LIMIT).unwrap_or_default();
        let body: RefusalBody = serde_json::from_slice(&bytes).unwrap_or_default();
        Self {
            failure,
            reasons: body.errors,
        }
    }

    pub fn has_code(&self, code: ErrorCode) -> bool {
        self.reasons.iter().any(|reason| reason.code == code)
    }

    /// Whether the registry lacks something that a manifest refers to. Registries differ in the code.
    pub fn misses_content(&self) -> bool {
        self.has_code(ErrorCode::ManifestBlobUnknown)
            || self.has_code(ErrorCode::BlobUnknown)
            || self.has_code(ErrorCode::BlobUploadUnknown)
            || self.has_code(ErrorCode::ManifestUnknown)
    }

    /// The digests that the reasons give as their details.
    pub fn digests(&self) -> Vec<Sha256> {
        let digest = |reason: &Reason| reason.detail.as_str()?.parse().ok();
        self.reasons.iter().filter_map(digest).collect()
    }

    pub fn into_failure(self) -> Failure {
        let explanation = self.explanation();
        let explain = |error: Error| {
            if explanation.is_empty() {
                return error;
            }
            let explained = Error::new(&explanation).context(error.to_string());
            if error.is_not_found() {
                return explained.not_found();
            }
            explained
        };
        match self.failure {
            Failure::Final(error) => Failure::Final(explain(error)),
            Failure::Transient(error, pause) => Failure::Transient(explain(error), pause),
        }
    }

    pub fn into_error(self) -> Error {
        let (Failure::Final(error) | Failure::Transient(error, _)) = self.into_failure();
        error
    }

    fn explanation(&self) -> String {
        let words = self.reasons.iter().map(|reason| match &reason.detail {
            Value::String(detail) if !detail.is_empty() => format!("{} ({detail})", reason.message),
            _ => reason.message.clone(),
        });
        let words = text::list(words);
        let printable = words.chars().filter(|character| !character.is_control());
        printable.take(LONGEST_EXPLANATION).collect()
    }
}
