//! The files that make an image an extension, and that tell the runtime of its handlers.

mod contents;
pub mod crio;
pub mod dropin;
mod fragment;
mod handler;
mod hosts;
pub mod installer;
mod instructions;
pub mod keys;
pub mod runtime;
mod syntax;
pub mod talos;

use std::collections::BTreeMap;

pub use contents::{Contents, is_inert};
pub use handler::{handlers, shim_name};

use crate::extension::manifest::{self, Manifest};
use crate::image::os_release::OsRelease;
use crate::image::tree::{Content, ImagePath, Mode, Node, Origin, Tree};
use crate::recipe::Recipe;
use crate::support::error::Result;
use crate::support::names::ExtensionName;
use crate::target::{Base, Packaging};

/// The unit that a systemd older than 255 needs in `/etc`, enabled, to see an extension's units at boot.
pub const RELOAD_UNIT: &str = include_str!("../../overlays/nodegraft-reload.service");
pub const RELOAD_UNIT_NAME: &str = "nodegraft-reload.service";

const UNIT_FOLDER: &str = "/usr/lib/systemd/system";

/// Adds all that is not a source's. `manifest` is the image's own.
pub fn add(tree: &mut Tree, recipe: &Recipe, base: &Base, manifest: &Manifest) -> Result<()> {
    let data = match base.profile.packaging {
        Packaging::Sysext => {
            let name = &manifest.name;
            let release = format!("/usr/lib/extension-release.d/extension-release.{name}");
            put(tree, release.parse()?, extension_release(base, manifest));
            add_units(tree, recipe)?;
            let data = manifest.data_folder()?;
            let replaced = contents::replaced_paths(tree, recipe, base);
            if !replaced.is_empty() {
                put(tree, data.join(contents::REPLACES_FILE)?, replaced);
            }
            data
        }
        Packaging::Talos => ImagePath::fixed(talos::DATA_ROOT).join(&manifest.name)?,
    };
    put(tree, data.join(manifest::FILE_NAME)?, manifest.to_json()?);
    hosts::add(tree, recipe, base, manifest, &data)
}

/// The unit that starts an extension's `units`. Only an extension that has some has it.
pub fn units_target(name: &ExtensionName) -> String {
    format!("nodegraft-{name}.target")
}

fn put(tree: &mut Tree, path: ImagePath, content: impl Into<Vec<u8>>) {
    put_with_mode(tree, path, content, Mode::FILE);
}

fn put_with_mode(tree: &mut Tree, path: ImagePath, content: impl Into<Vec<u8>>, mode: Mode) {
    let content = Content::from_bytes(content);
    tree.insert(path, Node::file(content, mode, Origin::Wiring));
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

/// The boot's jobs are settled before the merge, so only `Upholds=` starts something new. It would
/// also restart a unit that has finished or was stopped, so it holds up a target that wants them.
fn add_units(tree: &mut Tree, recipe: &Recipe) -> Result<()> {
    if recipe.units.is_empty() {
        return Ok(());
    }
    let (name, target) = (&recipe.name, units_target(&recipe.name));
    let mut text =
        format!("[Unit]\nDescription=Units of the extension {name}\nDefaultDependencies=no\n");
    text.extend(
        recipe
            .units
            .iter()
            .map(|unit| format!("Wants={}\n", **unit)),
    );
    let folder = ImagePath::fixed(UNIT_FOLDER);
    put(tree, folder.join(&target)?, text);
    put(
        tree,
        folder.join(&format!("multi-user.target.d/nodegraft-{name}.conf"))?,
        format!("[Unit]\nWants={target}\nUpholds={target}\n"),
    );
    Ok(())
}
