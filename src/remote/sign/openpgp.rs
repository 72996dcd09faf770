//! Detached OpenPGP signatures, as `systemd-sysupdate` checks them.

use std::path::Path;

use pgp::composed::{Deserializable, DetachedSignature, SignedSecretKey};
use pgp::crypto::hash::HashAlgorithm;
use pgp::packet::{Signature, SignatureConfig, SignatureType, Subpacket, SubpacketData};
use pgp::ser::Serialize;
use pgp::types::{KeyDetails, KeyVersion, Password, SigningKey, Timestamp};

use crate::support::error::{Context, Result, error};
use crate::support::{disk, text};

const PASSPHRASE_VARIABLE: &str = "NODEGRAFT_GPG_PASSPHRASE";
const EXPORT: &str = "give what `gpg --export-secret-keys KEY` writes, with or without `--armor`";

pub struct SecretKey {
    key: SignedSecretKey,
    passphrase: Password,
}

impl SecretKey {
    pub fn load(path: &Path) -> Result<Self> {
        let key = text::read_limited(disk::open(path)?, 4 << 20)
            .and_then(|bytes| parse(&bytes))
            .context(|| format!("cannot use the key {}", path.display()))?;
        let passphrase = std::env::var(PASSPHRASE_VARIABLE)
            .unwrap_or_default()
            .into();
        Ok(Self { key, passphrase })
    }

    /// The public key, as `gpg --export` writes it.
    pub fn public(&self) -> Result<Vec<u8>> {
        Ok(self.key.to_public_key().to_bytes()?)
    }

    pub fn fingerprint(&self) -> String {
        format!("{:X}", self.key.primary_key.fingerprint())
    }

    /// Makes a binary signature with each subkey or primary key that may sign, in the order that gpg
    /// would try them. The caller verifies them to find out which keys have expired or are revoked.
    pub fn signatures(&self, data: &[u8]) -> impl Iterator<Item = Result<Vec<u8>>> {
        let may_sign = |signature: &Signature| signature.key_flags().sign();
        let subkeys = self
            .key
            .secret_subkeys
            .iter()
            .rev()
            .filter(move |subkey| subkey.signatures.iter().any(may_sign))
            .map(|subkey| self.sign(&subkey.key, data));
        let primary = std::iter::once(&self.key.primary_key)
            .filter(move |_| self.own_certifications().any(may_sign))
            .map(|primary| self.sign(primary, data));
        subkeys.chain(primary)
    }

    fn own_certifications(&self) -> impl Iterator<Item = &Signature> {
        let (details, primary) = (&self.key.details, &self.key.primary_key);
        let of_users = details.users.iter().flat_map(|user| &user.signatures);
        of_users
            .chain(&details.direct_signatures)
            .filter(|signature| {
                signature
                    .issuer_fingerprint()
                    .contains(&&primary.fingerprint())
                    || signature
                        .issuer_key_id()
                        .contains(&&primary.legacy_key_id())
            })
    }

    /// Signatures are dated when the key last changed. That keeps the clock out of them, and no
    /// verifier finds them older than the key.
    fn signing_time(&self) -> Timestamp {
        let subkeys = self.key.secret_subkeys.iter();
        let bindings = subkeys.flat_map(|subkey| &subkey.signatures);
        let changes = self.own_certifications().chain(bindings);
        let times = changes.filter_map(Signature::created);
        let latest = times.max_by_key(|time| time.as_secs());
        latest.unwrap_or(self.key.primary_key.created_at())
    }

    fn sign(&self, signer: &impl SigningKey, data: &[u8]) -> Result<Vec<u8>> {
        let mut config = SignatureConfig::v4(
            SignatureType::Binary,
            signer.algorithm(),
            HashAlgorithm::Sha512,
        );
        config.hashed_subpackets = vec![
            Subpacket::regular(SubpacketData::SignatureCreationTime(self.signing_time()))?,
            Subpacket::regular(SubpacketData::IssuerFingerprint(signer.fingerprint()))?,
        ];
        let issuer = SubpacketData::IssuerKeyId(signer.legacy_key_id());
        config.unhashed_subpackets = vec![Subpacket::regular(issuer)?];
        let signature = config.sign(signer, &self.passphrase, data).map_err(|_| {
            error!("its secret part is locked, or is not in the file").hint(format!(
                "set `{PASSPHRASE_VARIABLE}` to the key's passphrase"
            ))
        })?;
        Ok(DetachedSignature::new(signature).to_bytes()?)
    }
}

/// The library's own errors are left out, since they may quote the file.
fn parse(bytes: &[u8]) -> Result<SignedSecretKey> {
    let armoured = text::decode(bytes)
        .ok()
        .filter(|text| text.contains("-----BEGIN PGP "));
    let keys = match &armoured {
        Some(text) => SignedSecretKey::from_string_many(text.trim_start()).map(|(keys, _)| keys),
        None => SignedSecretKey::from_bytes_many(bytes),
    };
    let mut keys = keys.into_iter().flatten().map_while(|key| key.ok());
    match (keys.next(), keys.next()) {
        (None, _) => Err(error!("it holds no OpenPGP secret key").hint(EXPORT)),
        (Some(_), Some(_)) => Err(error!("it holds more than one key").hint(EXPORT)),
        (Some(key), None) if key.primary_key.version() != KeyVersion::V4 => Err(error!(
            "it is not a key of version 4, which the nodes' gpg reads"
        )
        .hint("make one with `gpg --quick-generate-key NAME ed25519 sign`")),
        (Some(key), None) => Ok(key),
    }
}
