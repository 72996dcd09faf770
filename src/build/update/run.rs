//! The steps of an update, which `outdated` takes too, but for the downloads and the writing.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::pool::{Pool, Scope, is_floating};
use super::report::Report;
use super::{digests, moves, tracks};
use crate::build::lock::Lock;
use crate::build::pipeline::{
    self, BASE_IMAGE, LockPolicy, Locks, Plan, RecipeFile, Session, Update,
};
use crate::recipe::{self, Draft};
use crate::support::disk;
use crate::support::error::Result;
use crate::support::progress::Silent;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Preview,
    Write,
}

pub struct Outcome {
    pub reports: Vec<Report>,
    pub written: Vec<PathBuf>,
}

/// Updates the `named` recipes. Those of `others` that share a file or a pin with them limit how far
/// it moves, and are locked again. All files are written together, or none is.
pub fn run(
    named: &[RecipeFile],
    others: &[RecipeFile],
    scope: &Scope,
    mode: Mode,
    session: Session<'_>,
) -> Result<Outcome> {
    let mut draft = Draft::default();
    let pools = load(named, others, scope, &mut draft, session)?;
    let mut reports: Vec<_> = pools.iter().map(|pool| Report::of(pool, scope)).collect();
    let versions = moves::choose(&pools, scope, &mut reports, session)?;
    draft.apply(&versions)?;
    let is_writing = mode == Mode::Write;
    let digests = digests::renew(&pools, &reports, scope, is_writing, &mut draft, session)?;
    draft.apply(&digests)?;

    let replan = |pool: &Pool| pool.replan(&mut draft, session);
    let plans: Vec<Plan> = pools.iter().map(replan).collect::<Result<_>>()?;
    if is_writing {
        pipeline::require_sound(&plans, session.progress)?;
    }
    let kept = tracks::off_track(&pools, scope, &mut reports, session)?;
    let mut locks = Locks::new(LockPolicy::Resolve(Update::Nothing));
    for ((pool, mut plan), report) in pools.iter().zip(plans).zip(&mut reports) {
        let recipe = plan.recipe.clone();
        let floating = recipe.sources.iter().filter(|source| is_floating(source));
        let renewed = floating
            .map(|source| source.name.clone())
            .chain([BASE_IMAGE.parse()?])
            .filter(|name| pool.is_named && scope.covers(name) && !kept.contains(name));
        locks.policy = LockPolicy::Resolve(Update::Sources(renewed.collect()));
        if !is_writing {
            // Resolving any other source would download it.
            plan.recipe.sources.retain(is_floating);
        }
        let pins = plan.resolve(&mut locks, session)?.pins;
        tracks::require_kept(pool, &pins)?;
        report.finish(pool, &recipe, &pins);
    }
    let mut written = Vec::new();
    if is_writing {
        written.extend(draft.changed_files().map(PathBuf::from));
        written.extend(locks.commit(None, &Silent, || draft.commit())?);
    }
    Ok(Outcome { reports, written })
}

/// The named pools come first, so that the pins which they renew are there for the others.
fn load(
    named: &[RecipeFile],
    others: &[RecipeFile],
    scope: &Scope,
    draft: &mut Draft,
    session: Session<'_>,
) -> Result<Vec<Pool>> {
    let mut pools = Vec::new();
    for file in named {
        pools.push(Pool::load(file, true, draft, session)?);
    }
    let plans = pools.iter().map(|pool| &pool.plan);
    scope.as_update().require_known(plans)?;
    let real = |path: &PathBuf| disk::through_links(path);
    let files = pools.iter().flat_map(|pool| &pool.plan.recipe.files);
    let files: BTreeSet<_> = files.map(real).collect();
    let keys = pools.iter().flat_map(|pool| pool.pins.keys().cloned());
    let keys: BTreeSet<_> = keys.collect();
    for other in others {
        if named
            .iter()
            .any(|file| real(&file.path) == real(&other.path))
        {
            continue;
        }
        let recipe = recipe::load(&other.path, &[])?;
        let lock = Lock::read(&other.lock)?.unwrap_or_default();
        let shares_a_file = recipe.files.iter().any(|path| files.contains(&real(path)));
        if shares_a_file || lock.keys_of(&recipe.name).any(|key| keys.contains(&key)) {
            pools.push(Pool::load(other, false, draft, session)?);
        }
    }
    for pool in &mut pools {
        pool.load_base(scope, session)?;
    }
    Ok(pools)
}
