//! P-256 and RSA keys, which sign SHA-256 digests.

use std::path::Path;

use p256::ecdsa::signature::hazmat::{PrehashSigner, PrehashVerifier};
use p256::pkcs8::{DecodePrivateKey, DecodePublicKey, EncodePublicKey, LineEnding};
use rsa::pkcs1::DecodeRsaPrivateKey;
use rsa::traits::PublicKeyParts;
use rsa::{Pkcs1v15Sign, RsaPrivateKey, RsaPublicKey};

use super::key_file::{self, Block};
use crate::support::digest::Sha256;
use crate::support::error::{Error, Result, error};

const LEAST_RSA_BITS: usize = 2048;

pub enum PrivateKey {
    P256(p256::ecdsa::SigningKey),
    Rsa(Box<RsaPrivateKey>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct PublicKey {
    kind: PublicKind,
    fingerprint: Sha256,
    pem: String,
}

#[derive(Clone, Debug, PartialEq)]
enum PublicKind {
    P256(p256::ecdsa::VerifyingKey),
    Rsa(RsaPublicKey),
}

fn unsupported() -> Error {
    error!("it is damaged, or neither a P-256 key nor an RSA key of 2048 to 4096 bits")
        .hint("`cosign generate-key-pair` makes a key that works")
}

fn rsa_scheme() -> Pkcs1v15Sign {
    Pkcs1v15Sign::new::<sha2::Sha256>()
}

impl PrivateKey {
    /// Reads a cosign key or a PEM key.
    pub fn load(path: &Path) -> Result<Self> {
        key_file::load(path, Self::parse)
    }

    fn parse(text: &str) -> Result<Self> {
        let Some(Block { label, bytes }) = Block::find(text, "PRIVATE KEY")? else {
            return Err(match Block::find(text, "PUBLIC KEY")? {
                Some(_) => error!("it is a public key, which cannot sign")
                    .hint("name the private key, such as `cosign.key`"),
                None => error!("it holds no private key in PEM form")
                    .hint("`cosign generate-key-pair` makes one"),
            });
        };
        let key = match label {
            "ENCRYPTED SIGSTORE PRIVATE KEY" | "ENCRYPTED COSIGN PRIVATE KEY" => {
                Self::from_pkcs8(&key_file::decrypt(&bytes)?)
            }
            "ENCRYPTED PRIVATE KEY" => return Err(key_file::encrypted_by_openssl()),
            "PRIVATE KEY" => Self::from_pkcs8(&bytes),
            "EC PRIVATE KEY" => Self::from_sec1(&bytes),
            "RSA PRIVATE KEY" => RsaPrivateKey::from_pkcs1_der(&bytes).ok().map(Self::of_rsa),
            _ => None,
        };
        let key = key.ok_or_else(unsupported)?;
        // A key that no verifier would read must not sign.
        PublicKey::parse(key.public()?.pem())?;
        Ok(key)
    }

    fn from_pkcs8(der: &[u8]) -> Option<Self> {
        match p256::ecdsa::SigningKey::from_pkcs8_der(der) {
            Ok(key) => Some(Self::P256(key)),
            Err(_) => RsaPrivateKey::from_pkcs8_der(der).ok().map(Self::of_rsa),
        }
    }

    /// p256 compares the key's public half where there is one, which rejects keys of other curves.
    fn from_sec1(der: &[u8]) -> Option<Self> {
        let key = p256::SecretKey::from_sec1_der(der).ok()?;
        Some(Self::P256(key.into()))
    }

    fn of_rsa(key: RsaPrivateKey) -> Self {
        Self::Rsa(Box::new(key))
    }

    pub fn public(&self) -> Result<PublicKey> {
        PublicKey::new(match self {
            Self::P256(key) => PublicKind::P256(*key.verifying_key()),
            Self::Rsa(key) => PublicKind::Rsa(key.to_public_key()),
        })
    }

    /// Signatures are reproducible: ECDSA follows RFC 6979, and RSA's randomness only blinds the key.
    pub(super) fn sign(&self, digest: Sha256) -> Result<Vec<u8>> {
        match self {
            Self::P256(key) => {
                let signature: p256::ecdsa::Signature = key.sign_prehash(&digest.0)?;
                Ok(signature.to_der().as_bytes().to_vec())
            }
            Self::Rsa(key) => {
                Ok(key.sign_with_rng(&mut rand::rngs::OsRng, rsa_scheme(), &digest.0)?)
            }
        }
    }
}

impl PublicKey {
    /// Reads a PEM `PUBLIC KEY`.
    pub fn load(path: &Path) -> Result<Self> {
        key_file::load(path, Self::parse)
    }

    pub fn parse(text: &str) -> Result<Self> {
        let Some(Block { bytes, .. }) = Block::find(text, "PUBLIC KEY")? else {
            if text.contains("PRIVATE KEY") {
                return Err(error!("it is a private key").hint(
                    "name the public one, such as `cosign.pub`; `openssl pkey -pubout` prints that of a PEM key",
                ));
            }
            return Err(error!("it holds no public key in PEM form")
                .hint("name a file that starts with `-----BEGIN PUBLIC KEY-----`"));
        };
        if let Ok(key) = p256::ecdsa::VerifyingKey::from_public_key_der(&bytes) {
            return Self::new(PublicKind::P256(key));
        }
        match RsaPublicKey::from_public_key_der(&bytes) {
            Ok(key) if key.n().bits() >= LEAST_RSA_BITS => Self::new(PublicKind::Rsa(key)),
            _ => Err(unsupported()),
        }
    }

    fn new(kind: PublicKind) -> Result<Self> {
        let der = match &kind {
            PublicKind::P256(key) => key.to_public_key_der()?,
            PublicKind::Rsa(key) => key.to_public_key_der()?,
        };
        Ok(Self {
            kind,
            fingerprint: Sha256::of(der.as_bytes()),
            pem: der.to_pem("PUBLIC KEY", LineEnding::LF)?,
        })
    }

    /// The digest of the key's DER form.
    pub fn fingerprint(&self) -> Sha256 {
        self.fingerprint
    }

    pub fn pem(&self) -> &str {
        &self.pem
    }

    pub(super) fn signed(&self, digest: Sha256, signature: &[u8]) -> bool {
        match &self.kind {
            PublicKind::P256(key) => p256::ecdsa::Signature::from_der(signature)
                .is_ok_and(|signature| key.verify_prehash(&digest.0, &signature).is_ok()),
            PublicKind::Rsa(key) => key.verify(rsa_scheme(), &digest.0, signature).is_ok(),
        }
    }
}
