//! From a plan to an output folder.

use std::path::{Path, PathBuf};

use super::{LockPolicy, Plan, Resolution, Session, image};
use crate::check::{self, Outcome};
use crate::error::{Result, error};
use crate::manifest::Manifest;
use crate::output::{self, Build, Staging};

pub struct BuildOptions<'a> {
    /// Receives a folder with the recipe's name.
    pub output: &'a Path,
    pub lock: LockPolicy,
    /// Every file's time.
    pub epoch: u32,
}

#[derive(serde::Serialize)]
pub struct Built {
    pub folder: PathBuf,
    pub manifest: Manifest,
    pub checks: Vec<Outcome>,
}

pub fn build(
    plans: &[Plan],
    options: &BuildOptions<'_>,
    session: Session<'_>,
) -> Result<Vec<Built>> {
    for (index, plan) in plans.iter().enumerate() {
        if let Some(twin) = plans
            .iter()
            .take(index)
            .find(|other| other.recipe.name == plan.recipe.name)
        {
            let files = [twin, plan].map(|plan| plan.path.display());
            return Err(error!(
                "{} and {} share the name `{}`",
                files[0], files[1], plan.recipe.name
            )
            .hint("give each its own `name`, or build them into different folders"));
        }
        plan.require_sound(session.progress)?;
    }
    plans
        .iter()
        .map(|plan| build_one(plan, options, session))
        .collect()
}

fn build_one(plan: &Plan, options: &BuildOptions<'_>, session: Session<'_>) -> Result<Built> {
    let Session {
        store, progress, ..
    } = session;
    let recipe = &plan.recipe;
    let resolution = Resolution::of(plan, &options.lock, session)?;
    let assemble = |base| image::assemble(plan, base, &resolution, options.epoch, session);
    let (images, outcomes): (Vec<_>, Vec<_>) =
        plan.wanted_bases().map(assemble).collect::<Result<_>>()?;
    let checks = check::merge(outcomes);
    check::warnings(&checks).for_each(|warning| progress.warn(warning));
    check::verdict(&checks)?;

    let manifests = images.iter().map(|image| image.manifest.clone());
    let manifest = manifests
        .reduce(image::combine)
        .ok_or_else(|| error!("no architecture is left to build"))?;
    let folder = options.output.join(&*recipe.name);
    let staging = Staging::begin(&folder, progress)?;
    progress.note(&format!("writing {}", folder.display()));
    let manifest = output::write_all(
        Build {
            recipe,
            manifest: &manifest,
            images: &images,
            store,
            progress,
        },
        &staging,
    )?;
    if !matches!(options.lock, LockPolicy::Locked) && resolution.save(plan)? {
        progress.note(&format!("wrote {}", plan.lock_path.display()));
    }
    staging.commit()?;
    Ok(Built {
        folder,
        manifest,
        checks,
    })
}
