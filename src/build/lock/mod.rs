//! The lock: the version, address, size and digest of everything remote.

mod pin;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;

pub use pin::{Pin, PinnedFile};
use serde::{Deserialize, Serialize};

use crate::extension::manifest::{from_versioned_json, to_pretty_json};
use crate::support::arch::Arch;
use crate::support::digest::Sha256;
use crate::support::error::{Context, Result, optional};
use crate::support::names::{ExtensionName, SourceName};
use crate::support::{disk, text};

const SCHEMA: u32 = 1;
const SIZE_LIMIT: u64 = 64 << 20;

/// Which source a pin is for. Recipes that define a source alike share its pin.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub source: SourceName,
    pub arch: Arch,
    /// The digest of the source's expanded definition.
    pub definition: Sha256,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lock {
    schema: u32,
    /// In order of key.
    sources: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Entry {
    name: SourceName,
    arch: Arch,
    definition: Sha256,
    /// An entry goes once no recipe uses it.
    recipes: BTreeSet<ExtensionName>,
    version: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    image: Option<String>,
    files: Vec<PinnedFile>,
}

impl Entry {
    fn key(&self) -> Key {
        Key {
            source: self.name.clone(),
            arch: self.arch,
            definition: self.definition,
        }
    }
}

impl Default for Lock {
    fn default() -> Self {
        Self {
            schema: SCHEMA,
            sources: Vec::new(),
        }
    }
}

impl Lock {
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let Some(file) = optional(text::read_file(path, SIZE_LIMIT))? else {
            return Ok(None);
        };
        Self::parse(&file.text)
            .context(|| format!("cannot use the lock {}", path.display()))
            .map(Some)
    }

    pub fn parse(text: &str) -> Result<Self> {
        from_versioned_json(text.as_bytes(), SCHEMA).hint(match text.contains("<<<<<<<") {
            true => "it holds a merge conflict: take either side, and run `nodegraft lock`",
            false => "restore it, or delete it and run `nodegraft lock`",
        })
    }

    pub fn to_json(&self) -> Result<Vec<u8>> {
        to_pretty_json(self)
    }

    pub fn pin(&self, key: &Key) -> Option<Pin> {
        let Entry {
            version,
            image,
            files,
            ..
        } = self
            .sources
            .iter()
            .find(|entry| entry.key() == *key)?
            .clone();
        Some(Pin {
            version,
            image,
            files,
        })
    }

    /// The keys that a recipe used when it was last locked.
    pub fn keys_of(&self, recipe: &ExtensionName) -> impl Iterator<Item = Key> {
        self.sources
            .iter()
            .filter(move |entry| entry.recipes.contains(recipe))
            .map(Entry::key)
    }

    /// Makes `pins` all that the recipe uses. Other recipes keep their entries.
    pub fn set<'a>(
        &mut self,
        recipe: &ExtensionName,
        pins: impl IntoIterator<Item = (&'a Key, &'a Pin)>,
    ) {
        for entry in &mut self.sources {
            entry.recipes.remove(recipe);
        }
        for (
            key,
            Pin {
                version,
                image,
                files,
            },
        ) in pins
        {
            let earlier = self.sources.iter().position(|entry| entry.key() == *key);
            let mut recipes = earlier
                .map(|index| self.sources.swap_remove(index).recipes)
                .unwrap_or_default();
            recipes.insert(recipe.clone());
            self.sources.push(Entry {
                name: key.source.clone(),
                arch: key.arch,
                definition: key.definition,
                recipes,
                version: version.clone(),
                image: image.clone(),
                files: files.clone(),
            });
        }
        self.sources.retain(|entry| !entry.recipes.is_empty());
        self.sources.sort_by_cached_key(Entry::key);
    }

    /// Applies `change` to the lock at `path`, and writes it if that made a difference.
    pub fn update(path: &Path, change: impl Fn(&mut Self)) -> Result<bool> {
        let changed = || -> Result<_> {
            let before = Self::read(path)?;
            let mut after = before.clone().unwrap_or_default();
            change(&mut after);
            Ok((before.as_ref() != Some(&after), after))
        };
        if !changed()?.0 {
            return Ok(false);
        }
        // It is read again once no other process can write it, so that theirs is not lost.
        disk::replace_with(&disk::through_links(path), 0o644, |file| {
            file.write_all(&changed()?.1.to_json()?)
                .map_err(|cause| disk::failure("write", path, cause))
        })?;
        Ok(true)
    }
}
