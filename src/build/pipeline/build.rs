//! From a plan to an output directory.

use std::path::{Path, PathBuf};

use super::{LockPolicy, Locks, Plan, Resolution, Session, pools};
use crate::build::check::Outcome;
use crate::build::output::{self, Build, FinishedImage, Lineage};
use crate::extension::manifest::Manifest;
use crate::extension::signatures;
use crate::extension::staging::Staging;
use crate::remote::sign::PrivateKey;
use crate::remote::sign::pkcs7::VeritySigner;
use crate::support::error::{Result, error};
use crate::support::progress::require_no_warning;

pub struct BuildOptions<'a> {
    /// The directory that receives one with each recipe's name.
    pub output: &'a Path,
    pub lock: LockPolicy,
    /// The time of every file in the images.
    pub epoch: u32,
    pub verity_signer: Option<&'a VeritySigner>,
    pub key: Option<&'a PrivateKey>,
    /// Whether a warning fails the build.
    pub strict: bool,
}

#[derive(serde::Serialize)]
pub struct Built {
    #[serde(rename = "folder")]
    pub directory: PathBuf,
    pub manifest: Manifest,
    pub checks: Vec<Outcome>,
}

#[derive(serde::Serialize)]
pub struct BuiltPools {
    pub builds: Vec<Built>,
    /// The file with the RuntimeClasses of all pools, if there are several.
    pub runtimeclasses: Option<PathBuf>,
}

/// The outputs and the locks of all plans appear together, or none does.
pub fn build(
    plans: Vec<Plan>,
    options: &BuildOptions<'_>,
    session: Session<'_>,
) -> Result<BuiltPools> {
    let progress = session.progress;
    pools::require_sound(&plans, progress)?;
    let directories: Vec<_> = plans
        .iter()
        .map(|plan| options.output.join(&*plan.recipe.name))
        .collect();
    pools::refuse_foreign_classes(options.output, &directories)?;
    let mut locks = Locks::new(options.lock.clone());
    let (mut stagings, mut builds) = (Vec::new(), Vec::new());
    for (number, mut plan) in plans.into_iter().enumerate() {
        plan.writes_to(options.output);
        let resolution = plan.resolve(&mut locks, session)?;
        let (images, checks) = plan.assemble(&resolution, options.epoch, session)?;
        // Another run may use the output directory until there is something to write.
        if stagings.is_empty() {
            stagings = Staging::begin_all(&directories, progress)?;
        }
        let directory = directories[number].clone();
        progress.note(&format!("writing {}", directory.display()));
        let staging = &stagings[number];
        let manifest = write_pool(&plan, &resolution, &images, staging, options, session)?;
        builds.push(Built {
            directory,
            manifest,
            checks,
        });
    }
    if options.strict {
        require_no_warning(progress)?;
    }
    pools::refuse_foreign_classes(options.output, &directories)?;
    let manifests = builds.iter().map(|built| &built.manifest).collect();
    let (runtimeclasses, file) =
        pools::prepare_classes(manifests, options.output, progress)?.unzip();
    locks.commit(file, progress, || Staging::commit_all(&stagings))?;
    Ok(BuiltPools {
        builds,
        runtimeclasses,
    })
}

fn write_pool(
    plan: &Plan,
    resolution: &Resolution,
    images: &[FinishedImage],
    staging: &Staging,
    options: &BuildOptions<'_>,
    session: Session<'_>,
) -> Result<Manifest> {
    let manifests = images.iter().map(|image| image.manifest.clone());
    let manifest = manifests
        .reduce(Manifest::combine)
        .ok_or_else(|| error!("no architecture is left to build"))?;
    let pins = resolution.pins.iter();
    let lineage = Lineage {
        pins: output::digest_of_pins(pins.filter(|(key, _)| plan.wanted.contains(&key.arch))),
        stamp: &plan.stamp,
    };
    let build = Build {
        lineage: &lineage,
        recipe: &plan.recipe,
        manifest: &manifest,
        images,
        verity_signer: options.verity_signer,
        store: session.store,
        progress: session.progress,
    };
    let manifest = output::write_all(build, staging)?;
    if let Some(key) = options.key {
        signatures::write(&manifest, staging, key)?;
    } else if let Some(signed) = &plan.signatures {
        signed.adopt(&manifest, staging, session.progress)?;
    }
    Ok(manifest)
}
