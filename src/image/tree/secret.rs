//! Recognizes files that hold a private key or a login.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use memchr::memmem;
use pgp::composed::{Deserializable, SignedSecretKey};
use serde_json::Value;

use super::ImagePath;
use crate::support::secrets::has_credential;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum SecretKind {
    PrivateKey,
    Login,
}

/// A file with a secret that a source has put into the image.
#[derive(Clone, Debug)]
pub struct Secret {
    pub kind: SecretKind,
    /// The file's path in the source, unless the recipe asks for this very file.
    pub taken_in_bulk_from: Option<ImagePath>,
}

/// What one source has put into the image that others should not read, by its paths there.
#[derive(Clone, Debug, Default)]
pub struct Sensitive {
    pub secrets: BTreeMap<ImagePath, Secret>,
    /// These were closed to other users in the source, and the recipe gives them no mode.
    pub opened: BTreeSet<ImagePath>,
}

impl Sensitive {
    pub fn is_empty(&self) -> bool {
        self.secrets.is_empty() && self.opened.is_empty()
    }
}

impl SecretKind {
    pub(super) fn of(bytes: &[u8]) -> Option<Self> {
        if has_pem_key(bytes)
            || is_der_key(bytes)
            || is_pkcs12_with_key(bytes)
            || is_openpgp_key(bytes)
        {
            return Some(Self::PrivateKey);
        }
        (has_registry_login(bytes)
            || has_authorization_header(bytes)
            || is_login_file(bytes)
            || is_recipe_with_credential(bytes))
        .then_some(Self::Login)
    }
}

impl fmt::Display for SecretKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::PrivateKey => "a private key",
            Self::Login => "a login",
        })
    }
}

/// The armour may stand in a JSON string. Code that only names the armour has no base64 in it.
fn has_pem_key(bytes: &[u8]) -> bool {
    if memmem::find(bytes, b"PRIVATE KEY").is_none() {
        return false;
    }
    let text = String::from_utf8_lossy(bytes)
        .replace("\\r", "")
        .replace("\\n", "\n");
    text.split("-----BEGIN ").skip(1).any(|block| {
        let Some((label, rest)) = block.split_once("-----") else {
            return false;
        };
        let body = rest.split_once("-----END ").map_or("", |(body, _)| body);
        let is_header = |line: &&str| line.contains(": ");
        let data: String = body
            .lines()
            .filter(|line| !is_header(line))
            .map(str::trim)
            .collect();
        let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/=".contains(c);
        label.contains("PRIVATE KEY") && !data.is_empty() && data.chars().all(is_base64)
    })
}

/// Whether the file is one ASN.1 sequence that starts as a key of PKCS #8, PKCS #1 or SEC 1 does.
fn is_der_key(bytes: &[u8]) -> bool {
    let (length, fields) = match bytes {
        [0x30, 0x82, high, low, fields @ ..] => (u16::from_be_bytes([*high, *low]), fields),
        [0x30, 0x81, length, fields @ ..] | [0x30, length, fields @ ..] => {
            ((*length).into(), fields)
        }
        _ => return false,
    };
    usize::from(length) == fields.len()
        && matches!(fields, [2, 1, 0, 0x30 | 2, ..] | [2, 1, 1, 4, ..])
}

/// A PKCS #12 file names the bag of its key in the clear. A store of certificates has no such bag.
fn is_pkcs12_with_key(bytes: &[u8]) -> bool {
    const BAG_TYPES: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x0a\x01";
    let is_key_bag = |start: usize| matches!(bytes.get(start + BAG_TYPES.len()), Some(1 | 2));
    bytes.starts_with(&[0x30]) && memmem::find_iter(bytes, BAG_TYPES).any(is_key_bag)
}

/// Whether the file is what `gpg --export-secret-keys` writes without `--armor`.
fn is_openpgp_key(bytes: &[u8]) -> bool {
    matches!(bytes, [0x94 | 0x95 | 0xc5, ..]) && SignedSecretKey::from_bytes(bytes).is_ok()
}

/// Whether the file is a Docker `config.json` or a Podman `auth.json` with a login in it.
fn has_registry_login(bytes: &[u8]) -> bool {
    if memmem::find(bytes, b"\"auths\"").is_none() {
        return false;
    }
    let config: Value = serde_json::from_slice(bytes).unwrap_or_default();
    let mut logins = config["auths"].as_object().into_iter().flatten();
    logins.any(|(_, login)| {
        let is_set = |key| login[key].as_str().is_some_and(|value| !value.is_empty());
        ["auth", "password", "identitytoken"]
            .into_iter()
            .any(is_set)
    })
}

