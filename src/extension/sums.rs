//! `SHA256SUMS`, as `sha256sum` writes and reads it.

use std::collections::BTreeMap;

use crate::support::digest::Sha256;

pub const SUMS_FILE: &str = "SHA256SUMS";

pub fn sums_line(name: &str, digest: Sha256) -> String {
    format!("{digest}  {name}\n")
}

/// The digest of each name. Damaged lines are left out.
pub fn parse_sums(bytes: &[u8]) -> BTreeMap<String, Sha256> {
    let entry = |line: &str| {
        let (digest, name) = line.split_once("  ")?;
        Some((name.to_owned(), digest.parse().ok()?))
    };
    let text = String::from_utf8_lossy(bytes);
    text.lines().filter_map(entry).collect()
}
