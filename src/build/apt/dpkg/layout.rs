//! The files of packages that are installed together, and which package keeps a path that several have.

use std::collections::HashMap;

use super::deb::{Deb, Unpacked};
use super::script::Diversion;
use crate::image::store::{PreparedEntry, PreparedKind};
use crate::image::tree::view::follow;
use crate::image::tree::{Entry, ImagePath};
use crate::support::error::Result;

/// The top-level directories that are links into /usr on every node.
const MERGED: [&str; 6] = ["/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];

/// The one spelling of a path that packages and their scripts may write in two ways.
pub fn under_usr(path: &ImagePath) -> Result<ImagePath> {
    if MERGED.iter().any(|directory| path.is_within(directory)) {
        return ImagePath::fixed("/usr").join(path.relative());
    }
    Ok(path.clone())
}

/// A package's position, and its own spelling of a path.
pub type Owner = (usize, ImagePath);

pub struct Layout<'a> {
    /// This has an item for each of `debs`.
    unpacked: Vec<Unpacked<'a>>,
    pub debs: &'a [Deb],
    pub owners: HashMap<ImagePath, Vec<Owner>>,
}

impl<'a> Layout<'a> {
    pub fn new(unpacked: Vec<Unpacked<'a>>, debs: &'a [Deb]) -> Result<Self> {
        let mut owners: HashMap<_, Vec<_>> = HashMap::new();
        for (position, package) in unpacked.iter().enumerate() {
            for path in package.entries.keys() {
                let owners = owners.entry(under_usr(path)?).or_default();
                owners.push((position, path.clone()));
            }
        }
        Ok(Self {
            unpacked,
            debs,
            owners,
        })
    }

    pub fn add(&mut self, position: usize, path: ImagePath, entry: PreparedEntry) {
        self.unpacked[position].entries.insert(path.clone(), entry);
        let owners = self.owners.entry(path.clone()).or_default();
        owners.push((position, path));
    }

    /// Moves other packages' files out of the way of a package that diverts them.
    pub fn divert(&mut self) -> Result<()> {
        let debs = self.debs;
        for deb in debs {
            let scripts = || deb.scripts.iter().map(|(_, script)| script);
            for Diversion { from, to } in scripts().flat_map(|script| &script.diversions) {
                let is_temporary = scripts().any(|script| script.restored.contains(from));
                let Some(owners) = self.owners.get_mut(&under_usr(from)?) else {
                    continue;
                };
                let is_own = |(position, _): &Owner| debs[*position].name() == deb.name();
                // A package with no file for the path would fill it in its script, which never runs.
                if is_temporary || !owners.iter().any(is_own) {
                    continue;
                }
                let others: Vec<_> = owners.extract_if(.., |owner| !is_own(owner)).collect();
                for (position, path) in others {
                    if let Some(entry) = self.unpacked[position].entries.remove(&path) {
                        self.add(position, under_usr(to)?, entry);
                    }
                }
            }
        }
        Ok(())
    }

    /// Drops each file that another package `Replaces`.
    pub fn replace(&mut self) {
        let debs = self.debs;
        for owners in self.owners.values_mut().filter(|owners| owners.len() > 1) {
            let is_directory = |(position, path): &Owner| {
                let entry = self.unpacked[*position].entries.get(path);
                entry.is_some_and(|entry| matches!(entry.kind, PreparedKind::Directory))
            };
            if owners.iter().any(is_directory) {
                continue;
            }
            let rivals: Vec<_> = owners.iter().map(|(rival, _)| &debs[*rival]).collect();
            // Between two packages that replace each other, only the order of installation decides.
            let is_replaced = |(position, _): &mut Owner| {
                let own = &debs[*position];
                rivals
                    .iter()
                    .any(|rival| rival.replaces(own) && !own.replaces(rival))
            };
            for (position, path) in owners.extract_if(.., is_replaced) {
                self.unpacked[position].entries.remove(&path);
            }
        }
    }

    /// Whether some package has something at `path`, which its source does not exclude.
    pub fn has(&self, path: &ImagePath) -> Result<bool> {
        let directory = path.parent().unwrap_or_else(ImagePath::root);
        let directory = follow(&ImagePath::root(), directory.as_str(), |step| {
            self.link_at(step)
        })?;
        let real = under_usr(&directory.join(path.name())?)?;
        let is_kept = |(position, own): &Owner| {
            let mut exclude = self.unpacked[*position].definition.exclude.iter();
            !exclude.any(|item| item.pattern.covers(own) || item.pattern.covers(&real))
        };
        Ok(self.owners.get(&real).into_iter().flatten().any(is_kept))
    }

    fn link_at(&self, path: &ImagePath) -> Result<Entry> {
        for (position, own) in self
            .owners
            .get(&under_usr(path)?)
            .into_iter()
            .flatten()
            .take(1)
        {
            let entry = self.unpacked[*position].entries.get(own);
            if let Some(PreparedKind::Symlink(target)) = entry.map(|entry| &entry.kind) {
                return Ok(Entry::Symlink(target.clone()));
            }
        }
        Ok(Entry::Absent)
    }
}
