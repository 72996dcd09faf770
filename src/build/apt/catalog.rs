//! The packages of several suites, in the order in which they are preferred.

use std::collections::{BTreeMap, BTreeSet};

use super::Installed;
use super::index::Index;
use super::package::{Package, Relation};
use crate::support::error::Result;
use crate::support::text;

/// The verified indexes of one suite.
pub struct Suite {
    pub origin: String,
    pub is_automatic: bool,
    /// It is consulted only for what the others lack.
    pub is_fallback: bool,
    pub indexes: Vec<Index>,
}

#[derive(Clone)]
pub struct Candidate {
    pub package: Package,
    /// A position in the catalog.
    pub suite: usize,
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

    /// What every system of this distribution has: the essential and required packages, and what
    /// they need. Where they leave a choice, no side of it is counted on.
    pub fn minimal_system(&self) -> Result<Installed> {
        let required: BTreeSet<_> = self.indexes().flat_map(|index| &index.required).collect();
        let mut pending: Vec<_> = required
            .into_iter()
            .map(|it| Relation::any_version(it))
            .collect();
        let mut found = BTreeMap::new();
        while let Some(relation) = pending.pop() {
            if !found.contains_key(&relation.name)
                && let Some(Candidate { package, .. }) =
                    self.candidates(&relation)?.into_iter().next()
                && package.identity.name == relation.name
            {
                let certain = package
                    .depends
                    .into_iter()
                    .filter(|clause| clause.len() == 1);
                pending.extend(certain.flatten());
                found.insert(relation.name, package.identity);
            }
        }
        Ok(Installed(found))
    }

    pub fn nearest(&self, name: &str) -> Option<&str> {
        let names = self.indexes().flat_map(Index::names);
        let similar: BTreeSet<_> = names
            .filter(|it| it.len().abs_diff(name.len()) <= 2)
            .collect();
        text::nearest(name, similar)
    }

    fn indexes(&self) -> impl Iterator<Item = &Index> {
        self.0.iter().flat_map(|suite| &suite.indexes)
    }
}