/// Whether the file is a containerd `hosts.toml` that sends a host an `Authorization` header.
fn has_authorization_header(bytes: &[u8]) -> bool {
    if memmem::find(bytes, b"header").is_none() || memmem::find(bytes, b"[host").is_none() {
        return false;
    }
    let config: toml::Table = toml::from_slice(bytes).unwrap_or_default();
    let hosts = config.get("host").and_then(toml::Value::as_table);
    let hosts = hosts
        .into_iter()
        .flatten()
        .filter_map(|(_, host)| host.as_table());
    let mut headers = hosts
        .chain([&config])
        .filter_map(|host| host.get("header")?.as_table());
    headers.any(|header| {
        header
            .keys()
            .any(|name| name.eq_ignore_ascii_case("authorization"))
    })
}

/// Whether the file is a `.netrc` or a `.git-credentials`, going by its first entry.
fn is_login_file(bytes: &[u8]) -> bool {
    let mut entries = bytes.trim_ascii_start();
    while entries.starts_with(b"#") {
        let line_end = memchr::memchr(b'\n', entries).unwrap_or(entries.len());
        entries = entries[line_end..].trim_ascii_start();
    }
    if !entries.starts_with(b"machine") && !entries.starts_with(b"http") {
        return false;
    }
    let text = String::from_utf8_lossy(entries);
    match Vec::from_iter(text.split_whitespace().take(6))[..] {
        ["machine", _, "login", _, "password", _] | ["machine", _, "password", _, ..] => true,
        [address, ..] => has_credential(address),
        [] => false,
    }
}

/// Whether the file is a recipe, such as another pool's, in which an address has a password or a token.
fn is_recipe_with_credential(bytes: &[u8]) -> bool {
    if memmem::find(bytes, b"://").is_none() {
        return false;
    }
    let text = String::from_utf8_lossy(bytes);
    let mut lines = text.trim_start_matches('\u{feff}').lines();
    lines.any(|line| line.starts_with("schema:") || line.starts_with("sources:"))
        && has_credential(&text)
}

#[cfg(test)]
mod tests {
    use p256::pkcs8::{EncodePrivateKey, EncodePublicKey, LineEnding};

    use super::*;

    #[test]
    fn a_key_is_found_in_each_form_and_a_mention_is_not() {
        let key = p256::SecretKey::from_slice(&[7; 32]).unwrap();
        let pem = key.to_pkcs8_pem(LineEnding::CRLF).unwrap().to_string();
        let public = key.public_key();
        let forms: [Vec<u8>; 5] = [
            pem.clone().into(),
            serde_json::json!({"private_key": pem}).to_string().into(),
            format!("key: |\n  {}", pem.replace('\n', "\n  ")).into(),
            key.to_pkcs8_der().unwrap().as_bytes().into(),
            key.to_sec1_der().unwrap().to_vec(),
        ];
        for (number, bytes) in forms.iter().enumerate() {
            assert_eq!(
                SecretKind::of(bytes),
                Some(SecretKind::PrivateKey),
                "{number}"
            );
        }
        let harmless: [Vec<u8>; 5] = [
            public.to_public_key_pem(LineEnding::LF).unwrap().into(),
            public.to_public_key_der().unwrap().into_vec(),
            "-----BEGIN PRIVATE KEY-----\n...\n-----END PRIVATE KEY-----".into(),
            "a = '-----BEGIN PRIVATE KEY-----'\nb = '-----END PRIVATE KEY-----'".into(),
            r#"{"auths": {"example.org": {}}, "credsStore": "pass"}"#.into(),
        ];
        for (number, bytes) in harmless.iter().enumerate() {
            assert_eq!(SecretKind::of(bytes), None, "{number}");
        }
    }

    #[test]
    fn a_login_file_is_found_by_its_first_entry() {
        for (text, is_login) in [
            ("https://me:pw@example.org\n", true),
            ("https://token@example.org\n", true),
            ("# Mine\n\nmachine\texample.org login me password pw", true),
            ("# machine example.org login me password pw", false),
            ("machine example.org login me", false),
            ("https://example.org/@me/a?v=1", false),
            ("https://example.org:8443/a@1.2", false),
            ("httpd: see https://me:pw@example.org", false),
        ] {
            let expected = is_login.then_some(SecretKind::Login);
            assert_eq!(SecretKind::of(text.as_bytes()), expected, "{text}");
        }
    }
}
