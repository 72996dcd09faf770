//! Compares an output with a second build of its recipe.

use std::collections::{BTreeMap, BTreeSet};

use crate::extension::audit::{self, Subject};
use crate::extension::sums::{SUMS_FILE, parse_sums};
use crate::support::digest::{Checksum, Sha256};
use crate::support::disk;
use crate::support::error::{Error, Result, error};
use crate::support::text;

/// How many differences within the images a failure names.
const SHOWN_CHANGES: usize = 30;

/// `original` has been verified. Signatures are not compared, since a rebuild has no key.
pub fn require_same(original: &Subject, rebuilt: &Subject) -> Result<()> {
    let (old, new) = (digests(original)?, digests(rebuilt)?);
    let mut differing = BTreeSet::from_iter(old.keys().chain(new.keys()));
    match original {
        // An image may have been renamed.
        Subject::Sysext(_) => {
            let is_rebuilt = |digest| new.values().any(|rebuilt| rebuilt == digest);
            differing.retain(|name| old.get(*name).is_some_and(|digest| !is_rebuilt(digest)));
        }
        Subject::Directory(_) => differing.retain(|name| old.get(*name) != new.get(*name)),
    }
    if differing.is_empty() {
        return Ok(());
    }
    // A blob that differs has another name, and shows in oci/index.json.
    differing.retain(|name| !name.starts_with("oci/blobs/"));
    let diff = audit::diff(original, rebuilt)?;
    let changes = diff.sections().into_iter().flat_map(|(section, changes)| {
        changes.iter().map(move |change| {
            let message = format!("{section}: {} in the rebuild", change.summary());
            Error::new(text::printable(&message))
        })
    });
    let version = |subject: &Subject| {
        subject
            .manifest()
            .map(|manifest| manifest.nodegraft.clone())
    };
    let hint = match (version(original), version(rebuilt)) {
        (Some(then), Some(now)) if then != now => format!(
            "nodegraft {then} built it, and this is {now}: only the same version gives the same bytes"
        ),
        _ => "check that the recipe, its lock and its local files are those of the first build"
            .to_owned(),
    };
    Err(error!("the rebuild differs in {}", text::list(differing))
        .with_findings(changes.take(SHOWN_CHANGES).collect())
        .hint(hint))
}

fn digests(subject: &Subject) -> Result<BTreeMap<String, Sha256>> {
    match subject {
        Subject::Sysext(sysext) => {
            let digest = Checksum::of_file(&sysext.path)?.sha256;
            Ok([(sysext.path.display().to_string(), digest)].into())
        }
        Subject::Directory(directory) => {
            let path = directory.path.join(SUMS_FILE);
            let bytes =
                std::fs::read(&path).map_err(|cause| disk::failure("read", &path, cause))?;
            Ok(parse_sums(&bytes))
        }
    }
}
