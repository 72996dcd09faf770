//! One signature: what it signs, and the JSON that holds it.

use serde::Deserialize;
use serde_json::{Value, json};

use super::base64_bytes::Base64;
use super::key::{PrivateKey, PublicKey};
use crate::support::digest::Sha256;
use crate::support::error::{Result, error};

pub const BUNDLE_TYPE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";
pub const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";
/// The predicate of a statement that says no more than "I signed this".
const SIGN_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";
const CLAIM_TYPE: &str = "cosign container image signature";

/// What a signature signs.
#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    /// A file, by its digest.
    File(Sha256),
    /// An in-toto statement, as cosign 3 signs images and attestations.
    Statement(Vec<u8>),
    /// A "simple signing" claim, as cosign 2 signs images.
    Claim(Vec<u8>),
}

fn canonical(mut json: Value) -> Vec<u8> {
    json.sort_all_objects();
    json.to_string().into_bytes()
}

impl Message {
    pub fn statement(subjects: Value, predicate_type: &str, predicate: Value) -> Self {
        Self::Statement(canonical(json!({
            "_type": STATEMENT_TYPE,
            "subject": subjects,
            "predicateType": predicate_type,
            "predicate": predicate,
        })))
    }

    pub fn image_statement(digest: Sha256) -> Self {
        let subjects = json!([{"digest": {"sha256": digest}}]);
        Self::statement(subjects, SIGN_PREDICATE, json!({}))
    }

    /// A build knows no repository, so `name` stands for it. cosign does not compare it.
    pub fn image_claim(name: &str, digest: Sha256) -> Self {
        Self::Claim(canonical(json!({
            "critical": {
                "identity": {"docker-reference": name},
                "image": {"docker-manifest-digest": format!("sha256:{digest}")},
                "type": CLAIM_TYPE,
            },
            "optional": null,
        })))
    }

    fn json(&self) -> Value {
        match self {
            Self::File(_) => Value::Null,
            Self::Statement(bytes) | Self::Claim(bytes) => {
                serde_json::from_slice(bytes).unwrap_or_default()
            }
        }
    }

    /// The kind of a statement. Other messages have none.
    pub(super) fn predicate_type(&self) -> Option<String> {
        Some(self.json().get("predicateType")?.as_str()?.to_owned())
    }

    /// Whether the message approves an image. An attestation, such as a scan's result, does not.
    pub(super) fn approves(&self) -> bool {
        match self {
            Self::File(_) => false,
            Self::Statement(_) => self.predicate_type().as_deref() == Some(SIGN_PREDICATE),
            Self::Claim(_) => self.json().pointer("/critical/type") == Some(&CLAIM_TYPE.into()),
        }
    }

    /// The digests that the message is about.
    pub(super) fn subjects(&self) -> Vec<Sha256> {
        let json = self.json();
        let digest = |json: &Value, pointer| json.pointer(pointer)?.as_str()?.parse().ok();
        match self {
            Self::File(digest) => vec![*digest],
            Self::Claim(_) => {
                Vec::from_iter(digest(&json, "/critical/image/docker-manifest-digest"))
            }
            Self::Statement(_) => {
                let subjects = json.get("subject").and_then(Value::as_array);
                subjects
                    .into_iter()
                    .flatten()
                    .filter_map(|subject| digest(subject, "/digest/sha256"))
                    .collect()
            }
        }
    }

    /// The digest that the key signs.
    fn digest(&self) -> Sha256 {
        match self {
            Self::File(digest) => *digest,
            Self::Claim(bytes) => Sha256::of(bytes),
            Self::Statement(bytes) => {
                let (type_size, size) = (PAYLOAD_TYPE.len(), bytes.len());
                let head = format!("DSSEv1 {type_size} {PAYLOAD_TYPE} {size} ");
                Sha256::of([head.as_bytes(), bytes].concat())
            }
        }
    }
}

pub struct Signature {
    pub message: Message,
    pub(super) value: Base64,
}

impl Signature {
    pub fn new(message: Message, key: &PrivateKey) -> Result<Self> {
        let value = Base64(key.sign(message.digest())?);
        Ok(Self { message, value })
    }

    pub fn is_by(&self, key: &PublicKey) -> bool {
        key.signed(self.message.digest(), &self.value.0)
    }

    /// Reads a Sigstore bundle, whoever wrote it, or a claim as [`Signature::to_json`] stores it.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let json: Value = serde_json::from_slice(bytes)?;
        let field = |pointer| Base64::deserialize(json.pointer(pointer)?).ok();
        let file = || {
            let digest = field("/messageSignature/messageDigest/digest")?.0;
            let message = Message::File(Sha256(digest.try_into().ok()?));
            Some((message, field("/messageSignature/signature")?))
        };
        let statement = || {
            let message = Message::Statement(field("/dsseEnvelope/payload")?.0);
            Some((message, field("/dsseEnvelope/signatures/0/sig")?))
        };
        let claim = || Some((Message::Claim(field("/payload")?.0), field("/signature")?));
        let Some((message, value)) = file().or_else(statement).or_else(claim) else {
            return Err(error!("it holds no signature"));
        };
        Ok(Self { message, value })
    }

    /// Writes a Sigstore bundle. A claim has no such form, and gets a small object of its own.
    pub fn to_json(&self, key: &PublicKey) -> Vec<u8> {
        let bundle = |field: &str, content: Value| {
            let hint = Base64(key.fingerprint().0.to_vec());
            json!({
                "mediaType": BUNDLE_TYPE,
                "verificationMaterial": {"publicKey": {"hint": hint}},
                field: content,
            })
        };
        canonical(match &self.message {
            Message::File(digest) => {
                let digest = json!({"algorithm": "SHA2_256", "digest": Base64(digest.0.to_vec())});
                let content = json!({"messageDigest": digest, "signature": self.value});
                bundle("messageSignature", content)
            }
            Message::Statement(payload) => bundle("dsseEnvelope", self.envelope(payload)),
            Message::Claim(payload) => {
                json!({"payload": Base64(payload.clone()), "signature": self.value})
            }
        })
    }

    pub(super) fn envelope(&self, payload: &[u8]) -> Value {
        json!({
            "payload": Base64(payload.to_vec()),
            "payloadType": PAYLOAD_TYPE,
            "signatures": [{"sig": self.value}],
        })
    }
}
