//! The files through which a node imports the container images that an extension carries.

use std::collections::BTreeMap;

use super::files::put;
use super::hosts::composer_directory;
use super::units::UNIT_DIRECTORY;
use crate::extension::manifest::{DATA_ROOT, Manifest};
use crate::image::tree::{ImagePath, Tree};
use crate::recipe::Recipe;
use crate::support::error::{Result, error};
use crate::support::names::{ExtensionName, SourceName};

/// The table that `carried_images` in `overlays/images/store.sh` reads.
const NAMES_FILE: &str = "image-names";
const SCRIPT: [&str; 5] = [
    "#!/bin/sh\n# shellcheck disable=SC2034,SC2154,SC2317 # parts of the installer are reused here\n",
    include_str!("../../overlays/install/text.sh"),
    include_str!("../../overlays/install/socket.sh"),
    include_str!("../../overlays/images/store.sh"),
    include_str!("../../overlays/images/main.sh"),
];
const UNIT_FILES: [(&str, &str); 3] = [
    (
        "nodegraft-images.service",
        include_str!("../../overlays/images/nodegraft-images.service"),
    ),
    (
        "containerd.service.d/~nodegraft-images.conf",
        include_str!("../../overlays/images/containerd.conf"),
    ),
    (
        "kubelet.service.d/nodegraft-images.conf",
        include_str!("../../overlays/images/kubelet.conf"),
    ),
];

/// The program that `overlays/images/main.sh` describes.
pub fn script() -> String {
    SCRIPT.join("\n")
}

/// Where a node has the OCI archive of one carried image.
pub fn archive_path(extension: &ExtensionName, source: &SourceName) -> Result<ImagePath> {
    format!("{DATA_ROOT}/{extension}/images/{source}.tar").parse()
}

/// Adds the table of names, the script and its unit. The archives are in the tree already.
pub(super) fn add(tree: &mut Tree, recipe: &Recipe, manifest: &Manifest) -> Result<()> {
    let table = names_table(recipe, manifest)?;
    if table.is_empty() {
        return Ok(());
    }
    put(tree, manifest.data_directory()?.join(NAMES_FILE)?, table);
    put(tree, composer_directory()?.join("images.sh")?, script());
    for (name, text) in UNIT_FILES {
        put(tree, format!("{UNIT_DIRECTORY}/{name}").parse()?, text);
    }
    Ok(())
}

fn names_table(recipe: &Recipe, manifest: &Manifest) -> Result<String> {
    let (mut table, mut digests) = (String::new(), BTreeMap::new());
    for source in &manifest.sources {
        let (Some(image), Some(own_manifest)) = (&source.image, source.inputs.first()) else {
            continue;
        };
        let (extension, digest) = (&manifest.name, own_manifest.sha256);
        let index_digest = image.rsplit('@').next().unwrap_or_default();
        let archive = archive_path(extension, &source.name)?;
        for name in &source.names {
            if *digests.entry(name).or_insert(digest) != digest {
                let mut conflict = error!("two images of `host.images` have the name {name}");
                if let Some(later) = recipe.source(&source.name) {
                    conflict = conflict.at(&later.at);
                }
                return Err(conflict.hint("remove one of them, or save it under another name"));
            }
            table += &format!("{extension}\t{name}\tsha256:{digest}\t{index_digest}\t{archive}\n");
        }
    }
    Ok(table)
}
