//! Chooses the new value of each version that the recipes state.
//!
//! Sources and recipes share a version through `{version}`, an alias or `extends`. It moves only as far
//! as all of them can go, on all of their architectures.

use std::collections::BTreeMap;

use super::changes::VersionChange;
use super::pool::{Pool, Scope};
use super::report::{Held, Report};
use super::upstream::{Candidate, Inquiry, Offer};
use super::version::is_on_track;
use crate::build::pipeline::Session;
use crate::recipe::{Edits, Source, SourceKind, SpotId, StatedVersion, Versioned};
use crate::support::error::{Context, Result};

/// One source's use of a version.
struct User<'a> {
    /// The position of its pool, and of that pool's report.
    index: usize,
    pool: &'a Pool,
    source: &'a Source,
    stated: StatedVersion,
    /// There is an offer for each architecture.
    offers: Vec<Offer>,
}

/// Adds each move to its pool's report.
pub fn choose(
    pools: &[Pool],
    scope: &Scope,
    reports: &mut [Report],
    session: Session<'_>,
) -> Result<Edits> {
    let mut edits = Edits::default();
    let mut users_by_spot = users_by_spot(pools);
    for users in users_by_spot.values_mut() {
        if !users.iter().any(|user| user.is_asked_for(scope)) {
            continue;
        }
        for user in users.iter_mut() {
            user.ask_upstream(scope, session)?;
        }
        let obstacle = |version: &str, leader: &User<'_>| {
            users.iter().find_map(|user| {
                let subject = user.name_for(leader);
                Some(format!("{subject} {}", user.obstacle(version, scope)?))
            })
        };
        let leaders = || users.iter().filter(|user| user.is_asked_for(scope));
        let chosen = leaders().find_map(|leader| {
            let mut versions = leader.newer();
            versions.find(|version| obstacle(version, leader).is_none())
        });
        for leader in leaders() {
            if matches!(leader.offers.first(), Some(Offer::Newer(_))) {
                let unchecked = &mut reports[leader.index].unchecked;
                unchecked.retain(|name| *name != leader.source.name);
            }
            let newest = leader.newer().next();
            let held =
                newest.and_then(|newest| Some(leader.held(newest, obstacle(newest, leader)?)));
            reports[leader.index].held.extend(held);
        }
        let Some(version) = chosen else { continue };
        for user in users.iter() {
            edits.set(&user.stated.spot, version)?;
            reports[user.index].changes.push(user.change(version));
        }
    }
    move_extensions(pools, &users_by_spot, reports, &mut edits)?;
    Ok(edits)
}

fn users_by_spot(pools: &[Pool]) -> BTreeMap<SpotId, Vec<User<'_>>> {
    let mut users = BTreeMap::<_, Vec<_>>::new();
    for (index, pool) in pools.iter().enumerate() {
        for source in &pool.plan.recipe.sources {
            for stated in pool.outline.versions(source) {
                users.entry(stated.spot.id()).or_default().push(User {
                    index,
                    pool,
                    source,
                    stated,
                    offers: Vec::new(),
                });
            }
        }
    }
    users
}

/// An extension whose own version repeats that of a source moves with it, so that new contents do not
/// get the old tag. Where the sources that it repeats go different ways, it stays.
fn move_extensions(
    pools: &[Pool],
    users: &BTreeMap<SpotId, Vec<User<'_>>>,
    reports: &[Report],
    edits: &mut Edits,
) -> Result<()> {
    let mut outcomes = BTreeMap::<_, (_, Vec<_>)>::new();
    for user in users.values().flatten() {
        let own = pools[user.index].outline.version();
        let Some(own) = own.filter(|own| !users.contains_key(&own.id())) else {
            continue;
        };
        if own.text() == user.stated.spot.text() && user.package().is_none() {
            let mut changes = reports[user.index].changes.iter();
            let change = changes.find(|change| change.source == user.source.name);
            let (_, versions) = outcomes.entry(own.id()).or_insert((own, Vec::new()));
            versions.push(change.and_then(|change| change.to.as_deref()));
        }
    }
    for (spot, mut versions) in outcomes.into_values() {
        versions.dedup();
        if let [Some(version)] = versions[..] {
            edits.set(&spot, version)?;
        }
    }
    Ok(())
}

