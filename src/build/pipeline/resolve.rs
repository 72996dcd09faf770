//! Pins for a recipe's remote sources: from the lock where it still holds, and otherwise from upstream.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::{LockPolicy, Locks, Pins, Plan, Resolution, Session, Update, base_image};
use crate::build::lock::{Key, Lock, Pin};
use crate::build::source::{self, Remote, SourceContext};
use crate::recipe::{BaseKind, Source};
use crate::remote::net;
use crate::support::digest::Sha256;
use crate::support::error::{Context, Error, Result, error};
use crate::support::names::SourceName;
use crate::support::{parallel, text};

/// One remote source on one architecture.
struct Slot<'a> {
    key: Key,
    remote: &'a dyn Remote,
    context: SourceContext<'a>,
    is_wanted: bool,
    pin: Option<Pin>,
}

impl Plan {
    /// Also loads a base that is an image, since what the sources need depends on it.
    pub fn resolve(&mut self, locks: &mut Locks, session: Session<'_>) -> Result<Resolution> {
        let path = match &self.pins {
            Pins::Settled(resolution) => return Ok(resolution.clone()),
            Pins::Lock(path) => path.clone(),
        };
        let policy = &locks.policy;
        let mut lock = match (locks.read(&path)?, policy) {
            (None, LockPolicy::Locked) => {
                return Err(error!("the lock {} is missing", path.display()).hint(
                    "name it with `--lock FILE`, or write it with `nodegraft lock` and commit it",
                ));
            }
            (lock, _) => lock.unwrap_or_default(),
        };
        if matches!(policy, LockPolicy::Resolve(_)) {
            self.take_former_pins(&mut lock, session)?;
        }
        let resolver = Resolver {
            lock: &lock,
            path: &path,
            policy,
            settled: locks.settled(&path),
            session,
        };
        let base = base_image::as_source(&self.recipe)?;
        let mut resolution = Resolution::default();
        if let Some(source) = &base {
            resolution.pins = resolver.pins(self, std::slice::from_ref(source))?;
            self.bases = base_image::load(self, source, &resolution, session)?;
        }
        resolution
            .pins
            .extend(resolver.pins(self, &self.recipe.sources)?);
        let settled = resolution.pins.keys().cloned().collect();
        for key in lock.keys_of(&self.recipe.name) {
            // A recipe that names no architecture is built on machines of each, which keep each other's pins.
            let is_out_of_sight = self.bases.iter().all(|base| base.arch != key.arch)
                && (!self.recipe.names_arch || self.recipe.arch.contains(&key.arch))
                && resolution
                    .pins
                    .keys()
                    .any(|known| known.source == key.source);
            if resolution.pin(&key.source, key.arch).is_some() {
                continue;
            } else if is_out_of_sight {
                resolution.pins.extend(lock.pin(&key).map(|pin| (key, pin)));
            } else if matches!(policy, LockPolicy::Locked) {
                return Err(resolver.stale(error!(
                    "it has source `{}` for {}, and the recipe no longer does",
                    key.source, key.arch
                )));
            }
        }
        locks.set(&path, &self.recipe.name, &resolution.pins, settled);
        Ok(resolution)
    }

    /// A recipe that joins a project brings its pins along, so that joining upgrades nothing.
    /// A pin that the project has already stays, since other pools use it.
    fn take_former_pins(&self, lock: &mut Lock, session: Session<'_>) -> Result<()> {
        let name = &self.recipe.name;
        let is_new = lock.keys_of(name).next().is_none();
        let Some(path) = self.former_lock.as_ref().filter(|_| is_new) else {
            return Ok(());
        };
        let former = Lock::read(path)?.unwrap_or_default();
        let with_pin = |key| lock.pin(&key).or(former.pin(&key)).map(|pin| (key, pin));
        let pins: BTreeMap<_, _> = former.keys_of(name).filter_map(with_pin).collect();
        if !pins.is_empty() {
            let path = path.display();
            let note = format!("taking the pins of `{name}` from {path} into the project's lock");
            session.progress.note(&note);
            lock.set(name, &pins);
        }
        Ok(())
    }

