//! The `SHA256SUMS` of a published directory, which says what nodes may fetch.

use std::collections::BTreeMap;
use std::path::Path;

use crate::extension::sums::{SUMS_FILE, sums_line};
use crate::support::digest::Sha256;
use crate::support::error::{Context, Result, error, optional};
use crate::support::{disk, text};

/// The detached OpenPGP signature of the sums.
pub const SIGNATURE_FILE: &str = "SHA256SUMS.gpg";
const TEXT_LIMIT: u64 = 64 << 20;

/// The digest of each file, by its name.
pub type Listing = BTreeMap<String, Sha256>;

/// Reads one of the directory's small files, if it is there.
pub fn read_file(path: &Path) -> Result<Option<Vec<u8>>> {
    disk::refuse_irregular(path)?;
    let Some(file) = optional(disk::open(path))? else {
        return Ok(None);
    };
    let bytes = text::read_limited(file, TEXT_LIMIT);
    bytes
        .context(|| format!("cannot read {}", path.display()))
        .map(Some)
}

/// A directory without sums lists nothing.
pub fn read(directory: &Path) -> Result<Listing> {
    let path = directory.join(SUMS_FILE);
    parse(&read_file(&path)?.unwrap_or_default())
        .context(|| format!("cannot add to {}", path.display()))
        .hint("name an empty directory, or one that `publish` has written")
}

pub fn to_bytes(listing: &Listing) -> Vec<u8> {
    let lines = listing
        .iter()
        .map(|(name, digest)| sums_line(name, *digest));
    String::from_iter(lines).into_bytes()
}

/// One bad line is an error, because `systemd-sysupdate` drops the whole file for it.
fn parse(bytes: &[u8]) -> Result<Listing> {
    let mut listing = Listing::new();
    for (line, number) in text::decode(bytes)?.lines().zip(1..) {
        if line.is_empty() {
            continue;
        }
        let (name, digest) = parse_line(line)
            .ok_or_else(|| error!("line {number} is not a digest and a bare file name"))?;
        listing.insert(name.to_owned(), digest);
    }
    Ok(listing)
}

fn parse_line(line: &str) -> Option<(&str, Sha256)> {
    let (digest, name) = line.split_once(' ')?;
    let name = name.strip_prefix([' ', '*'])?;
    if name.is_empty() || name.contains('/') {
        return None;
    }
    Some((name, digest.parse().ok()?))
}
