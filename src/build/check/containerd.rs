//! Whether containerd will take what the drop-ins and handlers tell it.

mod files;
mod names;
mod overrides;
mod values;

pub use files::needs_from_node;
pub use names::{no_counterpart, unknown_key, unknown_plugin};
pub use overrides::dropin_overrides_handler;
pub use values::{bad_setting, cgroup_driver};

use super::{Findings, Subject};
use crate::recipe::Recipe;
use crate::support::error::Result;
use crate::wiring::dropin::{self, DropIns, Setting};
use crate::wiring::runtime;

pub fn unreadable_dropin(subject: &Subject<'_>, findings: &mut Findings) -> Result<()> {
    for file in &subject.recipe.containerd.dropins {
        // `missing-local-file` reports one that is not there.
        if let Err(fault) = DropIns::default().read(file)
            && !fault.is_not_found()
        {
            findings.add(fault);
        }
    }
    Ok(())
}

/// The drop-ins' contents. If one cannot be read, the check is marked as not made.
fn dropins(recipe: &Recipe, findings: &mut Findings) -> DropIns {
    dropin::read_all(recipe).unwrap_or_else(|_| {
        findings.skip("a drop-in cannot be read");
        DropIns::default()
    })
}

/// The `containerd` keys of every handler.
fn handler_settings(recipe: &Recipe) -> impl Iterator<Item = Setting> {
    recipe.handlers.iter().flat_map(runtime::settings)
}

fn all_settings(recipe: &Recipe, findings: &mut Findings) -> Vec<Setting> {
    let dropins = dropins(recipe, findings).settings;
    handler_settings(recipe).chain(dropins).collect()
}