impl User<'_> {
    fn is_asked_for(&self, scope: &Scope) -> bool {
        self.pool.is_named && scope.covers(&self.source.name)
    }

    fn package(&self) -> Option<&str> {
        match &self.stated.of {
            Versioned::Package(name) => Some(name),
            _ => None,
        }
    }

    fn ask_upstream(&mut self, scope: &Scope, session: Session<'_>) -> Result<()> {
        let (plan, source) = (&self.pool.plan, self.source);
        for base in &plan.bases {
            let Some(definition) = source.definitions.get(&base.arch) else {
                continue;
            };
            let inquiry = Inquiry {
                pool: self.pool,
                source,
                stated: &self.stated,
                context: plan.source_context(base, session),
                takes_prereleases: scope.takes_prereleases,
            };
            let offer = inquiry.offer(&definition.kind);
            let failure = || format!("cannot tell which versions source `{}` has", source.name);
            self.offers.push(offer.context(failure).at(&source.at)?);
        }
        Ok(())
    }

    /// The newer versions that its first architecture has, the newest first.
    fn newer(&self) -> impl Iterator<Item = &str> {
        let candidates: &[Candidate] = match self.offers.first() {
            Some(Offer::Newer(candidates)) => candidates,
            _ => &[],
        };
        candidates.iter().map(|candidate| &*candidate.version)
    }

    /// Why it cannot move to `version`, as the rest of a sentence about it.
    fn obstacle(&self, version: &str, scope: &Scope) -> Option<String> {
        let name = &self.source.name;
        let definition = self.source.definitions.values().next()?;
        let is_tracked = match &definition.kind {
            SourceKind::Apt(apt) => self.package() == apt.names().next(),
            _ => true,
        };
        if let Some(track) = definition.track.as_ref().filter(|_| is_tracked)
            && !is_on_track(version, track)
        {
            return Some(format!("has `track: {track}`"));
        }
        let is_carried = matches!(&definition.kind, SourceKind::Image(image) if image.is_carried);
        if is_carried && !scope.sources.contains(name) {
            return Some(format!(
                "must have the tag that pods or the runtime ask for; `--source {name}` moves it"
            ));
        }
        let mut offers = self.source.definitions.keys().zip(&self.offers);
        offers.find_map(|(arch, offer)| match offer {
            Offer::Any => None,
            Offer::Nothing => Some("shares the version, and must be moved by hand".to_owned()),
            Offer::Newer(candidates) => {
                match candidates.iter().find(|known| known.version == version) {
                    Some(candidate) => candidate.obstacle.clone(),
                    None => Some(format!("has no such version for {arch}")),
                }
            }
        })
    }

    /// What it is called in a sentence about `other`.
    fn name_for(&self, other: &Self) -> String {
        let name = &self.source.name;
        if self.index != other.index {
            format!("`{name}` of {}", self.pool.plan.recipe.name)
        } else if *name != other.source.name {
            format!("`{name}`")
        } else {
            "it".to_owned()
        }
    }

    fn change(&self, version: &str) -> VersionChange {
        VersionChange {
            source: self.source.name.clone(),
            package: self.package().map(str::to_owned),
            from: Some(self.stated.spot.text().to_owned()),
            to: Some(version.to_owned()),
            security: false,
            architectures: self.pool.plan.recipe.arch.clone(),
        }
    }

    fn held(&self, newest: &str, reason: String) -> Held {
        Held {
            source: self.source.name.clone(),
            package: self.package().map(str::to_owned),
            newest: newest.to_owned(),
            reason,
        }
    }
}
