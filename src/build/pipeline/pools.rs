//! Several recipes as the node pools of one cluster.

use std::path::{Path, PathBuf};

use super::{Built, Plan};
use crate::build::output;
use crate::recipe::{Handler, Recipe};
use crate::support::error::{Result, error};
use crate::support::progress::Progress;
use crate::support::{disk, text};

/// No extension's name has a dot, so this is free beside their folders.
const CLUSTER_CLASSES: &str = "runtimeclasses.yaml";

pub fn require_compatible(plans: &[Plan], progress: &dyn Progress) -> Result<()> {
    for (index, Plan { recipe, .. }) in plans.iter().enumerate() {
        for Plan {
            recipe: earlier, ..
        } in plans.iter().take(index)
        {
            if earlier.name == recipe.name {
                let files = [earlier, recipe]
                    .into_iter()
                    .flat_map(|recipe| recipe.files.first());
                let files = text::list(files.map(|file| file.display()));
                return Err(error!("two pools share the name `{}`: {files}", recipe.name)
                    .hint("give each recipe its own `name`, or build them one at a time into different folders"));
            }
            for handler in &recipe.handlers {
                earlier
                    .handlers
                    .iter()
                    .try_for_each(|other| compare((earlier, other), (recipe, handler), progress))?;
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

/// Writes one set of RuntimeClasses for all pools, if there are several.
pub fn write_classes(
    built: &[Built],
    folder: &Path,
    progress: &dyn Progress,
) -> Result<Option<PathBuf>> {
    let path = folder.join(CLUSTER_CLASSES);
    if built.len() < 2 {
        if path.exists() {
            let warning = error!(
                "{} is from an earlier build, and may be out of date",
                path.display()
            );
            progress.warn(&warning.hint("build all pools in one command, or remove it"));
        }
        return Ok(None);
    }
    let mut pools: Vec<_> = built.iter().map(|built| &built.manifest).collect();
    pools.sort_by_key(|pool| &pool.name);
    disk::replace(
        &path,
        output::kubernetes::cluster_classes(pools)?.as_bytes(),
    )
    .map(|()| Some(path))
}
