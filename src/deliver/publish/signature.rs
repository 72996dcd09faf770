//! `SHA256SUMS.gpg`

use jiff::Timestamp;

use super::folder::Folder;
use crate::build::apt::Keyring;
use crate::build::output::SUMS_FILE;
use crate::remote::sign::openpgp::SecretKey;
use crate::support::error::{Context, Error, Result, error};

pub const FILE: &str = "SHA256SUMS.gpg";

/// The signature that is to go with the folder's new sums.
pub fn next(folder: &Folder, key: Option<&SecretKey>) -> Result<Option<Vec<u8>>> {
    let (old, path) = (folder.read(FILE)?, folder.path(FILE));
    let Some(key) = key else {
        return match old {
            None => Ok(None),
            Some(_) => Err(error!(
                "{} would no longer match, and nodes that check it would stop updating",
                path.display()
            )
            .hint("give the key with `--gpg-key`; to publish unsigned, delete that file first")),
        };
    };
    let keyring = Keyring::parse(&key.public()?)?;
    let verify =
        |sums: &[u8], signature: &[u8]| keyring.verify_detached(sums, signature, Timestamp::now());
    let sums = folder.sums();
    // Either nothing changes, or a run was cut short between the two files.
    if old.as_ref().is_some_and(|old| verify(&sums, old).is_ok()) {
        return Ok(old);
    }
    let signature = first_valid(key, &sums, verify)
        .context(|| format!("cannot sign with the key {}", key.fingerprint()))?;
    // The key must not come to vouch for lines that someone else has added.
    if let Some(old) = old {
        verify(&folder.read(SUMS_FILE)?.unwrap_or_default(), &old).map_err(|cause| {
            let hint = format!("if the folder's files are the ones that you published, as when the key is new, delete {FILE} and try again");
            let message = format!("this key does not vouch for {}", folder.path(SUMS_FILE).display());
            cause.context(message).replace_hint(hint)
        })?;
    }
    Ok(Some(signature))
}

fn first_valid(
    key: &SecretKey,
    sums: &[u8],
    verify: impl Fn(&[u8], &[u8]) -> Result<()>,
) -> Result<Vec<u8>> {
    const ANOTHER: &str = "renew the key, or use another";
    let mut first_fault: Option<Error> = None;
    for signature in key.signatures(sums) {
        let verified = signature.and_then(|signature| {
            verify(sums, &signature).map_err(|cause| cause.replace_hint(ANOTHER))?;
            Ok(signature)
        });
        match verified {
            Ok(signature) => return Ok(signature),
            Err(fault) => first_fault = first_fault.or(Some(fault)),
        }
    }
    Err(first_fault.unwrap_or_else(|| error!("no part of it is for signing").hint(ANOTHER)))
}
