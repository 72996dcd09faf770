//! A recipe with its bases: all that is known before anything is downloaded.

use std::path::{Path, PathBuf};

use super::Session;
use crate::arch::Arch;
use crate::base::Base;
use crate::check::{self, Outcome, Subject};
use crate::error::{Result, error};
use crate::progress::Progress;
use crate::recipe::{self, Recipe};
use crate::source::Setting;
use crate::text;

pub struct Plan {
    pub path: PathBuf,
    pub recipe: Recipe,
    /// One for each of the recipe's architectures.
    pub bases: Vec<Base>,
    /// The architectures that are asked for; all of the recipe's by default.
    pub wanted: Vec<Arch>,
    pub lock_path: PathBuf,
}

impl Plan {
    pub fn load(
        path: &Path,
        arch: &[Arch],
        lock: Option<&Path>,
        session: Session<'_>,
    ) -> Result<Self> {
        let recipe = recipe::load(path, arch)?;
        if let Some(other) = arch.iter().find(|arch| !recipe.arch.contains(arch)) {
            return Err(error!(
                "{} is for {}, not for {other}",
                path.display(),
                text::list(&recipe.arch)
            )
            .hint(format!("add `{other}` to its `arch`")));
        }
        let wanted = recipe
            .arch
            .iter()
            .copied()
            .filter(|one| arch.is_empty() || arch.contains(one))
            .collect();
        let load_base = |&arch| Base::load(&recipe, arch, session.store, session.progress);
        let bases = recipe.arch.iter().map(load_base).collect::<Result<_>>()?;
        let lock_path = lock.map_or_else(|| path.with_extension("lock"), Path::to_owned);
        Ok(Self {
            path: path.to_owned(),
            recipe,
            bases,
            wanted,
            lock_path,
        })
    }

    pub fn wanted_bases(&self) -> impl Iterator<Item = &Base> {
        self.bases
            .iter()
            .filter(|base| self.wanted.contains(&base.arch))
    }

    pub fn setting<'a>(&'a self, base: &'a Base, session: Session<'a>) -> Setting<'a> {
        let Session {
            store,
            fetcher,
            progress,
        } = session;
        Setting {
            recipe: &self.recipe,
            arch: base.arch,
            base,
            fetcher,
            store,
            progress,
        }
    }

    /// Runs every check that needs no download.
    pub fn check(&self) -> Result<Vec<Outcome>> {
        let run = |base| {
            check::run(&Subject {
                recipe: &self.recipe,
                base,
                image: None,
            })
        };
        Ok(check::merge(
            self.wanted_bases().map(run).collect::<Result<_>>()?,
        ))
    }

    /// Stops before any download if a check fails already. Otherwise the warnings come later, with the rest.
    pub fn require_sound(&self, progress: &dyn Progress) -> Result<()> {
        let outcomes = self.check()?;
        check::verdict(&outcomes)
            .inspect_err(|_| check::warnings(&outcomes).for_each(|warning| progress.warn(warning)))
    }
}
