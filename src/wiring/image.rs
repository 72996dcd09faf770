//! Turns a tree of the sources' files into an extension.

use std::collections::BTreeMap;

use super::daemon::{self, Daemon};
use super::files::put;
use super::{carried, contents, hosts, setup, talos, units};
use crate::extension::manifest::{self, Manifest};
use crate::image::os_release::OsRelease;
use crate::image::tree::{ImagePath, Tree};
use crate::recipe::Recipe;
use crate::support::error::Result;
use crate::target::{Base, Packaging};

/// Adds every file that no source provides. `manifest` is the one that goes into the image.
pub fn add(tree: &mut Tree, recipe: &Recipe, base: &Base, manifest: &Manifest) -> Result<()> {
    let is_sysext = base.profile.packaging == Packaging::Sysext;
    let data = if is_sysext {
        manifest.data_directory()?
    } else {
        ImagePath::fixed(talos::DATA_ROOT).join(&manifest.name)?
    };
    put(tree, data.join(manifest::FILE_NAME)?, manifest.to_json()?);
    hosts::add(tree, recipe, base, manifest, &data)?;
    if !is_sysext {
        return Ok(());
    }

    let name = &manifest.name;
    let release = format!("/usr/lib/extension-release.d/extension-release.{name}");
    put(tree, release.parse()?, extension_release(base, manifest));
    let daemon = Daemon::find(tree, recipe, base);
    if let Some(daemon) = &daemon {
        put(tree, data.join(daemon::FILE_NAME)?, daemon.describe());
    }
    let replaced = contents::replaced_paths(tree, recipe, base, daemon.as_ref());
    if !replaced.is_empty() {
        put(tree, data.join(contents::REPLACES_FILE)?, replaced);
    }
    setup::add(tree, recipe, base, manifest)?;
    carried::add(tree, recipe, manifest)?;
    // This comes last, because it also starts the services that the wiring has added.
    units::add(tree, recipe, daemon.as_ref())
}

fn extension_release(base: &Base, manifest: &Manifest) -> String {
    let mut fields: BTreeMap<_, _> = base.matches.clone();
    fields.insert("EXTENSION_RELOAD_MANAGER".into(), "1".into());
    fields.insert("SYSEXT_ID".into(), manifest.name.to_string());
    if let Some(version) = &manifest.version {
        fields.insert("SYSEXT_VERSION_ID".into(), version.to_string());
    }
    OsRelease(fields).to_string()
}
