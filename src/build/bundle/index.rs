//! `bundle.json`, which says what each of a bundle's members is for.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::snapshot::Snapshot;
use crate::build::output::Stamp;
use crate::recipe::{HostContent, HostFile, LocalPath, Original, Recipe, SourceKind};
use crate::support::arch::Arch;
use crate::support::digest::Sha256;
use crate::support::names::ExtensionName;

pub const SCHEMA: u32 = 2;

#[derive(Serialize, Deserialize)]
pub struct Index {
    pub schema: u32,
    /// The version of nodegraft that wrote the bundle.
    pub nodegraft: String,
    /// `SOURCE_DATE_EPOCH`, which is an input too.
    pub epoch: u32,
    pub recipes: Vec<Bundled>,
    /// The architecture of the member `nodegraft`, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub binary: Option<Arch>,
}

#[derive(Serialize, Deserialize)]
pub struct Bundled {
    pub name: ExtensionName,
    pub architectures: Vec<Arch>,
    /// The members that hold the recipe and those that it extends, in that order.
    pub files: Vec<String>,
    /// The member that holds the lock.
    pub lock: String,
    /// The local inputs, by the names that [`local_paths`] gives.
    pub locals: BTreeMap<String, Local>,
    /// What the build asked of each base that has files of its own.
    pub bases: BTreeMap<Arch, Snapshot>,
    /// `--set-version` and `--revision`, which are inputs too.
    #[serde(default, skip_serializing_if = "Stamp::is_empty")]
    pub stamp: Stamp,
}

#[derive(Serialize, Deserialize)]
pub struct Local {
    pub sha256: Sha256,
    pub original: Original,
}

/// Each local input of a recipe for these architectures, under a name that says what it is for.
/// A local image is not among them: its layers are pinned like those of a remote one.
pub fn local_paths<'r>(
    recipe: &'r mut Recipe,
    architectures: &[Arch],
) -> Vec<(String, &'r mut LocalPath)> {
    let dropins = recipe.containerd.dropins.iter_mut().enumerate();
    let mut paths: Vec<_> = dropins
        .map(|(number, path)| (format!("dropin {number}"), path))
        .collect();
    for registry in &mut recipe.containerd.registries {
        let name = format!("ca {}", registry.name);
        paths.extend(registry.value.ca.as_mut().map(|path| (name, path)));
    }
    for file in &mut recipe.host.files {
        let HostFile { path, content, .. } = &mut file.value;
        if let HostContent::Local(locals) = content {
            let wanted = locals.iter_mut();
            let wanted = wanted.filter(|(arch, _)| architectures.contains(arch));
            paths.extend(wanted.map(|(arch, local)| (format!("file {path} {arch}"), local)));
        }
    }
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
                    .and_then(|repository| repository.value.keyring.as_mut()),
                SourceKind::Github(_)
                | SourceKind::Url(_)
                | SourceKind::Image(_)
                | SourceKind::Inline => None,
            };
            paths.extend(path.map(|path| (source_key(&source.name, *arch), path)));
        }
    }
    paths
}

pub fn source_key(source: &str, arch: Arch) -> String {
    format!("source {source} {arch}")
}

/// Holds the files of a recipe's output that no rebuild can make: its signatures.
pub fn output_directory(name: &ExtensionName) -> String {
    format!("outputs/{name}/")
}
