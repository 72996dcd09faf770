//! The packages that a system has, from dpkg's database.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::files::read_leniently;
use super::package::{Identity, Package, Relation};
use super::set::PackageSet;
use super::stanza::{Stanza, Stanzas};
use crate::image::tree::{ImagePath, View};
use crate::support::arch::Arch;
use crate::support::digest::Sha256;
use crate::support::error::{Context, Result};
use crate::support::text;

const UNPACKED: [&str; 3] = ["installed", "triggers-pending", "triggers-awaited"];
const CONTAINERD: &str = "containerd";

#[derive(Clone, Default)]
pub struct Installed {
    packages: PackageSet<Package>,
    /// Names that some package provides, where it is not known which.
    virtual_names: BTreeSet<String>,
    /// The packages are only assumed, and their versions differ from node to node.
    is_assumed: bool,
    /// The entry for containerd comes from the recipe's `base.containerd`, and is no real package.
    has_stand_in: bool,
}

/// Two packages that cannot be on one node.
pub struct Conflict {
    /// The positions of those of the two that the image adds, in order.
    pub added: Vec<usize>,
    description: String,
}

/// A package, with its position if the image adds it.
type Side<'a> = (Option<usize>, &'a Package);

impl Conflict {
    fn new(declaring: Side<'_>, relation: &Relation, other: Side<'_>) -> Self {
        let describe = |(position, package): Side<'_>| match position {
            Some(_) => package.identity.to_string(),
            None => format!("the base's {}", package.identity),
        };
        let mut added: Vec<_> = declaring.0.into_iter().chain(other.0).collect();
        added.sort_unstable();
        let description = format!(
            "{} conflicts with {}: it breaks or excludes `{relation}`",
            describe(declaring),
            describe(other)
        );
        Self { added, description }
    }
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)
    }
}

impl Installed {
    /// `None` if the system has no database, or is of another architecture.
    pub fn read(root: &dyn View, arch: Arch) -> Result<Option<Self>> {
        // Distroless images have a file for each package.
        let mut files = root.list(&ImagePath::fixed("/var/lib/dpkg/status.d"))?;
        files.retain(|file| !file.name().ends_with(".md5sums"));
        files.push(ImagePath::fixed("/var/lib/dpkg/status"));
        let fields = [&Package::FIELDS[..], &["Status"]].concat();
        let mut stanzas: Option<Vec<Stanza>> = None;
        for file in files {
            if let Some(text) = read_leniently(root, &file)? {
                let read = Stanzas::new(text.as_bytes()).only(&fields);
                let read: Result<Vec<_>> = read.collect();
                stanzas
                    .get_or_insert_default()
                    .extend(read.context(|| format!("cannot read {file}"))?);
            }
        }
        let Some(stanzas) = stanzas else {
            return Ok(None);
        };
        let (own, foreign): (Vec<_>, Vec<_>) = stanzas
            .iter()
            .filter(|stanza| {
                let state = stanza.get("Status").split_whitespace().last();
                state.is_none_or(|state| UNPACKED.contains(&state))
            })
            .partition(|stanza| [arch.name(), "all", ""].contains(&stanza.get("Architecture")));
        // A multiarch system has libraries of several architectures, but one dpkg.
        let has_own = own
            .iter()
            .any(|stanza| stanza.get("Architecture") == arch.name());
        let has_foreign_dpkg = foreign.iter().any(|stanza| stanza.get("Package") == "dpkg");
        if has_foreign_dpkg || (!has_own && !foreign.is_empty()) {
            return Ok(None);
        }
        let mut by_name = BTreeMap::new();
        for stanza in own {
            let name = stanza.get("Package");
            let package = Package::from_fields(|field| stanza.get(field), arch)
                .context(|| format!("dpkg's entry for `{name}` is faulty"))?;
            by_name.insert(name, package);
        }
        Ok(Some(Self {
            packages: by_name.into_values().collect(),
            ..Self::default()
        }))
    }

    /// A system that is known only by what its distribution always installs.
    pub(super) fn assumed(packages: PackageSet<Package>, virtual_names: BTreeSet<String>) -> Self {
        Self {
            packages,
            virtual_names,
            is_assumed: true,
            has_stand_in: false,
        }
    }

    /// Counts a containerd of this version as present, unless a package of that name is.
    pub fn with_containerd(mut self, version: Option<&str>, arch: Arch) -> Result<Self> {
        if let Some(version) = version
            && self.get(CONTAINERD).is_none()
        {
            let field = |name: &str| match name {
                "Package" => CONTAINERD,
                "Version" => version.trim_start_matches('v'),
                _ => "",
            };
            self.packages.push(Package::from_fields(field, arch)?);
            self.has_stand_in = true;
        }
        Ok(self)
    }

    pub fn get(&self, name: &str) -> Option<&Identity> {
        self.packages.get(name).map(|package| &package.identity)
    }

    fn is_stand_in(&self, name: &str) -> bool {
        self.has_stand_in && name == CONTAINERD
    }

    /// Whether the nodes have a package whose files are not known, so that no check could tell
    /// what another version of it would break.
    pub(super) fn is_opaque(&self, name: &str) -> bool {
        self.is_stand_in(name) || (self.is_assumed && self.get(name).is_some())
    }

    /// Whether the system is known to have a newer version of the package.
    pub(super) fn has_newer_than(&self, other: &Identity) -> bool {
        let is_known = !self.is_assumed || self.is_stand_in(&other.name);
        let is_newer = |own: &Identity| own.version.compare(&other.version).is_gt();
        is_known && self.get(&other.name).is_some_and(is_newer)
    }

    /// Whether a package that none of `added` replaces meets the relation.
    pub(super) fn satisfies(
        &self,
        relation: &Relation,
        added: &PackageSet<impl AsRef<Package>>,
    ) -> bool {
        let mut own = self.packages.satisfying(relation);
        own.any(|(_, package)| added.get(package.name()).is_none())
            || (!relation.has_version() && self.virtual_names.contains(&relation.name))
    }

    /// The `Breaks` and `Conflicts` that hold once packages are added, each in place of its namesake.
    pub(super) fn conflicts(&self, added: &PackageSet<impl AsRef<Package>>) -> Vec<Conflict> {
        let is_kept = |own: &Package| added.get(own.name()).is_none();
        let mut found = Vec::new();
        for (position, package) in added.items().iter().map(AsRef::as_ref).enumerate() {
            let side = (Some(position), package);
            for relation in &package.conflicts {
                for (other_position, other) in added.satisfying(relation) {
                    if other.name() != package.name() {
                        found.push(Conflict::new(side, relation, (Some(other_position), other)));
                    }
                }
                for (_, own) in self.packages.satisfying(relation) {
                    // A containerd that is no package conflicts only by its version.
                    if is_kept(own) && (relation.has_version() || !self.is_stand_in(own.name())) {
                        found.push(Conflict::new(side, relation, (None, own)));
                    }
                }
            }
        }
        for own in self.packages.items().iter().filter(|own| is_kept(own)) {
            for relation in &own.conflicts {
                for (position, other) in added.satisfying(relation) {
                    found.push(Conflict::new(
                        (None, own),
                        relation,
                        (Some(position), other),
                    ));
                }
            }
        }
        found
    }

    /// Changes with any package's name or version.
    pub fn digest(&self) -> Sha256 {
        let packages = self.packages.items().iter();
        Sha256::of(text::list(packages.map(|package| &package.identity)))
    }
}