    /// Whether the recipe has anything that a lock pins.
    pub fn has_remote_inputs(&self) -> bool {
        let mut definitions = self
            .recipe
            .sources
            .iter()
            .flat_map(|source| source.definitions.values());
        matches!(self.recipe.base.kind.value, BaseKind::Image(_))
            || definitions.any(|definition| source::remote_of(definition).is_some())
    }
}

struct Resolver<'a> {
    lock: &'a Lock,
    path: &'a Path,
    policy: &'a LockPolicy,
    settled: BTreeSet<Key>,
    session: Session<'a>,
}

impl Resolver<'_> {
    fn pins(&self, plan: &Plan, sources: &[Source]) -> Result<BTreeMap<Key, Pin>> {
        let pinned = parallel::map(sources, net::CONNECTIONS, |source| {
            let mut slots = slots(plan, source, self.lock, self.session)?;
            let is_renewed =
                matches!(self.policy, LockPolicy::Resolve(update) if update.covers(&source.name));
            if self.lock.has_entries_of_schema_1() && !is_renewed {
                self.take_pins_of_schema_1(source, &mut slots)
                    .at(&source.at)?;
            }
            for slot in &mut slots {
                if is_renewed && !self.settled.contains(&slot.key) {
                    slot.pin = None;
                }
            }
            match self.policy {
                LockPolicy::Locked => self.require_fresh(plan, &slots).at(&source.at)?,
                LockPolicy::Resolve(_) => resolve(source, &mut slots)?,
            }
            Ok(slots)
        })?;
        Ok(pinned
            .into_iter()
            .flatten()
            .filter_map(|slot| Some((slot.key, slot.pin?)))
            .collect())
    }

    /// Where schema 1 recorded less than the definition has now, the pin is kept with a warning.
    fn take_pins_of_schema_1(&self, source: &Source, slots: &mut [Slot<'_>]) -> Result<()> {
        let mut is_unconfirmed = false;
        for slot in slots.iter_mut().filter(|slot| slot.pin.is_none()) {
            let Some(definition) = slot.remote.definition_in_schema_1(slot.context)? else {
                continue;
            };
            let key = Key {
                definition: Sha256::of(definition.to_string()),
                is_of_schema_1: true,
                ..slot.key.clone()
            };
            let Some(pin) = self.lock.pin(&key) else {
                continue;
            };
            if key.definition == slot.key.definition {
                // The entry stays as it is, so that the file does.
                (slot.key, slot.pin) = (key, Some(pin));
            } else if !slot.remote.contradicts(&pin, slot.context) {
                slot.pin = Some(pin);
                is_unconfirmed = true;
            }
        }
        if is_unconfirmed {
            let (name, path) = (&source.name, self.path.display());
            let warning = error!(
                "source `{name}` keeps its pin from {path}, whose schema 1 does not record a query, a repository's path or a keyring"
            );
            self.session
                .progress
                .warn(&warning.at(&source.at).hint(format!(
                "if one of those has changed since, run `nodegraft lock RECIPE --update {name}`; \
                 `nodegraft lock RECIPE` keeps the pin, and records them from now on"
            )));
        }
        Ok(())
    }

    fn require_fresh(&self, plan: &Plan, slots: &[Slot<'_>]) -> Result<()> {
        let Some(slot) = slots
            .iter()
            .find(|slot| slot.is_wanted && slot.pin.is_none())
        else {
            return Ok(());
        };
        let Key { source, arch, .. } = &slot.key;
        let mut keys = self.lock.keys_of(&plan.recipe.name);
        let reason = if keys.any(|key| (&key.source, &key.arch) == (source, arch)) {
            error!("source `{source}`, or what it takes from the base, has changed")
        } else {
            error!("it lacks source `{source}` for {arch}")
        };
        Err(self.stale(reason))
    }

    fn stale(&self, reason: Error) -> Error {
        reason
            .context(format!("the lock {} is stale", self.path.display()))
            .hint("run `nodegraft lock`, or build without `--locked`; recipes that share a lock need different names")
    }
}

impl Update {
    fn covers(&self, source: &SourceName) -> bool {
        match self {
            Self::Nothing => false,
            Self::Everything => true,
            Self::Sources(names) => names.contains(source),
        }
    }

    /// Refuses the name of a source that none of the plans has.
    pub fn require_known<'a>(&self, plans: impl ExactSizeIterator<Item = &'a Plan>) -> Result<()> {
        let Self::Sources(names) = self else {
            return Ok(());
        };
        let (mut known, count) = (BTreeSet::new(), plans.len());
        for Plan { recipe, .. } in plans {
            let base = base_image::as_source(recipe)?;
            let sources = recipe.sources.iter().chain(&base);
            known.extend(sources.map(|source| source.name.clone()));
        }
        let Some(name) = names.iter().find(|name| !known.contains(name)) else {
            return Ok(());
        };
        let known = text::list(known);
        Err(match count {
            1 => error!("the recipe has no source `{name}`")
                .hint(format!("its sources are: {known}")),
            _ => error!("no recipe has a source `{name}`")
                .hint(format!("their sources are: {known}")),
        })
    }
}

