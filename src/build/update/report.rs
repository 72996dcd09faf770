//! What an update changes in one recipe, and what it leaves.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

use super::changes::{VersionChange, changes};
use super::pool::{Pool, Scope, is_floating};
use crate::build::lock::{Key, Pin};
use crate::build::source::remote_of;
use crate::recipe::{Recipe, SourceKind};
use crate::support::arch::Arch;
use crate::support::names::{ExtensionName, SourceName, Version};
use crate::target::DottedVersion;
use crate::target::runtimes::gvisor_advisories;

#[derive(Serialize)]
pub struct Report {
    pub name: ExtensionName,
    pub recipe: PathBuf,
    pub lock: PathBuf,
    pub architectures: Vec<Arch>,
    /// The extension's own version, before and after.
    pub old_version: Option<Version>,
    pub new_version: Option<Version>,
    pub changes: Vec<VersionChange>,
    pub held: Vec<Held>,
    pub advisories: Vec<Advisory>,
    /// The sources for which upstream has no list of versions.
    pub unchecked: Vec<SourceName>,
}

/// A newer version that is not taken.
#[derive(Serialize)]
pub struct Held {
    pub source: SourceName,
    pub package: Option<String>,
    pub newest: String,
    pub reason: String,
}

#[derive(Serialize)]
pub struct Advisory {
    pub id: &'static str,
    pub source: SourceName,
    /// The release that has the vulnerability.
    pub version: DottedVersion,
    pub fixed_in: &'static DottedVersion,
    pub effect: &'static str,
    /// Whether the update ends it.
    pub fixed: bool,
}

impl Report {
    pub(super) fn of(pool: &Pool, scope: &Scope) -> Self {
        let recipe = &pool.plan.recipe;
        let unchecked = recipe.sources.iter().filter(|source| {
            let is_remote = source
                .definitions
                .values()
                .any(|one| remote_of(one).is_some());
            pool.is_named && scope.covers(&source.name) && is_remote && !is_floating(source)
        });
        Self {
            name: recipe.name.clone(),
            recipe: recipe.files.first().cloned().unwrap_or_default(),
            lock: pool.lock.clone(),
            architectures: recipe.arch.clone(),
            old_version: recipe.version.clone(),
            new_version: recipe.version.clone(),
            changes: Vec::new(),
            held: Vec::new(),
            advisories: Vec::new(),
            unchecked: unchecked.map(|source| source.name.clone()).collect(),
        }
    }

    /// Adds what follows from the new recipe and its pins to the moves of the stated versions.
    pub(super) fn finish(&mut self, before: &Pool, recipe: &Recipe, pins: &BTreeMap<Key, Pin>) {
        self.new_version = recipe.version.clone();
        for change in changes(&before.pins, pins) {
            let is_same = |known: &&mut VersionChange| {
                (&known.source, &known.package) == (&change.source, &change.package)
                    && known.architectures == self.architectures
            };
            match self.changes.iter_mut().find(is_same) {
                Some(moved) => moved.security |= change.security,
                None => self.changes.push(change),
            }
        }
        self.changes.sort();
        let moved = &self.changes;
        self.unchecked
            .retain(|name| moved.iter().all(|change| change.source != *name));
        let mut old_releases = gvisor_releases(&before.plan.recipe, &before.pins);
        for (source, new) in gvisor_releases(recipe, pins) {
            let old = old_releases.remove(&source);
            let oldest = old.filter(|old| old.is_before(&new)).unwrap_or(new.clone());
            self.advisories
                .extend(gvisor_advisories(&oldest).map(|advisory| Advisory {
                    id: &advisory.id,
                    source: source.clone(),
                    version: oldest.clone(),
                    fixed_in: &advisory.fixed_in,
                    effect: &advisory.effect,
                    fixed: !new.is_before(&advisory.fixed_in),
                }));
        }
    }
}

/// The release of each `gvisor` source, and of each source that has a package named `runsc`.
fn gvisor_releases(
    recipe: &Recipe,
    pins: &BTreeMap<Key, Pin>,
) -> BTreeMap<SourceName, DottedVersion> {
    let mut releases = BTreeMap::new();
    for source in &recipe.sources {
        let pin = pins.iter().find(|(key, _)| key.source == source.name);
        let pin = pin.map(|(_, pin)| pin);
        let version = match source.definitions.values().next().map(|first| &first.kind) {
            Some(SourceKind::Gvisor(gvisor)) => gvisor
                .release
                .as_ref()
                .or(pin.and_then(|pin| pin.version.as_ref())),
            _ => {
                let files = pin.iter().flat_map(|pin| &pin.files);
                let mut packages = files.filter_map(|file| file.package.as_ref());
                packages
                    .find(|package| package.name == "runsc")
                    .map(|runsc| &runsc.version)
            }
        };
        let release = version.and_then(|version| DottedVersion::of_gvisor(version));
        releases.extend(release.map(|release| (source.name.clone(), release)));
    }
    releases
}
