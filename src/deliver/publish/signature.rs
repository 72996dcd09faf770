//! Keeping `SHA256SUMS.gpg` in step with the sums.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::directory::PublishedDirectory;
use super::sums::{self, Listing, SIGNATURE_FILE};
use crate::deliver::provision::update_file_names;
use crate::extension::sums::SUMS_FILE;
use crate::remote::sign::Keyring;
use crate::remote::sign::openpgp::SecretKey;
use crate::support::disk;
use crate::support::error::{Context, Result, error};

const USE_ANOTHER_KEY: &str = "renew the key, or use another";

/// Refuses a signed directory unless `key` signed its listing, because the key must not come to
/// vouch for lines that someone else has added.
pub fn verify_listing(directory: &mut PublishedDirectory, key: Option<&SecretKey>) -> Result<()> {
    let Some(signature) = directory.read(SIGNATURE_FILE)? else {
        return Ok(());
    };
    let Some(key) = key else {
        return Err(error!(
            "{} would no longer match, and nodes that check it would stop updating",
            directory.path(SIGNATURE_FILE).display()
        )
        .hint("give the key with `--gpg-key`; to publish unsigned, delete that file first"));
    };
    let sums = directory.read(SUMS_FILE)?.unwrap_or_default();
    let Err(cause) = verify(key, &sums, &signature) else {
        return Ok(());
    };
    if let Some(listing) = find_signed_listing(directory, key, &signature)? {
        directory.listing = listing;
        return Ok(());
    }
    // A key that has expired is the likelier cause, and has a better message.
    sign(key, &sums)?;
    let message = format!(
        "this key does not vouch for {}",
        directory.path(SUMS_FILE).display()
    );
    Err(cause.context(message).replace_hint(format!(
        "if the directory's files are the ones that you published, as when the key is new, delete {SIGNATURE_FILE} and try again"
    )))
}

/// Returns a signature of `sums`, unless the directory has that already.
pub fn renew(
    directory: &PublishedDirectory,
    key: &SecretKey,
    sums: &[u8],
) -> Result<Option<Vec<u8>>> {
    match directory.read(SIGNATURE_FILE)? {
        Some(signature) if verify(key, sums, &signature).is_ok() => Ok(None),
        _ => sign(key, sums).map(Some),
    }
}

/// Works out the sums that a signature was made for, where a run of release 0.1.0 or a copy of the
/// directory was cut short between the two files. Such a run changed the files of one extension.
fn find_signed_listing(
    directory: &PublishedDirectory,
    key: &SecretKey,
    signature: &[u8],
) -> Result<Option<Listing>> {
    let mut names = Vec::new();
    for path in disk::list(directory.root())? {
        if path.is_file() {
            names.extend(
                path.file_name()
                    .and_then(|name| name.to_str())
                    .map(str::to_owned),
            );
        }
    }
    // An extension's names start with `NAME_`, or with `NAME.` if it has no version.
    let prefixes: BTreeSet<_> = names
        .iter()
        .filter_map(|name| name.get(..=name.find(['_', '.'])?))
        .collect();
    for prefix in prefixes {
        let update_files = update_file_names(prefix.trim_end_matches(['_', '.']));
        let mut listing = directory.served();
        for name in &names {
            let is_of_extension = name.starts_with(prefix) || update_files.contains(name);
            let is_listed_image = name.ends_with(".raw") && listing.contains_key(name);
            if is_of_extension
                && !is_listed_image
                && let Some(digest) = directory.found(name)?
            {
                listing.insert(name.clone(), digest);
            }
        }
        if verify(key, &sums::to_bytes(&listing), signature).is_ok() {
            return Ok(Some(listing));
        }
    }
    Ok(None)
}

fn verify(key: &SecretKey, sums: &[u8], signature: &[u8]) -> Result<()> {
    Keyring::parse(&key.public()?)?.verify_detached(sums, signature, Timestamp::now())
}

/// Signs with the first part of the key whose signature a node would accept.
fn sign(key: &SecretKey, sums: &[u8]) -> Result<Vec<u8>> {
    let mut first_fault = None;
    for signature in key.signatures(sums) {
        let fault = match signature {
            Ok(signature) => match verify(key, sums, &signature) {
                Ok(()) => return Ok(signature),
                Err(fault) => fault.replace_hint(USE_ANOTHER_KEY),
            },
            Err(fault) => fault,
        };
        first_fault.get_or_insert(fault);
    }
    let fault =
        first_fault.unwrap_or_else(|| error!("no part of it is for signing").hint(USE_ANOTHER_KEY));
    Err(fault).context(|| format!("cannot sign with the key {}", key.fingerprint()))
}
