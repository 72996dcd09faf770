//! What dpkg would make of a recipe's debs: diversions, `Replaces` and alternatives.
//!
//! Maintainer scripts are never run. Their literal lines are read, and the others are reported.

mod alternatives;
mod deb;
mod declared;
mod layout;
mod preparation;
mod script;
mod shell;
#[cfg(test)]
mod tests;
mod words;

use std::collections::{BTreeMap, HashMap};

pub use deb::{Deb, Unpacked};
pub use declared::declared;
pub use preparation::{AccessChange, Preparation};
#[cfg(any(test, fuzzing))]
pub use script::Script;

use super::installed::Installed;
use super::set::PackageSet;
use crate::image::tree::ImagePath;
use crate::support::error::{Context, Result};
use crate::target::Base;
use alternatives::UnreadLine;
use layout::Layout;
use script::Unreadable;

/// The debs of one image, as the checks see them.
#[derive(Default)]
pub struct Installation {
    debs: Vec<Deb>,
    /// The positions of the debs that have each path.
    owners: HashMap<ImagePath, Vec<usize>>,
    unread: Vec<UnreadLine>,
}

impl Installation {
    /// Changes the packages' entries to what dpkg would leave. The sources that land whole are
    /// installed together, and each source that picks files is installed on its own.
    pub fn install(packages: Vec<Unpacked<'_>>, base: &Base) -> Result<Self> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for package in packages {
            let apart = (!package.definition.lands_whole()).then_some(package.source);
            groups.entry(apart).or_default().push(package);
        }
        let mut installation = Self::default();
        for group in groups.into_values() {
            installation.add(group, base)?;
        }
        Ok(installation)
    }

    fn add(&mut self, packages: Vec<Unpacked<'_>>, base: &Base) -> Result<()> {
        let (mut debs, mut unpacked) = (Vec::new(), Vec::new());
        for package in packages {
            let deb = Deb::read(&package, base.arch).context(|| {
                format!(
                    "a deb of source `{}` has a faulty control archive",
                    package.source
                )
            })?;
            if let Some(deb) = deb {
                debs.push(deb);
                unpacked.push(package);
            }
        }
        let mut layout = Layout::new(unpacked, &debs)?;
        layout.divert()?;
        layout.replace();
        let unread = alternatives::link(&mut layout, base)?;

        let first = self.debs.len();
        for (position, script, line) in unread {
            self.unread.push((first + position, script, line));
        }
        for (path, owners) in layout.owners {
            let positions = owners.iter().map(|(position, _)| first + position);
            self.owners.entry(path).or_default().extend(positions);
        }
        self.debs.extend(debs);
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.debs.is_empty()
    }

    /// The debs but for the dependencies of a source that picks files, which gives them none.
    pub fn installed(&self) -> impl Iterator<Item = &Deb> {
        let debs = self.debs.iter();
        debs.filter(|deb| deb.is_whole || !deb.is_dependency)
    }

    /// The debs that have a path, as it is spelt in the image.
    pub fn owners(&self, path: &ImagePath) -> impl Iterator<Item = &Deb> {
        let positions = self.owners.get(path).into_iter().flatten();
        positions.map(|&position| &self.debs[position])
    }

    /// The lines that would make links and cannot be read, each with its deb and its script's name.
    pub fn unreadable_lines(&self) -> impl Iterator<Item = (&Deb, &str, &Unreadable)> {
        self.unread
            .iter()
            .map(|(position, script, line)| (&self.debs[*position], *script, line))
    }

    /// Describes each conflict of a deb with another or with the base, and names a deb to blame.
    /// A source that picks files out of a package does not install it.
    pub fn conflicts(&self, installed: &Installed) -> Vec<(&Deb, String)> {
        let whole: PackageSet<_> = self.debs.iter().filter(|deb| deb.is_whole).collect();
        let mut found = Vec::new();
        for conflict in installed.conflicts(&whole) {
            if let Some(&position) = conflict.added.last() {
                found.push((whole.items()[position], conflict.to_string()));
            }
        }
        found
    }
}
