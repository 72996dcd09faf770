//! A Talos extension: `manifest.yaml`, and the tree under `rootfs/`.

use serde_json::json;

use super::files::put;
use crate::extension::manifest::Manifest;
use crate::image::tree::view::follow;
use crate::image::tree::{Entry, ImagePath, Kind, LinkTarget, Tree};
use crate::support::error::{Result, error};
use crate::support::text;
use crate::target::Base;
use crate::target::containerd_keys::Schema;

/// Where the extensions' data goes, since Talos refuses an extension that has files in `/usr/lib`.
pub const DATA_ROOT: &str = "/usr/local/lib/nodegraft/v1";

/// Talos has containerd 2 from its version 1.8.
pub fn schema(manifest: &Manifest) -> Schema {
    let numbers = |version: &Option<String>| -> Vec<u32> {
        let version = version.as_deref().unwrap_or_default();
        let parts = version.trim_start_matches('v').split('.');
        parts.map_while(|part| part.parse().ok()).collect()
    };
    let base = &manifest.base;
    match (&*numbers(&base.release), &*numbers(&base.containerd)) {
        ([1, ..8, ..], _) | ([], [1, ..]) => Schema::V2,
        _ => Schema::V3,
    }
}

/// The path of the extension's containerd settings. It sorts before the user's `20-customization.part`.
pub fn part_path(manifest: &Manifest) -> Result<ImagePath> {
    format!("/etc/cri/conf.d/10-nodegraft-{}.part", manifest.name).parse()
}

/// The extension's image, from the tree that the node is to have.
pub fn package(tree: &Tree, base: &Base, manifest: &Manifest) -> Result<Tree> {
    let mut image = Tree::new();
    let rootfs = ImagePath::fixed("/rootfs");
    for (path, node) in tree.iter() {
        let mut node = node.clone();
        if let Kind::Symlink(target) = &mut node.kind
            && let Some(moved) = moved_target(path, target, base)
        {
            *target = moved;
        }
        image.insert(rootfs.join(path.relative())?, node);
    }
    let path = ImagePath::fixed("/manifest.yaml");
    put(&mut image, path, describe(manifest)?);
    Ok(image)
}

/// The new target of a link whose file was moved by the profile's links, which a Talos node does not have.
fn moved_target(link: &ImagePath, target: &LinkTarget, base: &Base) -> Option<LinkTarget> {
    let (directory, target) = (link.parent()?, target.as_str());
    let written = follow(&directory, target, |_| Ok(Entry::Absent)).ok()?;
    let moved = follow(&directory, target, |path| base.entry(path)).ok()?;
    (moved != written).then(|| moved.as_str().parse().ok())?
}

fn describe(manifest: &Manifest) -> Result<String> {
    let handlers = text::list(manifest.handlers.iter().map(|handler| &handler.name));
    let description = match handlers.as_str() {
        "" => "Files for Kubernetes nodes".to_owned(),
        names => format!("Runtime handlers for Kubernetes nodes: {names}"),
    };
    let versions = match schema(manifest) {
        Schema::V2 => "< v1.8.0",
        Schema::V3 | Schema::V4 => ">= v1.8.0",
    };
    let document = json!({
        "version": "v1alpha1",
        "metadata": {
            "name": manifest.name,
            "version": manifest.version.as_deref().unwrap_or("latest"),
            "author": "nodegraft",
            "description": description,
            "compatibility": {"talos": {"version": versions}},
        },
    });
    serde_saphyr::to_string(&document)
        .map_err(|cause| error!("cannot write manifest.yaml: {cause}"))
}
