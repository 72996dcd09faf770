//! The locks of one command. Their changes are written together, once all else has succeeded.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::build::lock::{Key, Lock, Pin};
use crate::support::disk::{self, Readers, Replacement};
use crate::support::error::{Context, Result};
use crate::support::names::{ExtensionName, SourceName};
use crate::support::progress::Progress;

#[derive(Clone, Debug)]
pub enum LockPolicy {
    /// A missing or stale lock is an error.
    Locked,
    Resolve(Update),
}

/// Which sources are resolved again although their pins still hold.
#[derive(Clone, Debug)]
pub enum Update {
    Nothing,
    Everything,
    Sources(Vec<SourceName>),
}

pub struct Locks {
    pub policy: LockPolicy,
    /// By the lock's real path, which also is the order in which processes claim them.
    pending: BTreeMap<PathBuf, PendingLock>,
}

struct PendingLock {
    /// The path as the user named it.
    path: PathBuf,
    recipes: Vec<(ExtensionName, BTreeMap<Key, Pin>)>,
    /// The keys that this command has resolved or confirmed, for any of its recipes.
    settled: BTreeSet<Key>,
}

impl Locks {
    pub fn new(policy: LockPolicy) -> Self {
        let pending = BTreeMap::new();
        Self { policy, pending }
    }

    /// The lock as it will be written, so that recipes which share it share their pins.
    pub(super) fn read(&self, path: &Path) -> Result<Option<Lock>> {
        let stored = Lock::read(path)?;
        Ok(match self.pending.get(&disk::through_links(path)) {
            Some(pending) => Some(pending.applied_to(stored.unwrap_or_default())),
            None => stored,
        })
    }

    /// The pins that an earlier recipe of this command has settled, which no update needs to ask for again.
    pub(super) fn settled(&self, path: &Path) -> BTreeSet<Key> {
        let pending = self.pending.get(&disk::through_links(path));
        pending.map_or_else(BTreeSet::new, |pending| pending.settled.clone())
    }

    /// Makes `pins` all that the recipe is to have in the lock at `path`.
    pub(super) fn set(
        &mut self,
        path: &Path,
        recipe: &ExtensionName,
        pins: &BTreeMap<Key, Pin>,
        settled: Vec<Key>,
    ) {
        if matches!(self.policy, LockPolicy::Locked) {
            return;
        }
        let entry = self.pending.entry(disk::through_links(path));
        let pending = entry.or_insert_with(|| PendingLock {
            path: path.to_owned(),
            recipes: Vec::new(),
            settled: BTreeSet::new(),
        });
        pending.recipes.push((recipe.clone(), pins.clone()));
        pending.settled.extend(settled);
    }

    /// Drops the pins of the recipes that the lock at `path` has and this command has not resolved.
    /// Returns their names.
    pub fn drop_other_recipes(&mut self, path: &Path) -> Result<BTreeSet<ExtensionName>> {
        let mut others = self.read(path)?.unwrap_or_default().recipes();
        if let Some(pending) = self.pending.get(&disk::through_links(path)) {
            for (name, _) in &pending.recipes {
                others.remove(name);
            }
        }
        for name in &others {
            self.set(path, name, &BTreeMap::new(), Vec::new());
        }
        Ok(others)
    }

    /// Writes the locks that have changed, and `other`, and then runs `last`. If any of that fails,
    /// every file is as it was. Returns the locks that were written.
    pub fn commit(
        self,
        other: Option<Replacement>,
        progress: &dyn Progress,
        last: impl FnOnce() -> Result<()>,
    ) -> Result<Vec<PathBuf>> {
        let (mut files, mut paths) = (Vec::new(), Vec::new());
        for pending in self.pending.values() {
            if let Some(file) = pending.prepare()? {
                files.push(file);
                paths.push(pending.path.clone());
            }
        }
        files.extend(other);
        disk::commit_together(files, last)?;
        for path in &paths {
            progress.note(&format!("wrote {}", path.display()));
        }
        Ok(paths)
    }
}

impl PendingLock {
    fn applied_to(&self, mut lock: Lock) -> Lock {
        for (recipe, pins) in &self.recipes {
            lock.set(recipe, pins);
        }
        lock
    }

    /// The file's next version, unless it needs none.
    fn prepare(&self) -> Result<Option<Replacement>> {
        let stored = Lock::read(&self.path)?;
        if stored.is_some_and(|lock| self.applied_to(lock.clone()) == lock) {
            return Ok(None);
        }
        let mut file = match Replacement::for_readers(&self.path, Readers::Usual) {
            // With nothing to pin, a recipe in a read-only directory needs no lock.
            Err(_) if self.recipes.iter().all(|(_, pins)| pins.is_empty()) => return Ok(None),
            claimed => claimed.hint("name a writable place with `--lock FILE`")?,
        };
        // The lock is read again now that no other process can write it, so that their pins are not lost.
        let lock = self.applied_to(Lock::read(&self.path)?.unwrap_or_default());
        file.fill(&lock.to_json()?)?;
        Ok(Some(file))
    }
}
