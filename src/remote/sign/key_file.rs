//! Where a key comes from, and the PEM and the encryption around it.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use crypto_secretbox::XSalsa20Poly1305;
use crypto_secretbox::aead::{Aead, KeyInit};
use serde::Deserialize;

use super::base64_bytes::Base64;
use crate::support::error::{Context, Error, Result, error};
use crate::support::text;

const SIZE_LIMIT: u64 = 1 << 20;
const PASSWORD_VARIABLE: &str = "COSIGN_PASSWORD";

/// Parses the file at `path`, or the variable that `env://NAME` names, as cosign does.
pub fn load<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    let name = path.to_string_lossy();
    if name.contains("-----BEGIN") {
        return Err(error!("a key's text was given in place of its file's name")
            .hint("name a file, or write `env://NAME` for a variable that holds the key"));
    }
    let text = match name.split_once("://") {
        Some(("env", variable)) => std::env::var_os(variable)
            .ok_or_else(|| error!("the variable {variable}, which is to hold the key, is not set"))
            .and_then(|value| text::decode(value.as_bytes()))?,
        Some((scheme, _)) if !path.exists() => {
            return Err(error!("nodegraft reads no key from `{scheme}://`").hint(
                "sign the pushed image with `cosign sign`, and verify with the file that `cosign public-key` prints",
            ));
        }
        _ => text::read_file(path, SIZE_LIMIT)?.text.clone(),
    };
    parse(&text).context(|| format!("cannot use the key {name}"))
}

/// One block of a PEM file.
pub struct Block<'t> {
    pub label: &'t str,
    pub bytes: Vec<u8>,
}

impl<'t> Block<'t> {
    /// Finds the first block whose label has this ending, whatever surrounds it or its line width.
    pub fn find(text: &'t str, ending: &str) -> Result<Option<Self>> {
        let blocks = text.split("-----BEGIN ").skip(1);
        let Some((label, rest)) = blocks
            .filter_map(|block| block.split_once("-----"))
            .find(|(label, _)| label.ends_with(ending))
        else {
            return Ok(None);
        };
        if rest.trim_start().starts_with("Proc-Type:") {
            return Err(encrypted_by_openssl());
        }
        let bytes = rest.split_once("-----END ").and_then(|(body, _)| {
            let digits: String = body.split_whitespace().collect();
            BASE64_STANDARD.decode(digits).ok()
        });
        let bytes = bytes.ok_or_else(|| error!("its PEM text is damaged or cut short"))?;
        Ok(Some(Self { label, bytes }))
    }
}

pub fn encrypted_by_openssl() -> Error {
    error!("it has OpenSSL's encryption, and nodegraft reads only cosign's")
        .hint("pass it decrypted, as in `--key <(openssl pkey -in FILE)`")
}

#[derive(Deserialize)]
struct Encrypted {
    kdf: Derivation,
    cipher: Cipher,
    ciphertext: Base64,
}

#[derive(Deserialize)]
struct Derivation {
    name: String,
    params: Cost,
    salt: Base64,
}

#[derive(Deserialize)]
struct Cost {
    #[serde(rename = "N")]
    n: u32,
    r: u32,
    p: u32,
}

#[derive(Deserialize)]
struct Cipher {
    name: String,
    nonce: Base64,
}

/// Decrypts a cosign key, and returns it as PKCS#8.
pub fn decrypt(json: &[u8]) -> Result<Vec<u8>> {
    let unknown = || error!("it is damaged, or encrypted in a way that cosign does not use");
    let Encrypted {
        kdf,
        cipher,
        ciphertext,
    } = serde_json::from_slice(json).map_err(|_| unknown())?;
    let Cost { n, r, p } = kdf.params;
    // Any other cost could exhaust memory.
    let ("scrypt", "nacl/secretbox", 32_768 | 65_536 | 131_072, 8, 1) =
        (&*kdf.name, &*cipher.name, n, r, p)
    else {
        return Err(unknown());
    };
    let nonce: [u8; 24] = cipher.nonce.0.try_into().map_err(|_| unknown())?;
    let password = std::env::var_os(PASSWORD_VARIABLE);
    let mut secret = [0; 32];
    let cost = scrypt::Params::new(n.ilog2() as u8, r, p, secret.len()).map_err(|_| unknown())?;
    let typed = password.as_deref().unwrap_or_default().as_bytes();
    scrypt::scrypt(typed, &kdf.salt.0, &cost, &mut secret).map_err(|_| unknown())?;
    let opened = XSalsa20Poly1305::new(&secret.into()).decrypt(&nonce.into(), &*ciphertext.0);
    opened.map_err(|_| {
        let error = match password {
            Some(_) => error!("the password in {PASSWORD_VARIABLE} does not open it"),
            None => error!("it needs a password"),
        };
        error.hint(format!("set {PASSWORD_VARIABLE} to the key's password"))
    })
}