fn slots<'a>(
    plan: &'a Plan,
    source: &'a Source,
    lock: &Lock,
    session: Session<'a>,
) -> Result<Vec<Slot<'a>>> {
    let mut slots = Vec::new();
    for base in &plan.bases {
        let Some(remote) = source
            .definitions
            .get(&base.arch)
            .and_then(source::remote_of)
        else {
            continue;
        };
        let context = plan.source_context(base, session);
        let definition = Sha256::of(remote.definition(context).at(&source.at)?.to_string());
        let key = Key {
            source: source.name.clone(),
            arch: base.arch,
            definition,
            is_of_schema_1: false,
        };
        let (pin, is_wanted) = (lock.pin(&key), plan.wanted.contains(&base.arch));
        slots.push(Slot {
            key,
            remote,
            context,
            is_wanted,
            pin,
        });
    }
    Ok(slots)
}

fn resolve(source: &Source, slots: &mut [Slot<'_>]) -> Result<()> {
    if slots
        .iter()
        .all(|slot| slot.pin.is_some() || !slot.is_wanted)
    {
        return Ok(());
    }
    let (mut missing, kept): (Vec<_>, Vec<_>) =
        slots.iter_mut().partition(|slot| slot.pin.is_none());
    missing.sort_by_key(|slot| !slot.is_wanted);
    missing
        .iter_mut()
        .try_for_each(|slot| slot.resolve(source))?;
    // An architecture that is added later must not bring another version than the others have.
    let version = |slot: &Slot<'_>| slot.pin.as_ref().map(|pin| pin.version.clone());
    let newest = missing.first().and_then(|slot| version(slot));
    kept.into_iter()
        .filter(|slot| version(slot) != newest)
        .try_for_each(|slot| slot.resolve(source))
}

impl Slot<'_> {
    /// An architecture that is not being built is locked if it can be, and never fails a build.
    fn resolve(&mut self, source: &Source) -> Result<()> {
        let Key {
            source: name, arch, ..
        } = &self.key;
        self.context
            .progress
            .note(&format!("resolving {name} for {arch}"));
        let pin = self.remote.resolve(self.context);
        match pin
            .context(|| format!("cannot resolve source `{name}` for {arch}"))
            .at(&source.at)
        {
            Ok(pin) => {
                self.pin = Some(pin);
                self.key.is_of_schema_1 = false;
            }
            Err(error) if self.is_wanted => return Err(error),
            Err(error) => {
                let hint = format!(
                    "{arch} is not being built, so it stays unlocked; `nodegraft lock` adds it"
                );
                self.context.progress.warn(&error.replace_hint(hint));
            }
        }
        Ok(())
    }
}
