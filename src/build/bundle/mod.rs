//! Bundles: one file from which recipes build with no network and no other input.
//!
//! A bundle is a plain tar archive:
//!
//! - `SHA256SUMS`, for every other member;
//! - `bundle.json`, the [`Index`];
//! - `recipes/NAME/`, each recipe's files and its lock;
//! - `inputs/SHA256/FILE`, every download, local file, local folder (as a tar) and file of a base.

mod open;
mod pack;
mod snapshot;
mod write;

use std::collections::BTreeMap;

pub use open::open;
pub use pack::pack;
use serde::{Deserialize, Serialize};

use crate::recipe::{LocalPath, Original, Recipe, SourceKind};
use crate::support::arch::Arch;
use crate::support::digest::Sha256;
use crate::support::names::ExtensionName;

const SCHEMA: u32 = 1;
const INDEX: &str = "bundle.json";
const INPUTS: &str = "inputs/";

#[derive(Serialize, Deserialize)]
struct Index {
    schema: u32,
    /// The version that wrote it.
    nodegraft: String,
    /// `SOURCE_DATE_EPOCH`, which is an input too.
    epoch: u32,
    recipes: Vec<Bundled>,
}

#[derive(Serialize, Deserialize)]
struct Bundled {
    name: ExtensionName,
    architectures: Vec<Arch>,
    /// Members: the recipe, then those that it extends.
    files: Vec<String>,
    /// A member.
    lock: String,
    /// By the names that [`local_paths`] gives.
    locals: BTreeMap<String, Local>,
    /// For a base that has files of its own.
    bases: BTreeMap<Arch, snapshot::Snapshot>,
}

#[derive(Serialize, Deserialize)]
struct Local {
    sha256: Sha256,
    original: Original,
}

/// Each local input of a recipe for these architectures, under a name that says what it is for.
/// A local image is not among them: its layers are pinned like those of a remote one.
fn local_paths<'r>(
    recipe: &'r mut Recipe,
    architectures: &[Arch],
) -> Vec<(String, &'r mut LocalPath)> {
    let dropins = recipe.containerd.dropins.iter_mut().enumerate();
    let mut paths: Vec<_> = dropins
        .map(|(number, path)| (format!("dropin {number}"), path))
        .collect();
    for source in &mut recipe.sources {
        for (arch, definition) in source
            .definitions
            .iter_mut()
            .filter(|(arch, _)| architectures.contains(arch))
        {
            let path = match &mut definition.kind {
                SourceKind::Path(source) => Some(&mut source.path),
                SourceKind::Gvisor(source) => source.keyring.as_mut(),
                SourceKind::Apt(source) => source
                    .repository
                    .as_mut()
                    .and_then(|it| it.value.keyring.as_mut()),
                SourceKind::Url(_) | SourceKind::Image(_) => None,
            };
            paths.extend(path.map(|path| (source_key(&source.name, *arch), path)));
        }
    }
    paths
}

fn source_key(source: &str, arch: Arch) -> String {
    format!("source {source} {arch}")
}
