//! OpenPGP keys, and whether one of them vouches for a file today.

use std::collections::BTreeSet;
use std::path::Path;

use jiff::Timestamp;
use pgp::composed::{
    CleartextSignedMessage, Deserializable, DetachedSignature, SignedPublicKey, SignedPublicSubKey,
};
use pgp::crypto::hash::HashAlgorithm;
use pgp::packet::{Signature, SignatureType};
use pgp::ser::Serialize;
use pgp::types::{ExpirationDuration, Fingerprint, KeyDetails, PublicParams, Tag, VerifyingKey};

use crate::support::digest::Sha256;
use crate::support::error::{Context, Error, Result, error};
use crate::support::{disk, text};

/// A 2048-bit modulus.
const MIN_MODULUS_BYTES: usize = 256;
const NEWER_KEY: &str = "get the repository's current key from its owner";

#[derive(Clone, Default)]
pub struct Keyring {
    keys: Vec<SignedPublicKey>,
    /// The fingerprints of those keys and subkeys in it that may not sign.
    barred: Vec<Fingerprint>,
}

impl Keyring {
    pub const MAX_BYTES: u64 = 32 << 20;

    /// Reads binary keys, or any number of armoured blocks.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let keys: Vec<SignedPublicKey> = items(bytes);
        if keys.is_empty() {
            return Err(error!("it holds no OpenPGP public key")
                .hint("give what `gpg --export` writes, with or without `--armor`"));
        }
        Ok(Self {
            keys,
            barred: Vec::new(),
        })
    }

    pub fn read(path: &Path) -> Result<Self> {
        text::read_limited(disk::open(path)?, Self::MAX_BYTES)
            .and_then(|bytes| Self::parse(&bytes))
            .context(|| format!("cannot use the keyring {}", path.display()))
    }

    /// Changes with the keys, but not with their order or the file's form.
    pub fn digest(&self) -> Sha256 {
        let digests: BTreeSet<_> = self
            .keys
            .iter()
            .map(|key| Sha256::of(key.to_bytes().unwrap_or_default()))
            .collect();
        Sha256::of(text::list(digests))
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub fn add(&mut self, other: Self) {
        self.keys.extend(other.keys);
        self.barred.extend(other.barred);
    }

    /// Lets only these keys sign. A primary key stands for its subkeys too, unless a `!` follows it.
    pub fn only(mut self, fingerprints: &[&str]) -> Self {
        let is_named = |key: &Fingerprint, mark: &str| {
            let name = format!("{key:X}{mark}");
            fingerprints
                .iter()
                .any(|named| named.eq_ignore_ascii_case(&name))
        };
        self.keys.retain(|key| {
            let primary = key.primary_key.fingerprint();
            let subkeys = key
                .public_subkeys
                .iter()
                .map(|subkey| subkey.key.fingerprint());
            let (named, others): (Vec<_>, Vec<_>) = subkeys
                .chain([primary.clone()])
                .partition(|own| is_named(&primary, "") || is_named(own, "") || is_named(own, "!"));
            if !named.is_empty() {
                self.barred.extend(others);
            }
            !named.is_empty()
        });
        self
    }

    /// The signed part of a clear-signed file.
    pub fn verify_inline(&self, file: &[u8], now: Timestamp) -> Result<String> {
        let (message, _) = CleartextSignedMessage::from_armor(file).map_err(|_| {
            error!("it is not one clear-signed message with nothing around it, so its signature cannot be checked")
                .hint("check the address, and any proxy or login on the way")
        })?;
        let signed = message.signed_text();
        self.verify(message.signatures(), signed.as_bytes(), now)?;
        Ok(signed)
    }

    pub fn verify_detached(&self, file: &[u8], signatures: &[u8], now: Timestamp) -> Result<()> {
        let signatures = items::<DetachedSignature>(signatures);
        let signatures: Vec<_> = signatures
            .into_iter()
            .map(|detached| detached.signature)
            .collect();
        self.verify(&signatures, file, now)
    }

    /// One good signature suffices: archives sign with old and new keys while they change over.
    fn verify(&self, signatures: &[Signature], data: &[u8], now: Timestamp) -> Result<()> {
        let mut fault = None;
        for signature in signatures {
            for key in &self.keys {
                match self.judge(key, signature, data, now) {
                    Some(Ok(())) => return Ok(()),
                    Some(Err(error)) => fault = fault.or(Some(error)),
                    None => {}
                }
            }
        }
        Err(fault.unwrap_or_else(|| match signatures {
            [] => error!("it has no signature"),
            _ => error!(
                "its signature is by no trusted key: it was made by {}",
                text::list(signatures.iter().map(issuer))
            )
            .hint("name the repository's public key in `keyring`, or in the base's `Signed-By`"),
        }))
    }

    /// `None` if the signature does not claim to be by this key or a subkey of it.
    fn judge(
        &self,
        key: &SignedPublicKey,
        signature: &Signature,
        data: &[u8],
        now: Timestamp,
    ) -> Option<Result<()>> {
        let mut subkeys = key.public_subkeys.iter();
        let subkey = subkeys.find(|subkey| is_issuer(&subkey.key, signature));
        let signer = subkey.map_or(key.primary_key.fingerprint(), |subkey| {
            subkey.key.fingerprint()
        });
        let signed = match subkey {
            _ if self.barred.contains(&signer) => return None,
            Some(subkey) => check_signature(&subkey.key, signature, data, now)
                .and_then(|()| check_subkey(key, subkey, now)),
            None if is_issuer(&key.primary_key, signature) => {
                check_signature(&key.primary_key, signature, data, now)
            }
            None => return None,
        };
        let verdict = if self.is_revoked(key, subkey) {
            Err(error!("the key is revoked").hint(NEWER_KEY))
        } else {
            signed.and_then(|()| check_primary(key, now))
        };
        Some(verdict.context(|| format!("its signature by {} is not valid", issuer(signature))))
    }

    /// A revocation counts in whichever copy of the key it stands. It is not verified, because a
    /// designated revoker's key is seldom at hand, and believing one can only refuse a file.
    fn is_revoked(&self, key: &SignedPublicKey, subkey: Option<&SignedPublicSubKey>) -> bool {
        let revokes_subkey = |copy: &SignedPublicSubKey| {
            let mut types = copy.signatures.iter().map(Signature::typ);
            subkey.is_some_and(|subkey| subkey.key.fingerprint() == copy.key.fingerprint())
                && types.any(|typ| typ == Some(SignatureType::SubkeyRevocation))
        };
        let copies = self.keys.iter();
        copies
            .filter(|copy| copy.primary_key.fingerprint() == key.primary_key.fingerprint())
            .any(|copy| {
                !copy.details.revocation_signatures.is_empty()
                    || copy.public_subkeys.iter().any(revokes_subkey)
            })
    }
}

