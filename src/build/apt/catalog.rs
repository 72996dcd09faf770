//! The packages of several suites, in the order in which they are preferred.

use std::collections::BTreeSet;

use super::index::Index;
use super::installed::Installed;
use super::package::{Package, Relation};
use super::set::PackageSet;
use crate::support::error::Result;
use crate::support::text;

/// What a node that merges extensions has, although its distribution does not call it essential.
const ON_EVERY_NODE: [&str; 4] = ["libc6", "systemd", "systemd-sysv", "udev"];

/// The verified indexes of one suite.
pub struct Suite {
    pub origin: String,
    /// The suite's lasting name, such as `trixie` for `stable`.
    pub name: String,
    pub is_automatic: bool,
    /// A fallback is consulted only for what the other suites lack.
    pub is_fallback: bool,
    pub indexes: Vec<Index>,
}

#[derive(Clone)]
pub struct Candidate {
    pub package: Package,
    /// The position of its suite in the catalog.
    pub suite: usize,
}

impl AsRef<Package> for Candidate {
    fn as_ref(&self) -> &Package {
        &self.package
    }
}

pub struct Catalog<'a>(pub Vec<&'a Suite>);

impl Catalog<'_> {
    /// Best first: the package of that name before its providers, then by suite and version.
    pub fn candidates(&self, relation: &Relation) -> Result<Vec<Candidate>> {
        let mut found = Vec::new();
        for (position, suite) in self.0.iter().enumerate() {
            for index in &suite.indexes {
                for package in index.find(&relation.name)? {
                    let is_virtual = package.identity.name != relation.name;
                    let provider =
                        is_virtual.then(|| (package.priority, package.identity.name.clone()));
                    let rank = (is_virtual, suite.is_fallback, !suite.is_automatic, provider);
                    if package.identity.satisfies(relation) {
                        found.push((
                            rank,
                            Candidate {
                                package,
                                suite: position,
                            },
                        ));
                    }
                }
            }
        }
        found.sort_by(|(a_rank, a), (b_rank, b)| {
            let (a, b) = (&a.package.identity, &b.package.identity);
            a_rank
                .cmp(b_rank)
                .then_with(|| b.version.compare(&a.version))
        });
        Ok(found.into_iter().map(|(_, candidate)| candidate).collect())
    }

    /// What every node of this distribution has: the essential packages, the C library, systemd and
    /// udev, and what those need. A `required` package may be missing, as it is from minimal images.
    pub fn minimal_system(&self) -> Result<Installed> {
        let essential = self.indexes().flat_map(|index| &index.essential);
        let names: BTreeSet<_> = essential.map(String::as_str).chain(ON_EVERY_NODE).collect();
        let mut pending: Vec<_> = names.into_iter().map(Relation::any_version).collect();
        let mut packages = PackageSet::default();
        let mut virtual_names = BTreeSet::new();
        while let Some(relation) = pending.pop() {
            if packages.get(&relation.name).is_some() {
                continue;
            }
            let candidates = self.candidates(&relation)?;
            let Some(Candidate { package, .. }) = candidates.first() else {
                continue;
            };
            let is_only_choice = package.name() == relation.name
                || candidates
                    .iter()
                    .all(|other| other.package.name() == package.name());
            if !is_only_choice {
                virtual_names.insert(relation.name);
            } else if packages.get(package.name()).is_none() {
                let certain = package.depends.iter().filter(|clause| clause.len() == 1);
                pending.extend(certain.flatten().cloned());
                packages.push(package.clone());
            }
        }
        Ok(Installed::assumed(packages, virtual_names))
    }

    pub fn nearest(&self, name: &str) -> Option<&str> {
        let names = self.indexes().flat_map(Index::names);
        let similar: BTreeSet<_> = names
            .filter(|other| other.len().abs_diff(name.len()) <= 2)
            .collect();
        text::nearest(name, similar)
    }

    fn indexes(&self) -> impl Iterator<Item = &Index> {
        self.0.iter().flat_map(|suite| &suite.indexes)
    }
}
