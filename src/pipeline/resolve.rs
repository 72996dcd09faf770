//! Pins for a recipe's remote sources: from the lock where it still holds, and otherwise from upstream.

use std::collections::BTreeMap;

use super::{Plan, Session};
use crate::digest::Sha256;
use crate::error::{Context, Result, error};
use crate::lock::{Key, Lock, Pin};
use crate::names::SourceName;
use crate::recipe::Source;
use crate::source::{self, Remote, Setting};
use crate::{net, parallel, text};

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

/// All that the lock is to hold for one recipe.
pub struct Resolution {
    pub pins: BTreeMap<Key, Pin>,
}

/// One remote source on one architecture.
struct Slot<'a> {
    key: Key,
    remote: &'a dyn Remote,
    setting: Setting<'a>,
    is_wanted: bool,
    pin: Option<Pin>,
}

impl Resolution {
    pub fn of(plan: &Plan, policy: &LockPolicy, session: Session<'_>) -> Result<Self> {
        let Plan {
            recipe, lock_path, ..
        } = plan;
        let lock = match (Lock::read(lock_path)?, policy) {
            (None, LockPolicy::Locked) => {
                return Err(error!(
                    "`--locked` needs the lock {}, which is missing",
                    lock_path.display()
                )
                .hint("write it with `nodegraft lock`, and commit it beside the recipe"));
            }
            (lock, _) => lock.unwrap_or_default(),
        };
        let sources = recipe
            .sources
            .iter()
            .map(|source| Ok((source, slots(plan, source, &lock, session)?)));
        let sources: Vec<_> = sources.collect::<Result<_>>()?;
        let is_remote = |name: &SourceName| {
            sources
                .iter()
                .any(|(source, slots)| source.name == *name && !slots.is_empty())
        };
        // A recipe that names no architecture is built on machines of each, which keep each other's pins.
        let (foreign, own): (Vec<_>, Vec<_>) = lock.keys_of(&recipe.name).partition(|key| {
            !recipe.names_arch && !recipe.arch.contains(&key.arch) && is_remote(&key.source)
        });
        let sources = match policy {
            LockPolicy::Locked => require_fresh(plan, &sources, &own).map(|()| sources)?,
            LockPolicy::Resolve(update) => {
                update.require_known(&recipe.sources)?;
                parallel::map(sources, net::CONNECTIONS, |(source, mut slots)| {
                    resolve(source, &mut slots, update).map(|()| (source, slots))
                })?
            }
        };
        let foreign = foreign.into_iter().map(|key| (lock.pin(&key), key));
        let own = sources
            .into_iter()
            .flat_map(|(_, slots)| slots)
            .map(|slot| (slot.pin, slot.key));
        let pins = own
            .chain(foreign)
            .filter_map(|(pin, key)| Some((key, pin?)))
            .collect();
        Ok(Self { pins })
    }

    pub fn pin(&self, source: &SourceName, arch: crate::arch::Arch) -> Option<&Pin> {
        let is_it = |(key, _): &(&Key, &Pin)| key.source == *source && key.arch == arch;
        self.pins.iter().find(is_it).map(|(_, pin)| pin)
    }

    /// Writes the lock if it changes, and says whether it did.
    pub fn save(&self, plan: &Plan) -> Result<bool> {
        match Lock::update(&plan.lock_path, |lock| {
            lock.set(&plan.recipe.name, &self.pins)
        }) {
            // With nothing to pin, a recipe in a read-only folder needs no lock.
            Err(_) if self.pins.is_empty() => Ok(false),
            written => written.hint("name a writable place with `--lock FILE`"),
        }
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

    fn require_known(&self, sources: &[Source]) -> Result<()> {
        let Self::Sources(names) = self else {
            return Ok(());
        };
        match names
            .iter()
            .find(|name| sources.iter().all(|source| source.name != **name))
        {
            Some(name) => Err(error!("the recipe has no source `{name}`").hint(format!(
                "its sources are: {}",
                text::list(sources.iter().map(|source| &source.name))
            ))),
            None => Ok(()),
        }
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
        let setting = plan.setting(base, session);
        let definition = Sha256::of(remote.definition(setting).at(&source.at)?.to_string());
        let key = Key {
            source: source.name.clone(),
            arch: base.arch,
            definition,
        };
        let (pin, is_wanted) = (lock.pin(&key), plan.wanted.contains(&base.arch));
        slots.push(Slot {
            key,
            remote,
            setting,
            is_wanted,
            pin,
        });
    }
    Ok(slots)
}

fn require_fresh(plan: &Plan, sources: &[(&Source, Vec<Slot<'_>>)], locked: &[Key]) -> Result<()> {
    let slots = || {
        sources
            .iter()
            .flat_map(|(source, slots)| slots.iter().map(move |slot| (source, slot)))
    };
    let was_locked = |slot: &Slot<'_>| {
        locked
            .iter()
            .any(|key| (&key.source, key.arch) == (&slot.key.source, slot.key.arch))
    };
    let reason = match slots().find(|(_, slot)| slot.is_wanted && slot.pin.is_none()) {
        Some((source, slot)) if was_locked(slot) => error!(
            "source `{}`, or what it takes from the base, has changed",
            source.name
        )
        .at(&source.at),
        Some((source, slot)) => {
            error!("it lacks source `{}` for {}", source.name, slot.key.arch).at(&source.at)
        }
        None => match locked
            .iter()
            .find(|key| slots().all(|(_, slot)| slot.key != **key))
        {
            Some(key) => error!(
                "it has source `{}` for {}, and the recipe no longer does",
                key.source, key.arch
            ),
            None => return Ok(()),
        },
    };
    Err(reason
        .context(format!("the lock {} is stale", plan.lock_path.display()))
        .hint("run `nodegraft lock`, or build without `--locked`"))
}

fn resolve(source: &Source, slots: &mut [Slot<'_>], update: &Update) -> Result<()> {
    if update.covers(&source.name) {
        slots.iter_mut().for_each(|slot| slot.pin = None);
    }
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
        self.setting
            .progress
            .note(&format!("resolving {name} for {arch}"));
        let pin = self.remote.resolve(self.setting);
        match pin
            .context(|| format!("cannot resolve source `{name}` for {arch}"))
            .at(&source.at)
        {
            Ok(pin) => self.pin = Some(pin),
            Err(error) if self.is_wanted => return Err(error),
            Err(error) => {
                let hint = format!(
                    "{arch} is not being built, so it stays unlocked; `nodegraft lock` adds it"
                );
                self.setting.progress.warn(&error.replace_hint(hint));
            }
        }
        Ok(())
    }
}