/// What can be read of a binary or armoured file. An item of an unknown kind spoils no other.
fn items<T: Deserializable>(bytes: &[u8]) -> Vec<T> {
    const BEGIN: &str = "-----BEGIN PGP ";
    // A parser that cannot get on may repeat its error for ever.
    let readable = |items: Box<dyn Iterator<Item = pgp::errors::Result<T>> + '_>| -> Vec<T> {
        items.take(bytes.len()).flatten().collect()
    };
    let Some(text) = text::decode(bytes).ok().filter(|text| text.contains(BEGIN)) else {
        return T::from_bytes_many(bytes).map(readable).unwrap_or_default();
    };
    let lines: Vec<_> = text.lines().map(str::trim).collect();
    let text = lines.join("\n");
    let blocks = text.split(BEGIN).skip(1);
    blocks
        .filter_map(|block| {
            let block = format!("{BEGIN}{block}\n");
            let (items, _) = T::from_string_many(&block).ok()?;
            Some(readable(items))
        })
        .flatten()
        .collect()
}

fn is_issuer(key: &impl KeyDetails, signature: &Signature) -> bool {
    signature.issuer_fingerprint().contains(&&key.fingerprint())
        || signature.issuer_key_id().contains(&&key.legacy_key_id())
}

fn issuer(signature: &Signature) -> String {
    let fingerprints = signature
        .issuer_fingerprint()
        .into_iter()
        .map(hex::encode_upper);
    let ids = signature.issuer_key_id().into_iter().map(hex::encode_upper);
    let name = fingerprints.chain(ids).next();
    name.unwrap_or_else(|| "an unnamed key".to_owned())
}

