//! A set of packages in which a relation is looked up without a scan.

use std::collections::HashMap;

use super::package::{Package, Relation};

/// Holds packages in the order in which they were added.
#[derive(Clone)]
pub struct PackageSet<T> {
    items: Vec<T>,
    /// The positions of the packages that have or provide each name.
    positions: HashMap<String, Vec<usize>>,
}

impl<T> Default for PackageSet<T> {
    fn default() -> Self {
        Self {
            items: Vec::new(),
            positions: HashMap::new(),
        }
    }
}

impl<T: AsRef<Package>> PackageSet<T> {
    pub fn push(&mut self, item: T) {
        for name in item.as_ref().identity.names() {
            let positions = self.positions.entry(name.to_owned()).or_default();
            positions.push(self.items.len());
        }
        self.items.push(item);
    }

    /// Keeps only the first `count` packages.
    pub fn truncate(&mut self, count: usize) {
        for item in self.items.drain(count..) {
            for name in item.as_ref().identity.names() {
                if let Some(positions) = self.positions.get_mut(name) {
                    positions.pop();
                }
            }
        }
    }

    pub fn items(&self) -> &[T] {
        &self.items
    }

    /// The package that really has this name.
    pub fn get(&self, name: &str) -> Option<&Package> {
        let mut packages = self.answering_to(name).map(|(_, package)| package);
        packages.find(|package| package.name() == name)
    }

    /// The packages that meet a relation, with their positions.
    pub fn satisfying(&self, relation: &Relation) -> impl Iterator<Item = (usize, &Package)> {
        let packages = self.answering_to(&relation.name);
        packages.filter(|(_, package)| package.identity.satisfies(relation))
    }

    pub fn satisfies(&self, relation: &Relation) -> bool {
        self.satisfying(relation).next().is_some()
    }

    fn answering_to<'a>(
        &'a self,
        name: &str,
    ) -> impl Iterator<Item = (usize, &'a Package)> + use<'a, T> {
        let positions = self.positions.get(name).into_iter().flatten();
        positions.map(|&position| (position, self.items[position].as_ref()))
    }
}

impl<T: AsRef<Package>> FromIterator<T> for PackageSet<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut set = Self::default();
        for item in items {
            set.push(item);
        }
        set
    }
}
