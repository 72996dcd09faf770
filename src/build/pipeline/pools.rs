//! Several recipes as the node pools of one cluster.

use std::path::{Path, PathBuf};

use super::Plan;
use crate::build::check;
use crate::build::output::kubernetes::cluster_classes;
use crate::build::own::{self, CLUSTER_CLASSES};
use crate::extension::manifest::Manifest;
use crate::recipe::{Handler, Recipe};
use crate::support::disk::{Readers, Replacement};
use crate::support::error::{Result, error};
use crate::support::progress::Progress;
use crate::support::text;

/// Stops before any download if a check fails already. Otherwise the warnings come later, with the rest.
pub fn require_sound(plans: &[Plan], progress: &dyn Progress) -> Result<()> {
    require_compatible(plans, progress)?;
    for plan in plans {
        let outcomes = plan.check()?;
        check::verdict(&outcomes).inspect_err(|_| {
            check::warnings(&outcomes).for_each(|warning| progress.warn(warning))
        })?;
    }
    Ok(())
}

/// Refuses pools that could not be in one cluster.
pub fn require_compatible(plans: &[Plan], progress: &dyn Progress) -> Result<()> {
    let recipes: Vec<_> = plans.iter().map(|plan| &plan.recipe).collect();
    for (index, &recipe) in recipes.iter().enumerate() {
        for &earlier in &recipes[..index] {
            if earlier.name == recipe.name {
                let files = earlier
                    .files
                    .first()
                    .into_iter()
                    .chain(recipe.files.first());
                let files = text::list(files.map(|file| file.display()));
                return Err(error!("two pools share the name `{}`: {files}", recipe.name)
                    .hint("give each recipe its own `name`, or build them one at a time into different directories"));
            }
            for handler in &recipe.handlers {
                for other in &earlier.handlers {
                    compare((earlier, other), (recipe, handler), progress)?;
                }
            }
        }
    }
    Ok(())
}

/// A class selects every node that has a handler of that name, whichever pool it is in.
fn compare(
    (first, a): (&Recipe, &Handler),
    (second, b): (&Recipe, &Handler),
    progress: &dyn Progress,
) -> Result<()> {
    let class = &b.runtime_class.name;
    let is_one_class = a.runtime_class.name == *class;
    let pools = format!("the pools `{}` and `{}`", first.name, second.name);
    let difference = if is_one_class && a.name != b.name {
        format!(
            "its handler is `{}` in one and `{}` in the other",
            a.name, b.name
        )
    } else if a.name == b.name && a.kind != b.kind {
        format!(
            "its handler `{}` is {} in one and {} in the other",
            a.name,
            a.kind.runtime_type(),
            b.kind.runtime_type()
        )
    } else if is_one_class && a.runtime_class.overhead != b.runtime_class.overhead {
        "its overhead differs".to_owned()
    } else {
        let flags = |handler: &Handler| {
            handler
                .flags
                .iter()
                .map(|(name, value)| format!("{name}={}", value.value))
                .collect::<Vec<_>>()
        };
        if a.name == b.name && flags(a) != flags(b) {
            let warning = error!(
                "{pools} give the handler `{}` different flags, and a pod may land on either",
                b.name
            );
            progress.warn(
                &warning
                    .at(&b.at)
                    .hint("if pods must choose, give each its own handler and class"),
            );
        }
        return Ok(());
    };
    Err(
        error!("{pools} give the RuntimeClass `{class}` different meanings: {difference}")
            .at(&b.at)
            .hint(format!(
                "make it the same as at {}, or give each its own handler and class",
                a.at
            )),
    )
}

/// Refuses to go on if the pools' RuntimeClasses would replace a user's file.
/// `directories` are the pools' directories in `output`.
pub fn refuse_foreign_classes(output: &Path, directories: &[PathBuf]) -> Result<()> {
    let path = output.join(CLUSTER_CLASSES);
    if directories.len() < 2
        || !path.exists()
        || own::is_cluster_classes(&path)
        || is_unmarked_classes(&path, directories)
    {
        return Ok(());
    }
    Err(error!(
        "{} exists, and is not as nodegraft wrote it",
        path.display()
    )
    .hint("move it away, or name another place with `-o`"))
}

/// Version 0.1.0 did not mark the file, which is then known by matching the outputs beside it.
fn is_unmarked_classes(path: &Path, directories: &[PathBuf]) -> bool {
    let earlier = Vec::from_iter(directories.iter().filter_map(|path| own::manifest_of(path)));
    has_classes_of(path, earlier.iter().collect())
}

/// No signature covers the pools' RuntimeClasses, so they are verified against the pools' manifests.
pub fn verify_classes(path: &Path, pools: Vec<&Manifest>) -> Result<()> {
    if has_classes_of(path, pools) {
        return Ok(());
    }
    let path = path.display();
    Err(error!("{path} does not match the pools beside it").hint(
        "do not apply it: remove it and any output of a pool that is gone, and build all pools in one command",
    ))
}

/// Whether the file has the RuntimeClasses of just these pools, with or without the mark.
fn has_classes_of(path: &Path, pools: Vec<&Manifest>) -> bool {
    let Ok(classes) = classes_of(pools) else {
        return false;
    };
    let marked = own::marked_classes(&classes);
    path.is_file()
        && text::read_file(path, marked.len() as u64)
            .is_ok_and(|file| file.text == marked || file.text == classes)
}

fn classes_of(mut pools: Vec<&Manifest>) -> Result<String> {
    pools.sort_by_key(|pool| &pool.name);
    cluster_classes(pools)
}

/// The path and the next version of the file with the RuntimeClasses of all pools, if there are several.
pub fn prepare_classes(
    pools: Vec<&Manifest>,
    output: &Path,
    progress: &dyn Progress,
) -> Result<Option<(PathBuf, Replacement)>> {
    let path = output.join(CLUSTER_CLASSES);
    if pools.len() < 2 {
        if own::is_cluster_classes(&path) {
            let warning = error!(
                "{} is from an earlier build, and may be out of date",
                path.display()
            );
            progress.warn(&warning.hint("build all pools in one command, or remove it"));
        }
        return Ok(None);
    }
    let mut file = Replacement::for_readers(&path, Readers::Usual)?;
    file.fill(own::marked_classes(&classes_of(pools)?).as_bytes())?;
    Ok(Some((path, file)))
}
