//! Tells the files of an output directory from those that a user has put there.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::sums::{SUMS_FILE, parse_sums};
use super::{file_names, manifest};
use crate::support::digest::Sha256;
use crate::support::error::{Result, error};
use crate::support::{disk, text};

const SIZE_LIMIT: u64 = 64 << 20;
/// An output may have these without its manifest listing them.
const UNLISTED: [&str; 8] = [
    SUMS_FILE,
    manifest::FILE_NAME,
    "oci/oci-layout",
    "oci/blobs/sha256/DIGEST",
    file_names::SIGNER_KEY,
    file_names::SUMS_SIGNATURE,
    file_names::PROVENANCE_SIGNATURE,
    file_names::SBOM_SIGNATURE,
];
/// The names that hold a digest, as the text before it and after it.
const NAMED_BY_DIGEST: [(&str, &str); 3] = [
    ("oci/blobs/sha256/", ""),
    ("signatures/sha256-", ".sig.json"),
    ("signatures/sha256-", ".sigstore.json"),
];
const SHOWN: usize = 10;

pub fn is_output(directory: &Path) -> bool {
    directory.join(SUMS_FILE).is_file() && listed_files(directory).is_some()
}

/// Replacing `directory` deletes all in it, so it must be absent, empty, or an output with nothing added.
pub fn refuse_foreign(directory: &Path) -> Result<()> {
    if !directory.exists() {
        return Ok(());
    }
    let shown = directory.display();
    if !directory.is_dir() {
        return Err(
            error!("{shown} exists, and is not an output directory of nodegraft")
                .hint("move it away, or name another place with `-o`"),
        );
    }
    let listed = listed_files(directory);
    let foreign = foreign_paths(directory, listed.as_ref())?;
    if foreign.is_empty() {
        return Ok(());
    }
    let mut names = text::list(
        foreign
            .iter()
            .take(SHOWN)
            .map(|path| text::printable(&path.to_string_lossy())),
    );
    if foreign.len() > SHOWN {
        names += &format!(" and {} more", foreign.len() - SHOWN);
    }
    let error = match listed {
        Some(_) => error!("replacing {shown} would delete what nodegraft did not write: {names}"),
        None => error!("{shown} is not an output directory of nodegraft: it holds {names}"),
    };
    Err(error.hint("move that away, or name another place with `-o`"))
}

/// The files of the output in `directory`, or `None` if there is no output.
/// `SHA256SUMS` stands in for a manifest that is damaged.
fn listed_files(directory: &Path) -> Option<BTreeSet<PathBuf>> {
    #[derive(Deserialize)]
    struct AnyManifest {
        #[serde(rename = "nodegraft")]
        _builder: IgnoredAny,
        artifacts: Vec<AnyArtifact>,
    }
    #[derive(Deserialize)]
    struct AnyArtifact {
        path: PathBuf,
    }
    let read = |name| {
        let path = directory.join(name);
        path.is_file()
            .then(|| text::read_file(&path, SIZE_LIMIT).ok())?
    };
    let manifest = read(manifest::FILE_NAME)
        .and_then(|file| serde_json::from_str::<AnyManifest>(&file.text).ok());
    let mut files = BTreeSet::from(UNLISTED.map(PathBuf::from));
    if let Some(manifest) = manifest {
        files.extend(manifest.artifacts.into_iter().map(|artifact| artifact.path));
        return Some(files);
    }
    let sums = parse_sums(read(SUMS_FILE)?.text.as_bytes());
    files.extend(sums.keys().map(PathBuf::from));
    let is_output =
        sums.contains_key(manifest::FILE_NAME) && sums.contains_key(file_names::NODE_LABELS);
    is_output.then_some(files)
}

/// The topmost paths in `directory` that are not the output's, in order.
fn foreign_paths(
    directory: &Path,
    listed: Option<&BTreeSet<PathBuf>>,
) -> Result<BTreeSet<PathBuf>> {
    let (mut ahead, mut foreign) = (disk::list(directory)?, BTreeSet::new());
    while let Some(path) = ahead.pop() {
        let name = path.strip_prefix(directory)?;
        let is_directory = path.is_dir() && !path.is_symlink();
        let is_ours = listed.is_some_and(|listed| {
            if is_directory {
                listed
                    .iter()
                    .any(|file| file != name && file.starts_with(name))
            } else {
                listed.contains(name) || is_named_by_digest(&name.to_string_lossy())
            }
        });
        if !is_ours {
            foreign.insert(name.to_owned());
        } else if is_directory {
            ahead.extend(disk::list(&path)?);
        }
    }
    Ok(foreign)
}

fn is_named_by_digest(name: &str) -> bool {
    NAMED_BY_DIGEST.iter().any(|(before, after)| {
        let digest = name
            .strip_prefix(before)
            .and_then(|rest| rest.strip_suffix(after));
        digest.is_some_and(|digest| digest.parse::<Sha256>().is_ok())
    })
}
