//! The files that make an image an extension, and that tell containerd of its handlers.

pub mod dropin;
mod handler;
mod instructions;
pub mod keys;
pub mod runtime;
mod syntax;

use std::collections::BTreeMap;

pub use handler::{LEAKING_CONTAINERD, handlers, release_date, shim_name};

use crate::base::{Base, OsRelease};
use crate::error::Result;
use crate::manifest::{self, Manifest};
use crate::names::ExtensionName;
use crate::recipe::{HandlerKind, Recipe};
use crate::tree::{Content, ImagePath, Mode, Node, Origin, Tree};
use keys::Schema;

/// The unit that a systemd older than 255 needs in `/etc`, enabled, to see an extension's units at boot.
pub const RELOAD_UNIT: &str = include_str!("../../overlays/nodegraft-reload.service");
pub const RELOAD_UNIT_NAME: &str = "nodegraft-reload.service";

const UNIT_FOLDER: &str = "/usr/lib/systemd/system";
/// `~` sorts after every letter and digit, and so after the node's own drop-ins.
const DROP_IN_NAME: &str = "containerd.service.d/~nodegraft.conf";
const DROP_IN: &str = include_str!("../../overlays/containerd.conf");

macro_rules! composer_files {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../overlays/composer/", $name)))),*]
    };
}
const COMPOSER: [(&str, &str); 5] = composer_files!(
    "main.sh",
    "command-line.sh",
    "quote.sh",
    "toml.awk",
    "compose.awk"
);

/// Adds all that is not a source's. `manifest` is the image's own.
pub fn add(tree: &mut Tree, recipe: &Recipe, base: &Base, manifest: &Manifest) -> Result<()> {
    let release = format!(
        "/usr/lib/extension-release.d/extension-release.{}",
        manifest.name
    );
    put(tree, release.parse()?, extension_release(base, manifest));
    let own_manifest = manifest.data_folder()?.join(manifest::FILE_NAME)?;
    put(tree, own_manifest, manifest.to_json()?);
    add_units(tree, recipe)?;
    add_containerd(tree, recipe, manifest)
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

fn add_containerd(tree: &mut Tree, recipe: &Recipe, manifest: &Manifest) -> Result<()> {
    let settings = dropin::read_all(recipe)?.settings;
    if recipe.handlers.is_empty() && settings.is_empty() {
        return Ok(());
    }
    let data = manifest.data_folder()?;
    let mut runtimes = Vec::new();
    for (handler, found) in recipe.handlers.iter().zip(&manifest.handlers) {
        let runtime = runtime::Runtime::new(handler, found, recipe.base.cgroup_driver, &data)?;
        if handler.kind == HandlerKind::Gvisor {
            for (path, text) in runtime::runsc_files(handler, found, &data)? {
                put(tree, path, text);
            }
        }
        runtimes.push(runtime);
    }
    let mode = match settings.iter().any(dropin::Setting::is_secret) {
        true => Mode::new(0o600),
        false => Mode::FILE,
    };
    for schema in Schema::ALL {
        let text = instructions::write(schema, &runtimes, &settings);
        put_with_mode(
            tree,
            data.join(&format!("containerd.{schema}"))?,
            text,
            mode,
        );
    }

    let composer = composer_folder()?;
    for (name, text) in COMPOSER {
        put(tree, composer.join(name)?, text);
    }
    put(
        tree,
        ImagePath::fixed(UNIT_FOLDER).join(DROP_IN_NAME)?,
        DROP_IN,
    );
    Ok(())
}

/// Named so that a shell's glob lists composers from the oldest to the newest.
fn composer_folder() -> Result<ImagePath> {
    format!(
        "/usr/lib/nodegraft/composer/{:0>4}.{:0>4}.{:0>4}",
        env!("CARGO_PKG_VERSION_MAJOR"),
        env!("CARGO_PKG_VERSION_MINOR"),
        env!("CARGO_PKG_VERSION_PATCH"),
    )
    .parse()
}
