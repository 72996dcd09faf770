//! A recipe with its bases: all that is known before anything is downloaded.

use std::path::{Path, PathBuf};

use super::{Resolution, Session};
use crate::build::check::{self, Outcome, Subject};
use crate::build::credentials::{self, Credential};
use crate::build::output::Stamp;
use crate::build::source::{Pinned, SourceContext};
use crate::extension::signatures::SignedElsewhere;
use crate::recipe::{self, Recipe};
use crate::support::arch::Arch;
use crate::support::error::{Result, error};
use crate::support::{disk, text};
use crate::target::Base;

/// A recipe's file, and the lock that goes with it.
pub struct RecipeFile {
    pub path: PathBuf,
    pub lock: PathBuf,
    /// Where the recipe had its lock before a project listed it.
    pub former_lock: Option<PathBuf>,
}

pub struct Plan {
    pub recipe: Recipe,
    /// There is a base for each of the recipe's architectures.
    pub bases: Vec<Base>,
    /// The architectures that are asked for; all of the recipe's by default.
    pub wanted: Vec<Arch>,
    pub pins: Pins,
    pub(super) former_lock: Option<PathBuf>,
    pub stamp: Stamp,
    /// The signatures that a bundle has for this recipe's output.
    pub signatures: Option<SignedElsewhere>,
    pub(super) credentials: Vec<Credential>,
    /// The real places that this command writes to.
    own_paths: Vec<PathBuf>,
}

/// Where the pins of a recipe's remote sources come from.
pub enum Pins {
    /// A lock, which may be missing or stale.
    Lock(PathBuf),
    Settled(Resolution),
}

impl Plan {
    pub fn load(file: &RecipeFile, arch: &[Arch], session: Session<'_>) -> Result<Self> {
        let mut plan = Self::of_recipe(recipe::load(&file.path, arch)?, &file.lock, arch, session)?;
        plan.former_lock = file.former_lock.clone();
        Ok(plan)
    }

    /// Loads the bases of a recipe that has been read already.
    pub fn of_recipe(
        recipe: Recipe,
        lock: &Path,
        arch: &[Arch],
        session: Session<'_>,
    ) -> Result<Self> {
        let load_base = |&arch| Base::load(&recipe, arch, session.store, session.progress);
        let bases = recipe.arch.iter().map(load_base).collect::<Result<_>>()?;
        Self::new(recipe, bases, arch, Pins::Lock(lock.to_owned()))
    }

    /// `arch` narrows the recipe's architectures, unless it is empty.
    pub fn new(mut recipe: Recipe, bases: Vec<Base>, arch: &[Arch], pins: Pins) -> Result<Self> {
        for base in &bases {
            base.fit_outputs(&mut recipe)?;
        }
        if let Some(other) = arch.iter().find(|arch| !recipe.arch.contains(arch)) {
            return Err(error!(
                "the recipe `{}` is for {}, not for {other}",
                recipe.name,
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
        let credentials = credentials::find(&recipe);
        // A recipe may hold the password of a source, and its comments must not change the image.
        let mut own_paths = recipe.files.clone();
        if !credentials.is_empty() {
            let dropins = recipe.containerd.dropins.iter();
            own_paths.extend(dropins.map(|dropin| dropin.resolved.clone()));
        }
        if let Pins::Lock(path) = &pins {
            own_paths.push(path.clone());
        }
        let own_paths = own_paths
            .iter()
            .map(|path| disk::through_links(path))
            .collect();
        Ok(Self {
            recipe,
            bases,
            wanted,
            pins,
            former_lock: None,
            stamp: Stamp::default(),
            signatures: None,
            credentials,
            own_paths,
        })
    }

    /// Keeps a place that this command writes to out of the sources.
    pub fn writes_to(&mut self, path: &Path) {
        self.own_paths.push(disk::through_links(path));
    }

    pub fn wanted_bases(&self) -> impl Iterator<Item = &Base> {
        self.bases
            .iter()
            .filter(|base| self.wanted.contains(&base.arch))
    }

    pub fn source_context<'a>(&'a self, base: &'a Base, session: Session<'a>) -> SourceContext<'a> {
        let Session {
            store,
            fetcher,
            registry,
            shared_cache,
            progress,
        } = session;
        SourceContext {
            recipe: &self.recipe,
            arch: base.arch,
            base,
            own_paths: &self.own_paths,
            fetcher,
            registry,
            shared_cache,
            store,
            progress,
        }
    }

    pub fn pinned_sources<'a>(&'a self, resolution: &'a Resolution, arch: Arch) -> Vec<Pinned<'a>> {
        self.recipe
            .sources
            .iter()
            .filter_map(|source| resolution.pinned(source, arch))
            .collect()
    }

    /// Runs every check that needs no download.
    pub fn check(&self) -> Result<Vec<Outcome>> {
        let run = |base| {
            check::run(&Subject {
                recipe: &self.recipe,
                base,
                credentials: &self.credentials,
                image: None,
            })
        };
        Ok(check::merge(
            self.wanted_bases().map(run).collect::<Result<_>>()?,
        ))
    }
}
