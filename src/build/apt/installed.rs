//! The packages that a system has, from dpkg's database.

use std::collections::BTreeMap;

use super::package::{Identity, Relation};
use super::stanza::{Stanza, Stanzas};
use super::system::read_leniently;
use crate::image::tree::{ImagePath, View};
use crate::support::arch::Arch;
use crate::support::digest::Sha256;
use crate::support::error::{Context, Result};

const FIELDS: [&str; 5] = ["Package", "Status", "Version", "Architecture", "Provides"];
const UNPACKED: [&str; 3] = ["installed", "triggers-pending", "triggers-awaited"];

/// By name.
#[derive(Default)]
pub struct Installed(pub(super) BTreeMap<String, Identity>);

impl Installed {
    /// `None` if the system has no database, or is of another architecture.
    pub fn read(root: &dyn View, arch: Arch) -> Result<Option<Self>> {
        // Distroless images have a file for each package.
        let mut files = root.list(&ImagePath::fixed("/var/lib/dpkg/status.d"))?;
        files.retain(|file| !file.name().ends_with(".md5sums"));
        files.push(ImagePath::fixed("/var/lib/dpkg/status"));
        let mut stanzas: Option<Vec<Stanza>> = None;
        for file in files {
            if let Some(text) = read_leniently(root, &file)? {
                let read = Stanzas::new(text.as_bytes()).only(&FIELDS);
                let read: Result<Vec<_>> = read.collect();
                (stanzas.get_or_insert_default())
                    .extend(read.context(|| format!("cannot read {file}"))?);
            }
        }
        let Some(stanzas) = stanzas else {
            return Ok(None);
        };
        let (own, foreign): (Vec<_>, Vec<_>) = (stanzas.iter())
            .filter(|stanza| {
                let state = stanza.get("Status").split_whitespace().last();
                state.is_none_or(|state| UNPACKED.contains(&state))
            })
            .partition(|stanza| [arch.name(), "all", ""].contains(&stanza.get("Architecture")));
        // A multiarch system has libraries of several architectures, but one dpkg.
        let has_own = own.iter().any(|it| it.get("Architecture") == arch.name());
        if foreign
            .iter()
            .any(|it| !has_own || it.get("Package") == "dpkg")
        {
            return Ok(None);
        }
        let entry = |stanza: &Stanza| -> Result<_> {
            let identity = Identity {
                name: stanza.get("Package").to_owned(),
                version: stanza.get("Version").parse()?,
                provides: Relation::parse_list(stanza.get("Provides"), arch)?,
            };
            Ok((identity.name.clone(), identity))
        };
        let packages = own.into_iter().map(|stanza| {
            entry(stanza)
                .context(|| format!("dpkg's entry for `{}` is faulty", stanza.get("Package")))
        });
        Ok(Some(Self(packages.collect::<Result<_>>()?)))
    }

    /// Changes with any package's name or version.
    pub fn digest(&self) -> Sha256 {
        Sha256::of(crate::support::text::list(self.0.values()))
    }
}
