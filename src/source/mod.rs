//! Sources: resolving them, reading them into units, and placing their files in the tree.

mod apt;
mod gvisor;
mod path;
mod payload;
mod place;
mod read;
mod remote;
mod rules;
mod select;
mod sums;
mod url;

pub use read::Pinned;
pub use remote::{Remote, Setting};

use crate::error::{Context, Result};
use crate::lock::PinnedFile;
use crate::manifest;
use crate::recipe::{SourceDefinition, SourceKind};
use crate::store::Blob;
use crate::tree::{Stray, Tree};

/// How a source is resolved and fetched; `None` for one that is local.
pub fn remote_of(definition: &SourceDefinition) -> Option<&dyn Remote> {
    match &definition.kind {
        SourceKind::Gvisor(source) => Some(source),
        SourceKind::Url(source) => Some(source),
        SourceKind::Apt(source) => Some(source),
        SourceKind::Path(_) => None,
    }
}

/// A pinned file, from the store or else from where it was found.
pub fn fetch(remote: &dyn Remote, file: &PinnedFile, setting: Setting<'_>) -> Result<Blob> {
    if let Ok(blob) = setting.store.blob(file.sha256) {
        return Ok(blob);
    }
    let requests = remote.requests(file, setting)?;
    setting.fetcher.blob_from_any(&requests, file.checksum().into()).map_err(|error| match error.is_not_found() {
        true => error.replace_hint(
            "the locked file is gone from there: name a place that has it with `--mirror`, or move on with `nodegraft lock --update`",
        ),
        false => error,
    })
}

/// The sources of one architecture, laid over each other.
pub struct Assembly {
    pub tree: Tree,
    pub strays: Vec<Stray>,
    pub sources: Vec<manifest::Source>,
}

pub fn assemble(sources: &[Pinned<'_>], setting: Setting<'_>) -> Result<Assembly> {
    let mut assembly = Assembly {
        tree: Tree::new(),
        strays: Vec::new(),
        sources: Vec::new(),
    };
    for (pinned, payload) in sources.iter().zip(read::read_all(sources, setting)?) {
        let Pinned {
            source,
            definition,
            pin,
        } = pinned;
        let mut placer = place::Placer::new(
            &mut assembly.tree,
            setting.base,
            &source.name,
            setting.store.limits,
        );
        (payload.parts.iter().try_for_each(|part| placer.admit(part)))
            .and_then(|()| rules::apply(definition, &payload, &mut placer, setting))
            .context(|| format!("cannot place source `{}`", source.name))
            .at(&source.at)?;
        // A source whose address holds the recipe's version has that version.
        let shared = setting.recipe.version.as_deref().filter(|version| {
            payload
                .inputs
                .iter()
                .any(|input| input.address.contains(version))
        });
        let version = pin
            .and_then(|pin| pin.version.as_deref())
            .or(definition.version.as_deref())
            .or(shared);
        placer.left_out.sort();
        placer.left_out.dedup();
        assembly.strays.append(&mut placer.strays);
        assembly.sources.push(manifest::Source {
            name: source.name.clone(),
            kind: definition.kind.key().to_owned(),
            version: version.map(str::to_owned),
            inputs: payload.inputs,
            left_out: placer.left_out,
        });
    }
    Ok(assembly)
}