fn check_signature(
    key: &impl VerifyingKey,
    signature: &Signature,
    data: &[u8],
    now: Timestamp,
) -> Result<()> {
    use HashAlgorithm::{Md5, Ripemd160, Sha1};
    let resign = "ask the repository's owner to sign it with SHA-256 and a key of today's strength";
    if let Some(hash @ (Md5 | Sha1 | Ripemd160)) = signature.hash_alg() {
        return Err(error!("it uses {hash}, which is too weak").hint(resign));
    }
    if let parameters @ PublicParams::RSA(_) = key.public_params()
        && parameters.write_len() < MIN_MODULUS_BYTES
    {
        return Err(error!("the key has fewer than 2048 bits, which is too weak").hint(resign));
    }
    signature.verify(key, data).map_err(|cause| match cause {
        pgp::errors::Error::Unsupported { .. } | pgp::errors::Error::Unimplemented { .. } => {
            error!("nodegraft does not know its algorithm")
                .hint("ask the repository's owner to sign it with an RSA or Ed25519 key")
        }
        _ => error!("the file has changed since it was signed")
            .hint("try again, or use another mirror"),
    })?;
    let made = signature.created().unwrap_or(key.created_at());
    check_expiry("it", made, signature.signature_expiration_time(), now)
}

fn check_primary(key: &SignedPublicKey, now: Timestamp) -> Result<()> {
    let primary = &key.primary_key;
    let certifications = key.details.users.iter().flat_map(|user| {
        user.signatures.iter().filter(|signature| {
            signature.typ() != Some(SignatureType::CertRevocation)
                && signature
                    .verify_certification(primary, Tag::UserId, &user.id)
                    .is_ok()
        })
    });
    let direct = key.details.direct_signatures.iter();
    let direct = direct.filter(|signature| signature.verify_key(primary).is_ok());
    let current = [newest(certifications), newest(direct)];
    if current.iter().all(Option::is_none) {
        return Err(error!("the key has no valid self-signature").hint(NEWER_KEY));
    }
    let lifetime = current
        .into_iter()
        .flatten()
        .find_map(Signature::key_expiration_time);
    check_expiry("the key", primary.created_at(), lifetime, now)
}

fn check_subkey(key: &SignedPublicKey, subkey: &SignedPublicSubKey, now: Timestamp) -> Result<()> {
    let (primary, own) = (&key.primary_key, &subkey.key);
    let bindings = subkey.signatures.iter();
    let valid = bindings.filter(|binding| binding.verify_subkey_binding(primary, own).is_ok());
    let binding = newest(valid)
        .filter(|binding| binding.key_flags().sign())
        .filter(|binding| {
            let back = binding.embedded_signature();
            back.is_some_and(|back| back.verify_primary_key_binding(own, primary).is_ok())
        })
        .ok_or_else(|| {
            Error::new("the subkey is not bound to its key for signing").hint(NEWER_KEY)
        })?;
    check_expiry(
        "the subkey",
        own.created_at(),
        binding.key_expiration_time(),
        now,
    )
}

fn newest<'a>(signatures: impl Iterator<Item = &'a Signature>) -> Option<&'a Signature> {
    signatures.max_by_key(|signature| signature.created().map(|time| time.as_secs()))
}

fn check_expiry(
    what: &str,
    start: pgp::types::Timestamp,
    lifetime: Option<ExpirationDuration>,
    now: Timestamp,
) -> Result<()> {
    let Some(seconds) = lifetime.and_then(ExpirationDuration::as_secs) else {
        return Ok(());
    };
    let end = Timestamp::from_second(i64::from(start.as_secs()) + i64::from(seconds))?;
    if end <= now {
        return Err(error!("{what} expired at {end}").hint(NEWER_KEY));
    }
    Ok(())
}
