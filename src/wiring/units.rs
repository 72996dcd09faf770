//! The systemd units that start an extension's own.

use super::daemon::{self, Daemon};
use super::files::put;
use crate::image::tree::{ImagePath, Origin, Tree};
use crate::recipe::Recipe;
use crate::support::error::Result;
use crate::support::names::ExtensionName;

/// The unit that a systemd older than 255 needs in `/etc`, enabled, to see an extension's units at boot.
pub const RELOAD_UNIT: &str = include_str!("../../overlays/nodegraft-reload.service");
pub const RELOAD_UNIT_NAME: &str = "nodegraft-reload.service";

pub const UNIT_DIRECTORY: &str = "/usr/lib/systemd/system";

/// `slices.target` is active from the first moment of every boot but a rescue. So the reload after the merge
/// queues the units before `sysinit.target` is reached, while `Before=` can still hold back the node's own.
/// `multi-user.target` tries again if systemd could not queue them beside the boot's jobs.
const UPHOLDERS: [&str; 2] = ["slices.target", "multi-user.target"];

/// The unit that starts an extension's units. An extension that starts none does not have it.
pub fn units_target(name: &ExtensionName) -> String {
    format!("nodegraft-{name}.target")
}

/// Has the extension's units start on the boot that merges it, in the order that they ask for.
///
/// The boot's jobs are settled before the merge, so only `Upholds=` starts something new. It would
/// also restart a unit that has finished or was stopped, so it upholds a target that wants the units.
pub fn add(tree: &mut Tree, recipe: &Recipe, daemon: Option<&Daemon>) -> Result<()> {
    let units = started_units(tree, recipe, daemon);
    if units.is_empty() {
        return Ok(());
    }
    let (name, target) = (&recipe.name, units_target(&recipe.name));
    let mut text =
        format!("[Unit]\nDescription=Units of the extension {name}\nDefaultDependencies=no\n");
    for unit in units {
        text += &format!("Wants={unit}\n");
    }
    let directory = ImagePath::fixed(UNIT_DIRECTORY);
    put(tree, directory.join(&target)?, text);

    let upholds = format!("[Unit]\nWants={target}\nUpholds={target}\n");
    for upholder in UPHOLDERS {
        let drop_in = directory.join(&format!("{upholder}.d/nodegraft-{name}.conf"))?;
        put(tree, drop_in, upholds.clone());
    }
    Ok(())
}

/// The wiring's own services, named `nodegraft-NAME.*.service`, then the recipe's units and the image's containerd.
fn started_units(tree: &Tree, recipe: &Recipe, daemon: Option<&Daemon>) -> Vec<String> {
    let prefix = format!("nodegraft-{}.", recipe.name);
    let directory = ImagePath::fixed(UNIT_DIRECTORY);
    let mut units = Vec::new();
    for (path, node) in tree.children(&directory) {
        let role = path.name().strip_prefix(&prefix).unwrap_or_default();
        if node.origin == Origin::Wiring && role.ends_with(".service") {
            units.push(path.name().to_owned());
        }
    }
    units.extend(recipe.units.iter().map(|unit| unit.value.clone()));
    let has_runtime_unit = daemon.is_some_and(Daemon::has_unit);
    if has_runtime_unit && !units.iter().any(|unit| unit == daemon::UNIT) {
        units.push(daemon::UNIT.to_owned());
    }
    units
}
