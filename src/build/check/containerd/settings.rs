//! Reads the settings that a recipe gives containerd, in its drop-ins and its handlers.

use crate::build::check::{Findings, Subject};
use crate::recipe::Recipe;
use crate::support::error::Result;
use crate::wiring::dropin::{self, ContainerdSetting, DropIns};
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
pub fn dropins(recipe: &Recipe, findings: &mut Findings) -> DropIns {
    dropin::read_all(recipe).unwrap_or_else(|_| {
        findings.skip("a drop-in cannot be read");
        DropIns::default()
    })
}

/// The `containerd` keys of every handler.
pub fn handler_settings(recipe: &Recipe) -> impl Iterator<Item = ContainerdSetting> {
    recipe.handlers.iter().flat_map(runtime::settings)
}

pub fn all_settings(recipe: &Recipe, findings: &mut Findings) -> Vec<ContainerdSetting> {
    let dropins = dropins(recipe, findings).settings;
    handler_settings(recipe).chain(dropins).collect()
}
