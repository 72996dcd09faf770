//! What an output was made from, beyond what its images record.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::build::lock::{Key, Pin, PinnedFile};
use crate::extension::file_names;
use crate::support::digest::Sha256;
use crate::support::error::{Context, Result, error, optional};
use crate::support::names::Version;
use crate::support::{secrets, text};

const LONGEST_REVISION: usize = 256;
const PROVENANCE_LIMIT: u64 = 128 << 20;

pub struct Lineage<'a> {
    /// The digest of the pins that the build used, from [`digest_of_pins`].
    pub pins: Sha256,
    pub stamp: &'a Stamp,
}

/// What the command line adds to a recipe. The provenance and a bundle record it, for a later rebuild.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    /// The extension's version. `{version}` in a source stays the recipe's.
    #[serde(rename = "setVersion")]
    pub version: Option<Version>,
    pub revision: Option<String>,
}

impl Stamp {
    pub fn new(version: Option<Version>, revision: Option<String>) -> Result<Self> {
        let is_usable = |text: &str| {
            !text.trim().is_empty()
                && text.len() <= LONGEST_REVISION
                && !text.contains(char::is_control)
                && !secrets::has_credential(text)
        };
        if !revision.as_deref().is_none_or(is_usable) {
            return Err(error!("cannot use the text in `--revision`").hint(format!(
                "give one line of 1 to {LONGEST_REVISION} bytes with no login in it, such as a commit's hash"
            )));
        }
        Ok(Self { version, revision })
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The stamp in the provenance of an output directory.
    pub fn of_output(directory: &Path) -> Result<Self> {
        let path = directory.join(file_names::PROVENANCE);
        let Some(file) = optional(text::read_file(&path, PROVENANCE_LIMIT))? else {
            return Ok(Self::default());
        };
        let read = || {
            let statement: serde_json::Value = serde_json::from_str(&file.text)?;
            Self::deserialize(&statement["predicate"]["buildDefinition"]["externalParameters"])
        };
        read().context(|| format!("cannot read {}", path.display()))
    }
}

/// Only what decides the downloads counts, so the digest is the same from any lock that has these pins.
pub fn digest_of_pins<'a>(pins: impl Iterator<Item = (&'a Key, &'a Pin)>) -> Sha256 {
    let line = |(key, pin): (&Key, &Pin)| {
        let file = |file: &PinnedFile| json!([file.address, file.size, file.sha256]);
        let files = Vec::from_iter(pin.files.iter().map(file));
        format!(
            "{}\n",
            json!([key.source, key.arch, pin.version, pin.image, files])
        )
    };
    Sha256::of(String::from_iter(BTreeSet::from_iter(pins.map(line))))
}
