//! Lays the sources of one architecture over each other.

use std::collections::BTreeMap;

use super::etc::EtcChoice;
use super::host::{self, GatheredHost};
use super::payload::{Part, Payload};
use super::pinned::{Pinned, remote_of};
use super::place::Placer;
use super::select::Selector;
use super::{SourceContext, bulk, image, read, rules};
use crate::build::apt::dpkg::{Installation, Unpacked};
use crate::build::lock::PinnedFile;
use crate::extension::manifest;
use crate::image::store::PreparedEntry;
use crate::image::tree::{Holdings, ImagePath, Mode, Origin, Stray, Tree, TreeNode};
use crate::recipe::SourceKind;
use crate::support::error::{Context, Result, error};
use crate::wiring;

/// The tree of all sources, and what the checks and the manifest need to know about each.
pub struct Assembly {
    pub tree: Tree,
    pub strays: Vec<Stray>,
    pub holdings: Vec<Holdings>,
    pub debs: Installation,
    pub host: GatheredHost,
    pub sources: Vec<manifest::Source>,
}

/// What a source holds, under its own names.
pub fn entries(
    source: &Pinned<'_>,
    context: SourceContext<'_>,
) -> Result<BTreeMap<ImagePath, PreparedEntry>> {
    let payloads = read::read_all(std::slice::from_ref(source), context)?;
    let parts = payloads.into_iter().flat_map(|payload| payload.parts);
    Ok(parts.flat_map(|part| part.entries).collect())
}

pub fn assemble(sources: &[Pinned<'_>], context: SourceContext<'_>) -> Result<Assembly> {
    let (carried, sources): (Vec<_>, Vec<_>) = sources
        .iter()
        .copied()
        .partition(|pinned| pinned.source.is_carried());
    let sources = &sources;
    let mut payloads = read::read_all(sources, context)?;
    let mut assembly = Assembly {
        tree: Tree::new(),
        strays: Vec::new(),
        holdings: Vec::new(),
        debs: install_debs(sources, &mut payloads, context)?,
        host: GatheredHost::default(),
        sources: Vec::new(),
    };
    let (recipe, base) = (context.recipe, context.base);
    let mut etc_choices = BTreeMap::new();
    for (pinned, payload) in sources.iter().zip(payloads) {
        let etc = EtcChoice::of(pinned, &payload, recipe, base);
        etc_choices.extend(etc.map(|etc| (&pinned.source.name, etc)));
        assembly
            .add(pinned, payload, etc, context)
            .context(|| format!("cannot place source `{}`", pinned.source.name))
            .at(&pinned.source.at)?;
    }
    let (tree, debs) = (&mut assembly.tree, &assembly.debs);
    assembly.host = host::gather(tree, debs, &etc_choices, recipe, base)?;
    for pinned in &carried {
        assembly
            .carry(pinned, context)
            .context(|| format!("cannot carry the image `{}`", pinned.source.name))
            .at(&pinned.source.at)?;
    }
    assembly.sources.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(assembly)
}

/// Changes the debs' entries to what dpkg would leave. gVisor's deb only carries a release's files.
fn install_debs(
    sources: &[Pinned<'_>],
    payloads: &mut [Payload],
    context: SourceContext<'_>,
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
    Installation::install(debs, context.base)
}

impl Assembly {
    /// Adds an item of `host.images`. Only root reads its archive, as only root reads containerd's store.
    fn carry(&mut self, pinned: &Pinned<'_>, context: SourceContext<'_>) -> Result<()> {
        let (Some(remote), Some(pin)) = (remote_of(pinned.definition), pinned.pin) else {
            return Err(error!("it is not locked"));
        };
        let name = &pinned.source.name;
        let archive = image::carried::archive(remote, pin, context)?;
        self.tree.insert(
            wiring::carried::archive_path(&context.recipe.name, name)?,
            TreeNode::file(archive, Mode::FILE.for_owner_only(), Origin::Wiring),
        );
        let input = |file: &PinnedFile| manifest::Input {
            arch: context.arch,
            address: file.address.clone(),
            size: file.size,
            sha256: file.sha256,
            package: None,
            declared: None,
        };
        self.sources.push(manifest::Source {
            name: name.clone(),
            kind: pinned.definition.kind.key().to_owned(),
            version: pin.version.clone(),
            image: pin.image.clone(),
            names: pin.names().to_vec(),
            inputs: pin.files.iter().map(input).collect(),
            left_out: Vec::new(),
        });
        Ok(())
    }

    fn add(
        &mut self,
        pinned: &Pinned<'_>,
        mut payload: Payload,
        etc: Option<EtcChoice<'_>>,
        context: SourceContext<'_>,
    ) -> Result<()> {
        let (name, definition) = (&pinned.source.name, pinned.definition);
        let selector = Selector::new(definition)?;
        let limits = context.store.limits;
        let mut placer = Placer::new(&mut self.tree, context.base, name, definition, etc, limits)?;
        for part in &mut payload.parts {
            part.exclude(&selector);
            bulk::leave_out_history(part, Some((&definition.files, &selector)));
            placer.admit(part)?;
        }
        rules::apply(definition, &selector, &payload, &mut placer, context)?;
        if !placer.sensitive.secrets.is_empty() {
            for input in &payload.inputs {
                context.store.keep_private(input.sha256)?;
            }
        }
        let version = version_of(pinned, &payload, context);
        placer.left_out.sort();
        placer.left_out.dedup();
        self.strays.append(&mut placer.strays);
        let parts = payload.parts.into_iter();
        let mut paths: Vec<_> = parts.flat_map(Part::into_paths).collect();
        paths.sort();
        self.holdings.push(Holdings {
            source: name.clone(),
            paths,
            link_targets: placer.link_targets,
            sensitive: placer.sensitive,
        });
        self.sources.push(manifest::Source {
            name: name.clone(),
            kind: definition.kind.key().to_owned(),
            version,
            image: pinned.pin.and_then(|pin| pin.image.clone()),
            names: Vec::new(),
            inputs: payload.inputs,
            left_out: placer.left_out,
        });
        Ok(())
    }
}

/// The version that a source resolved to or states. Failing that, a source whose address holds the
/// recipe's version has that version.
fn version_of(
    pinned: &Pinned<'_>,
    payload: &Payload,
    context: SourceContext<'_>,
) -> Option<String> {
    let is_in_an_address = |version: &&str| {
        let mut inputs = payload.inputs.iter();
        inputs.any(|input| has_version(&input.address, version))
    };
    let resolved = pinned.pin.and_then(|pin| pin.version.as_deref());
    let stated = pinned.definition.version.as_deref();
    let shared = context.recipe.version.as_deref().filter(is_in_an_address);
    resolved.or(stated).or(shared).map(str::to_owned)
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
