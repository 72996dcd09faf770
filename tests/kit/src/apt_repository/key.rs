//! OpenPGP keys for tests, sound and otherwise.

use std::num::NonZero;

use pgp::composed::{
    ArmorOptions, CleartextSignedMessage, DetachedSignature, KeyType, SecretKeyParamsBuilder,
    SignedPublicKey, SignedSecretKey, SubkeyParamsBuilder,
};
use pgp::crypto::hash::HashAlgorithm;
use pgp::packet::{Signature, SignatureConfig, SignatureType, Subpacket, SubpacketData};
use pgp::ser::Serialize;
use pgp::types::{ExpirationDuration, KeyDetails, Password, SigningKey, Tag, Timestamp};

const DAY: u32 = 24 * 60 * 60;

#[derive(Clone)]
pub struct Key {
    secret: SignedSecretKey,
    pub public: SignedPublicKey,
    /// What its signatures of files use.
    pub hash: HashAlgorithm,
}

impl Default for Key {
    fn default() -> Self {
        Self::new()
    }
}

impl Key {
    pub fn new() -> Self {
        Self::generate(KeyType::Ed25519Legacy, false)
    }

    pub fn rsa() -> Self {
        Self::generate(KeyType::Rsa(2048), false)
    }

    /// It signs files with a subkey, as Debian's archive does.
    pub fn with_subkey() -> Self {
        Self::generate(KeyType::Ed25519Legacy, true)
    }

    /// Made ten days ago.
    fn generate(kind: KeyType, has_subkey: bool) -> Self {
        let made = Timestamp::from_secs(Timestamp::now().as_secs() - 10 * DAY);
        let mut subkey = SubkeyParamsBuilder::default();
        subkey
            .key_type(kind.clone())
            .can_sign(true)
            .created_at(made);
        let mut key = SecretKeyParamsBuilder::default();
        key.key_type(kind)
            .can_sign(true)
            .can_certify(true)
            .created_at(made);
        key.primary_user_id("Example archive".into());
        key.subkeys(
            has_subkey
                .then(|| subkey.build().unwrap())
                .into_iter()
                .collect(),
        );
        let secret = key.build().unwrap().generate(rand::thread_rng()).unwrap();
        let public = secret.to_public_key();
        Self {
            secret,
            public,
            hash: HashAlgorithm::Sha512,
        }
    }

    /// With a lifetime, counted from ten days ago.
    pub fn lasting(mut self, days: u32) -> Self {
        let lifetime = ExpirationDuration::from_days(NonZero::new(days).unwrap());
        let lifetime = Subpacket::regular(SubpacketData::KeyExpirationTime(lifetime)).unwrap();
        let (signer, primary) = (&self.secret.primary_key, &self.public.primary_key);
        let amended = |old: &Signature| {
            let mut config = old.config().unwrap().clone();
            config.hashed_subpackets.push(lifetime.clone());
            config
        };
        let none = Password::empty();
        if let Some(subkey) = self.public.public_subkeys.first_mut() {
            let config = amended(&subkey.signatures[0]);
            let binding = config.sign_subkey_binding(signer, primary, &none, &subkey.key);
            subkey.signatures = vec![binding.unwrap()];
        } else {
            let user = &mut self.public.details.users[0];
            let config = amended(&user.signatures[0]);
            let signature =
                config.sign_certification(signer, primary, &none, Tag::UserId, &user.id);
            user.signatures = vec![signature.unwrap()];
        }
        self
    }

    /// Revokes the subkey if there is one, and else the key.
    pub fn revoked(mut self) -> Self {
        let (signer, primary) = (&self.secret.primary_key, &self.public.primary_key);
        let (none, hash) = (Password::empty(), self.hash);
        if let Some(subkey) = self.public.public_subkeys.first_mut() {
            let config = config(signer, SignatureType::SubkeyRevocation, hash);
            let revocation = config.sign_subkey_binding(signer, primary, &none, &subkey.key);
            subkey.signatures.push(revocation.unwrap());
        } else {
            let config = config(signer, SignatureType::KeyRevocation, hash);
            let revocation = config.sign_key(signer, &none, primary).unwrap();
            self.public.details.revocation_signatures.push(revocation);
        }
        self
    }

    pub fn fingerprint(&self) -> String {
        format!("{:X}", self.public.fingerprint())
    }

    pub fn armoured(&self) -> String {
        self.public
            .to_armored_string(ArmorOptions::default())
            .unwrap()
    }

    pub fn binary(&self) -> Vec<u8> {
        self.public.to_bytes().unwrap()
    }

    /// An `InRelease` with a signature by each key.
    pub fn clear_sign(keys: &[&Key], text: &str) -> String {
        let sign = |text: &str| {
            Ok(keys
                .iter()
                .map(|key| key.sign(SignatureType::Text, text))
                .collect())
        };
        let message = CleartextSignedMessage::new_many(text, sign).unwrap();
        message.to_armored_string(ArmorOptions::default()).unwrap()
    }

    /// A `Release.gpg`.
    pub fn sign_detached(&self, text: &str) -> String {
        let signature = DetachedSignature::new(self.sign(SignatureType::Binary, text));
        signature
            .to_armored_string(ArmorOptions::default())
            .unwrap()
    }

    fn sign(&self, kind: SignatureType, text: &str) -> Signature {
        let (none, bytes) = (Password::empty(), text.as_bytes());
        let primary = &self.secret.primary_key;
        match self.secret.secret_subkeys.first() {
            Some(subkey) => config(&subkey.key, kind, self.hash).sign(&subkey.key, &none, bytes),
            None => config(primary, kind, self.hash).sign(primary, &none, bytes),
        }
        .unwrap()
    }
}

fn config(key: &impl SigningKey, kind: SignatureType, hash: HashAlgorithm) -> SignatureConfig {
    let mut config = SignatureConfig::v4(kind, key.algorithm(), hash);
    config.hashed_subpackets = [
        SubpacketData::SignatureCreationTime(Timestamp::now()),
        SubpacketData::IssuerFingerprint(key.fingerprint()),
    ]
    .map(|data| Subpacket::regular(data).unwrap())
    .into();
    config
}
