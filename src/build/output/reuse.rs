//! An image or a layer that has not changed is taken from the output that a build replaces.

use std::os::unix::fs::MetadataExt;

use crate::extension::staging::Staging;
use crate::image::store::Store;
use crate::support::digest::{Checksum, Sha256};
use crate::support::error::Result;

/// Takes the earlier file if its digest is the one that `inputs` gave last time, and else calls `write`.
/// `inputs` must name all that decides the bytes. Either way the file is recorded, as `name(its digest)`.
pub fn or_write(
    store: &Store,
    directory: &Staging,
    inputs: &str,
    name: impl Fn(Sha256) -> String,
    write: impl FnOnce() -> Result<Checksum>,
) -> Result<Checksum> {
    let question = this_program().map(|program| format!("{program} writes {inputs}"));
    let known = question
        .as_ref()
        .and_then(|question| store.recall(question));
    let checksum = match known.and_then(|sha256| directory.take_over(&name(sha256), sha256)) {
        Some(checksum) => checksum,
        None => write()?,
    };
    if let Some(question) = question.filter(|_| known != Some(checksum.sha256)) {
        store.remember(&question, checksum.sha256)?;
    }
    directory.record(&name(checksum.sha256), checksum)
}

/// Two binaries of one version may hold different compressors, so a version would not do.
fn this_program() -> Option<String> {
    let file = std::fs::metadata("/proc/self/exe").ok()?;
    let (size, seconds, nanoseconds) = (file.size(), file.mtime(), file.mtime_nsec());
    let version = env!("CARGO_PKG_VERSION");
    Some(format!("{version} {size} {seconds}.{nanoseconds}"))
}
