//! The systemd units that start an extension's own.

use super::files::put;
use crate::image::tree::{ImagePath, Tree};
use crate::recipe::Recipe;
use crate::support::error::Result;
use crate::support::names::ExtensionName;

/// The unit that a systemd older than 255 needs in `/etc`, enabled, to see an extension's units at boot.
pub const RELOAD_UNIT: &str = include_str!("../../overlays/nodegraft-reload.service");
pub const RELOAD_UNIT_NAME: &str = "nodegraft-reload.service";

pub const UNIT_DIRECTORY: &str = "/usr/lib/systemd/system";

/// The unit that starts an extension's `units`. An extension without `units` does not have it.
pub fn units_target(name: &ExtensionName) -> String {
    format!("nodegraft-{name}.target")
}

/// Has the recipe's `units` start on the boot that merges the extension.
///
/// The boot's jobs are settled before the merge, so only `Upholds=` starts something new. It would
/// also restart a unit that has finished or was stopped, so it upholds a target that wants the units.
pub fn add(tree: &mut Tree, recipe: &Recipe) -> Result<()> {
    if recipe.units.is_empty() {
        return Ok(());
    }
    let (name, target) = (&recipe.name, units_target(&recipe.name));
    let mut text =
        format!("[Unit]\nDescription=Units of the extension {name}\nDefaultDependencies=no\n");
    for unit in &recipe.units {
        text += &format!("Wants={}\n", unit.value);
    }
    let directory = ImagePath::fixed(UNIT_DIRECTORY);
    put(tree, directory.join(&target)?, text);

    let drop_in = directory.join(&format!("multi-user.target.d/nodegraft-{name}.conf"))?;
    put(
        tree,
        drop_in,
        format!("[Unit]\nWants={target}\nUpholds={target}\n"),
    );
    Ok(())
}
