//! Keeps the sources whose version only the lock states on their tracks.

use std::collections::{BTreeMap, BTreeSet};

use super::pool::{Pool, Scope, is_floating};
use super::report::{Held, Report};
use super::version::is_on_track;
use crate::build::lock::{Key, Pin};
use crate::build::pipeline::Session;
use crate::build::source::remote_of;
use crate::recipe::{Source, SourceKind};
use crate::support::error::{Context, Result, error};
use crate::support::names::SourceName;

/// The sources that would leave their `track` if they were resolved again. Recipes share pins, so
/// such a source keeps its pin in all of them.
pub fn off_track(
    pools: &[Pool],
    scope: &Scope,
    reports: &mut [Report],
    session: Session<'_>,
) -> Result<BTreeSet<SourceName>> {
    let mut names = BTreeSet::new();
    for (pool, report) in pools.iter().zip(reports) {
        let sources = pool.plan.recipe.sources.iter();
        for source in sources.filter(|source| is_floating(source) && scope.covers(&source.name)) {
            if let Some(held) = probe(pool, source, session).at(&source.at)? {
                names.insert(source.name.clone());
                report.held.push(held);
            }
        }
    }
    Ok(names)
}

/// A source is resolved again whenever its definition changes, which must not take it off its track.
pub fn require_kept(before: &Pool, pins: &BTreeMap<Key, Pin>) -> Result<()> {
    for (key, old) in &before.pins {
        let Some(source) = before.plan.recipe.source(&key.source) else {
            continue;
        };
        let definition = source.definitions.get(&key.arch);
        let mut pins = pins.iter();
        let new = pins.find(|(new, _)| (&new.source, new.arch) == (&key.source, key.arch));
        if let Some(track) = definition.and_then(|definition| definition.track.as_ref())
            && let Some(version) = new.and_then(|(_, pin)| pin.version.as_ref())
            && old
                .version
                .as_ref()
                .is_some_and(|old| is_on_track(old, track))
            && !is_on_track(version, track)
        {
            let name = &source.name;
            return Err(
                error!("source `{name}` would move to {version}, which is off its track")
                    .at(&source.at)
                    .hint("change `track`, or limit the package itself, as in `NAME=1.2.*`"),
            );
        }
    }
    Ok(())
}

fn probe(pool: &Pool, source: &Source, session: Session<'_>) -> Result<Option<Held>> {
    for base in &pool.plan.bases {
        let Some(definition) = source.definitions.get(&base.arch) else {
            continue;
        };
        let (Some(track), Some(remote)) = (&definition.track, remote_of(definition)) else {
            continue;
        };
        // The recipe states these versions, and they have been moved within their track already.
        let is_stated = match &definition.kind {
            SourceKind::Apt(apt) => {
                let first = apt.packages.first();
                first.is_some_and(|package| package.contains('=') && !package.contains('*'))
            }
            SourceKind::Image(_) => !pool.outline.versions(source).is_empty(),
            _ => false,
        };
        if is_stated {
            break;
        }
        let newest = remote
            .resolve(pool.plan.source_context(base, session))?
            .version;
        if let Some(newest) = newest.filter(|newest| !is_on_track(newest, track)) {
            return Ok(Some(Held {
                source: source.name.clone(),
                package: None,
                newest,
                reason: format!("it has `track: {track}`"),
            }));
        }
    }
    Ok(None)
}
