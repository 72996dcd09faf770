//! From a plan to an output folder.

use std::path::{Path, PathBuf};

use super::{LockPolicy, Plan, Session};
use crate::build::check::Outcome;
use crate::build::output::{self, Build, Staging};
use crate::extension::manifest::Manifest;
use crate::remote::sign::PrivateKey;
use crate::remote::sign::pkcs7::VeritySigner;
use crate::support::error::{Result, error};
use crate::support::progress::require_no_warning;

pub struct BuildOptions<'a> {
    /// Receives a folder with the recipe's name.
    pub output: &'a Path,
    pub lock: LockPolicy,
    /// Every file's time.
    pub epoch: u32,
    pub verity_signer: Option<&'a VeritySigner>,
    pub key: Option<&'a PrivateKey>,
    /// Whether a warning fails the build.
    pub strict: bool,
}

#[derive(serde::Serialize)]
pub struct Built {
    pub folder: PathBuf,
    pub manifest: Manifest,
    pub checks: Vec<Outcome>,
}

pub fn build(
    plans: Vec<Plan>,
    options: &BuildOptions<'_>,
    session: Session<'_>,
) -> Result<Vec<Built>> {
    super::require_sound(&plans, session.progress)?;
    plans
        .into_iter()
        .map(|plan| build_one(plan, options, session))
        .collect()
}

fn build_one(mut plan: Plan, options: &BuildOptions<'_>, session: Session<'_>) -> Result<Built> {
    let Session {
        store, progress, ..
    } = session;
    let resolution = plan.resolve(&options.lock, session)?;
    let (images, checks) = plan.assemble(&resolution, options.epoch, session)?;
    let recipe = &plan.recipe;
    let manifests = images.iter().map(|image| image.manifest.clone());
    let manifest = manifests
        .reduce(Manifest::combine)
        .ok_or_else(|| error!("no architecture is left to build"))?;
    let folder = options.output.join(&*recipe.name);
    let staging = Staging::begin(&folder, progress)?;
    progress.note(&format!("writing {}", folder.display()));
    let manifest = output::write_all(
        Build {
            recipe,
            manifest: &manifest,
            images: &images,
            verity_signer: options.verity_signer,
            store,
            progress,
        },
        &staging,
    )?;
    if let Some(key) = options.key {
        output::signatures::write(&manifest, &staging, key)?;
    }
    if options.strict {
        require_no_warning(progress)?;
    }
    resolution.save(&plan, &options.lock, progress)?;
    staging.commit()?;
    Ok(Built {
        folder,
        manifest,
        checks,
    })
}
