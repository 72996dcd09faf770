//! Sources: resolving them, reading them into prepared sources, and placing their files in the tree.

mod apt;
mod bulk;
mod filter;
mod gvisor;
mod image;
mod path;
mod payload;
mod place;
mod read;
mod reading;
mod remote;
mod replace;
mod rules;
mod select;
pub mod sums;
mod url;

use std::collections::BTreeMap;

pub use read::Pinned;
pub use remote::{Remote, Setting};

use crate::build::apt::dpkg::{Installation, Unpacked};
use crate::build::lock::PinnedFile;
use crate::extension::manifest;
use crate::image::store::{Blob, PreparedEntry};
use crate::image::tree::{Holdings, ImagePath, Stray, Tree};
use crate::recipe::{SourceDefinition, SourceKind};
use crate::support::error::{Context, Result};

/// How a source is resolved and fetched; `None` for one that is local.
pub fn remote_of(definition: &SourceDefinition) -> Option<&dyn Remote> {
    match &definition.kind {
        SourceKind::Gvisor(source) => Some(source),
        SourceKind::Url(source) => Some(source),
        SourceKind::Apt(source) => Some(source),
        SourceKind::Image(source) => Some(source),
        SourceKind::Path(_) => None,
    }
}

/// A pinned file: from the store, from the shared cache, or else from where it was found.
pub fn fetch(remote: &dyn Remote, file: &PinnedFile, setting: Setting<'_>) -> Result<Blob> {
    const GONE: &str = "upstream no longer has the locked file: take it from a shared cache (`--cache-registry`), \
        a bundle (`build --bundle`) or a `--mirror`, or move on with `nodegraft lock --update`";
    let blob = match setting.cached(file.sha256)? {
        Some(blob) => blob,
        None => remote
            .fetch(file, setting)
            .map_err(|error| match error.is_not_found() {
                true => error.replace_hint(GONE),
                false => error,
            })?,
    };
    if let Some(cache) = setting.shared_cache {
        cache.put(&blob);
    }
    Ok(blob)
}

/// What a source holds, under its own names.
pub fn entries(
    source: &Pinned<'_>,
    setting: Setting<'_>,
) -> Result<BTreeMap<ImagePath, PreparedEntry>> {
    let payloads = read::read_all(std::slice::from_ref(source), setting)?;
    Ok(payloads
        .into_iter()
        .flat_map(|payload| payload.parts)
        .flat_map(|part| part.entries)
        .collect())
}

/// The sources of one architecture, laid over each other.
pub struct Assembly {
    pub tree: Tree,
    pub strays: Vec<Stray>,
    pub holdings: Vec<Holdings>,
    pub debs: Installation,
    pub sources: Vec<manifest::Source>,
}

pub fn assemble(sources: &[Pinned<'_>], setting: Setting<'_>) -> Result<Assembly> {
    let mut payloads = read::read_all(sources, setting)?;
    let mut assembly = Assembly {
        tree: Tree::new(),
        strays: Vec::new(),
        holdings: Vec::new(),
        debs: install_debs(sources, &mut payloads, setting)?,
        sources: Vec::new(),
    };
    for (pinned, mut payload) in sources.iter().zip(payloads) {
        let Pinned {
            source,
            definition,
            pin,
        } = pinned;
        let mut placer = place::Placer::new(
            &mut assembly.tree,
            setting.base,
            &source.name,
            definition,
            setting.store.limits,
        );
        for part in &mut payload.parts {
            part.exclude(&definition.exclude);
            bulk::leave_out_history(part, &definition.files);
        }
        (payload.parts.iter().try_for_each(|part| placer.admit(part)))
            .and_then(|()| rules::apply(definition, &payload, &mut placer, setting))
            .context(|| format!("cannot place source `{}`", source.name))
            .at(&source.at)?;
        // A source whose address holds the recipe's version has that version.
        let shared = setting.recipe.version.as_deref().filter(|version| {
            payload
                .inputs
                .iter()
                .any(|input| has_version(&input.address, version))
        });
        let version = pin
            .and_then(|pin| pin.version.as_deref())
            .or(definition.version.as_deref())
            .or(shared);
        if !placer.sensitive.secrets.is_empty() {
            for input in &payload.inputs {
                setting.store.keep_private(input.sha256)?;
            }
        }
        placer.left_out.sort();
        placer.left_out.dedup();
        assembly.strays.append(&mut placer.strays);
        let parts = payload.parts.into_iter();
        let mut paths: Vec<_> = parts.flat_map(payload::Part::into_paths).collect();
        paths.sort();
        assembly.holdings.push(Holdings {
            source: source.name.clone(),
            paths,
            link_targets: placer.link_targets,
            sensitive: placer.sensitive,
        });
        assembly.sources.push(manifest::Source {
            name: source.name.clone(),
            kind: definition.kind.key().to_owned(),
            version: version.map(str::to_owned),
            image: pin.and_then(|pin| pin.image.clone()),
            inputs: payload.inputs,
            left_out: placer.left_out,
        });
    }
    Ok(assembly)
}

/// Changes the debs' entries to what dpkg would leave. gVisor's deb only carries a release's files.
fn install_debs(
    sources: &[Pinned<'_>],
    payloads: &mut [payload::Payload],
    setting: Setting<'_>,
) -> Result<Installation> {
    let mut debs = Vec::new();
    for (pinned, payload) in sources.iter().zip(payloads) {
        let is_gvisor = matches!(pinned.definition.kind, SourceKind::Gvisor(_));
        for part in &mut payload.parts {
            if !is_gvisor && !part.control.is_empty() {
                debs.push(Unpacked {
                    source: &pinned.source.name,
                    definition: pinned.definition,
                    control: &part.control,
                    entries: &mut part.entries,
                });
            }
        }
    }
    Installation::install(debs, setting.base)
}

/// Whether `version` stands in an address as a whole, and not as a part of another number.
fn has_version(address: &str, version: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    address.match_indices(version).any(|(at, _)| {
        let (before, after) = (&address[..at], &address[at + version.len()..]);
        !before.trim_end_matches('.').ends_with(is_digit)
            && !after.trim_start_matches('.').starts_with(is_digit)
    })
}
