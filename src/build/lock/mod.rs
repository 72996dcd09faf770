//! The lock: the version, address, size and digest of everything remote.

mod pin;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

pub use pin::{Pin, PinnedFile};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::extension::manifest::{from_versioned_json, to_pretty_json};
use crate::remote::net;
use crate::support::arch::Arch;
use crate::support::digest::Sha256;
use crate::support::error::{Context, Result, optional};
use crate::support::names::{ExtensionName, SourceName};
use crate::support::text;

const SCHEMA: u32 = 2;
const SIZE_LIMIT: u64 = 64 << 20;

/// Which source a pin is for. Recipes that define a source alike share its pin.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub source: SourceName,
    pub arch: Arch,
    /// The digest of the source's expanded definition.
    pub definition: Sha256,
    /// The digest is of the definition as schema 1 had it, which left out some of what decides a download.
    pub is_of_schema_1: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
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
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    from_schema_1: bool,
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
            is_of_schema_1: self.from_schema_1,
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

    /// A lock of schema 1 is read as one of the current schema, with each entry marked.
    pub fn parse(text: &str) -> Result<Self> {
        let hint = if text.contains("<<<<<<<") {
            "it holds a merge conflict: take either side, and run `nodegraft lock`"
        } else {
            "restore it, or delete it and run `nodegraft lock`"
        };
        let is_of_schema_1 = from_versioned_json::<IgnoredAny>(text.as_bytes(), 1).is_ok();
        let schema = if is_of_schema_1 { 1 } else { SCHEMA };
        let mut lock: Self = from_versioned_json(text.as_bytes(), schema).hint(hint)?;
        lock.schema = SCHEMA;
        for entry in &mut lock.sources {
            entry.from_schema_1 |= is_of_schema_1;
        }
        lock.sources.sort_by_cached_key(Entry::key);
        Ok(lock)
    }

    pub fn has_entries_of_schema_1(&self) -> bool {
        self.sources.iter().any(|entry| entry.from_schema_1)
    }

    pub fn to_json(&self) -> Result<Vec<u8>> {
        to_pretty_json(self)
    }

    pub fn pin(&self, key: &Key) -> Option<Pin> {
        let index = self.sources.partition_point(|entry| entry.key() < *key);
        let entry = self
            .sources
            .get(index)
            .filter(|entry| entry.key() == *key)?;
        let mut files = entry.files.clone();
        // Schema 1 recorded most of a query, which must reach no output.
        for file in &mut files {
            file.address = net::public_text(&file.address);
        }
        Some(Pin {
            version: entry.version.clone(),
            image: entry.image.clone(),
            files,
        })
    }

    /// The recipes that use any of its pins.
    pub fn recipes(&self) -> BTreeSet<ExtensionName> {
        let names = self.sources.iter().flat_map(|entry| &entry.recipes);
        names.cloned().collect()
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
        let mut entries = BTreeMap::new();
        for mut entry in self.sources.drain(..) {
            entry.recipes.remove(recipe);
            entries.entry(entry.key()).or_insert(entry);
        }
        for (key, pin) in pins {
            let earlier = entries.remove(key);
            let mut recipes = earlier.map(|entry| entry.recipes).unwrap_or_default();
            recipes.insert(recipe.clone());
            entries.insert(
                key.clone(),
                Entry {
                    name: key.source.clone(),
                    arch: key.arch,
                    definition: key.definition,
                    from_schema_1: key.is_of_schema_1,
                    recipes,
                    version: pin.version.clone(),
                    image: pin.image.clone(),
                    files: pin.files.clone(),
                },
            );
        }
        entries.retain(|_, entry| !entry.recipes.is_empty());
        self.sources = entries.into_values().collect();
    }
}
