//! One recipe that takes part in an update.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::changes::pins_of;
use crate::build::lock::{Key, Lock, Pin};
use crate::build::pipeline::{LockPolicy, Locks, Plan, RecipeFile, Session, Update};
use crate::recipe::{self, Draft, Outline, Recipe, Source, SourceKind};
use crate::support::error::Result;
use crate::support::names::SourceName;

/// What the user asks to move.
pub struct Scope {
    /// If there is none, every source is meant.
    pub sources: Vec<SourceName>,
    pub takes_prereleases: bool,
}

impl Scope {
    pub fn covers(&self, source: &SourceName) -> bool {
        self.sources.is_empty() || self.sources.contains(source)
    }

    pub fn as_update(&self) -> Update {
        if self.sources.is_empty() {
            Update::Everything
        } else {
            Update::Sources(self.sources.clone())
        }
    }
}

/// A recipe as it is before the update.
pub struct Pool {
    pub plan: Plan,
    pub outline: Outline,
    pub lock: PathBuf,
    pub pins: BTreeMap<Key, Pin>,
    /// Otherwise it only shares a file or a pin with a recipe that was named, and follows its changes.
    pub is_named: bool,
}

impl Pool {
    pub fn load(
        file: &RecipeFile,
        is_named: bool,
        draft: &mut Draft,
        session: Session<'_>,
    ) -> Result<Self> {
        let (recipe, outline) = read(&recipe::load(&file.path, &[])?.files, draft)?;
        let pins = pins_of(Lock::read(&file.lock)?.as_ref(), &recipe.name);
        Ok(Self {
            plan: Plan::of_recipe(recipe, &file.lock, &[], session)?,
            outline,
            lock: file.lock.clone(),
            pins,
            is_named,
        })
    }

    /// Reads a base that is an image, on which the choice of packages depends.
    pub fn load_base(&mut self, scope: &Scope, session: Session<'_>) -> Result<()> {
        let sources = std::mem::take(&mut self.plan.recipe.sources);
        let mut unwritten = Locks::new(LockPolicy::Resolve(scope.as_update()));
        self.plan.resolve(&mut unwritten, session)?;
        self.plan.recipe.sources = sources;
        Ok(())
    }

    /// The recipe as the draft has it now.
    pub fn reread(&self, draft: &mut Draft) -> Result<(Recipe, Outline)> {
        read(&self.plan.recipe.files, draft)
    }

    pub fn replan(&self, draft: &mut Draft, session: Session<'_>) -> Result<Plan> {
        Plan::of_recipe(self.reread(draft)?.0, &self.lock, &[], session)
    }
}

fn read(files: &[PathBuf], draft: &mut Draft) -> Result<(Recipe, Outline)> {
    let texts = draft.texts(files)?;
    Ok((recipe::from_texts(&texts, &[])?, Outline::of(&texts)?))
}

/// Whether the source's pin follows upstream while the recipe stays as it is. Any other source names
/// one file, so new bytes under its old version are nothing to take.
pub fn is_floating(source: &Source) -> bool {
    let mut definitions = source.definitions.values();
    definitions.any(|definition| match &definition.kind {
        SourceKind::Apt(_) | SourceKind::Image(_) => true,
        SourceKind::Gvisor(gvisor) => gvisor.release.is_none() && gvisor.digest.is_none(),
        _ => false,
    })
}
