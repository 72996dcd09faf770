//! What the dynamic loader would fail to find. Two checks report it, and it is computed once.

use std::collections::BTreeMap;

use super::outcome::{Findings, Severity, Unchecked};
use crate::image::tree::ImagePath;
use crate::support::error::Error;

/// Findings are keyed by the file that has the need, and the library that it needs.
pub type Unmet = BTreeMap<(ImagePath, String), (Severity, Error)>;

#[derive(Default)]
pub struct Linkage {
    pub libraries: Unmet,
    pub versions: Unmet,
    /// Why some library could not be looked for.
    pub skipped: Option<Unchecked>,
}

impl Linkage {
    pub fn report(&self, unmet: &Unmet, findings: &mut Findings) {
        for ((path, _), (severity, finding)) in unmet {
            findings.add_as(*severity, Some(path), finding.clone());
        }
        if let Some(why) = &self.skipped {
            findings.skip(why.clone());
        }
    }
}
