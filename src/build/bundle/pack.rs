//! Gathers all that some recipes need, by doing everything short of writing their images.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::index::{Bundled, Index, Local, SCHEMA, local_paths, source_key};
use super::snapshot::Recorder;
use super::write::{self, INDEX, Members};
use super::{binary, sign};
use crate::build::lock::Lock;
use crate::build::output::FinishedImage;
use crate::build::pipeline::{self, LockPolicy, Locks, Plan, Resolution, Session};
use crate::build::{own, source};
use crate::extension::manifest::to_pretty_json;
use crate::image::archive;
use crate::image::tree::Content;
use crate::recipe::{self, LocalPath, Original, SourceKind};
use crate::remote::net;
use crate::remote::sign::{PrivateKey, PublicKey};
use crate::support::arch::Arch;
use crate::support::digest::Sha256;
use crate::support::disk::{Readers, Replacement};
use crate::support::error::{Context, Result, error};
use crate::support::names::ExtensionName;
use crate::support::{disk, parallel, text};

#[derive(Serialize)]
pub struct Packed {
    pub bundle: PathBuf,
    pub size: u64,
    pub sha256: Sha256,
    pub recipes: Vec<ExtensionName>,
    pub inputs: usize,
    /// The fingerprint of the key that signed it.
    pub key: Option<Sha256>,
    /// The architecture of the nodegraft that it carries.
    pub binary: Option<Arch>,
}

pub struct PackOptions<'a> {
    pub path: &'a Path,
    pub lock: LockPolicy,
    pub epoch: u32,
    /// Signs the bundle, and the outputs that it builds.
    pub key: Option<&'a PrivateKey>,
    /// A nodegraft to carry along.
    pub binary: Option<&'a Path>,
}

pub fn pack(
    mut plans: Vec<Plan>,
    options: &PackOptions<'_>,
    session: Session<'_>,
) -> Result<Packed> {
    let path = options.path;
    refuse_foreign(path)?;
    let binary = options.binary.map(|file| binary::read(file, session));
    let (binary_arch, binary) = binary.transpose()?.unzip();
    pipeline::require_sound(&plans, session.progress)?;
    let mut members = Members {
        binary,
        ..Members::default()
    };
    let (mut recipes, mut locks) = (Vec::new(), Locks::new(options.lock.clone()));
    for plan in &mut plans {
        plan.writes_to(path);
        let resolution = plan.resolve(&mut locks, session)?;
        recipes.push(gather(plan, &resolution, &mut members, session)?);
    }
    recipes.sort_by(|a, b| a.name.cmp(&b.name));
    let names = recipes.iter().map(|recipe| recipe.name.clone()).collect();
    let index = Index {
        schema: SCHEMA,
        nodegraft: env!("CARGO_PKG_VERSION").to_owned(),
        epoch: options.epoch,
        recipes,
        binary: binary_arch,
    };
    members.add_text(INDEX.to_owned(), to_pretty_json(&index)?);
    if let Some(key) = options.key {
        sign::add_signatures(&mut members, path, key, session)?;
    }
    disk::create_dir_all(disk::parent(path))?;
    let mut bundle = Replacement::for_readers(path, Readers::of(members.holds_secrets))?;
    let checksum = members.write(&mut bundle.file, path, options.key, session.progress)?;
    locks.commit(None, session.progress, || bundle.commit())?;
    let public_key = options.key.map(PrivateKey::public).transpose()?;
    Ok(Packed {
        bundle: path.to_owned(),
        size: checksum.size,
        sha256: checksum.sha256,
        recipes: names,
        inputs: members.inputs.len(),
        key: public_key.as_ref().map(PublicKey::fingerprint),
        binary: binary_arch,
    })
}

/// An empty file is what `mktemp` leaves, and replacing it loses nothing.
fn refuse_foreign(path: &Path) -> Result<()> {
    disk::refuse_irregular(path).hint("name a file with `-o`")?;
    if path.metadata().is_ok_and(|found| found.len() > 0) && !own::is_bundle(path) {
        return Err(error!("{} exists, and is not a bundle", path.display())
            .hint("`-o` names the bundle to write: give a new name, or move that file away"));
    }
    Ok(())
}

fn gather(
    plan: &mut Plan,
    resolution: &Resolution,
    members: &mut Members,
    session: Session<'_>,
) -> Result<Bundled> {
    // Downloads come first: they read the base's apt settings, which must not be recorded.
    let mut directories = gather_sources(plan, resolution, members, session)?;
    let wanted = plan
        .bases
        .iter_mut()
        .filter(|base| plan.wanted.contains(&base.arch));
    let recorders: Vec<_> = wanted
        .filter_map(|base| Some((base.arch, Recorder::attach(base)?)))
        .collect();
    plan.check()?;
    let (images, _) = plan.assemble(resolution, 0, session)?;
    members.holds_secrets |= images.iter().any(|image| image.manifest.holds_secrets);
    members.holds_secrets |= has_unused_secrets(plan, resolution, &images, session)?;
    let snapshots = recorders
        .iter()
        .map(|(arch, recorder)| Ok((*arch, recorder.snapshot(members, session.store)?)));
    let bases = snapshots.collect::<Result<_>>()?;

    let mut locals = BTreeMap::new();
    for (key, path) in local_paths(&mut plan.recipe, &plan.wanted) {
        let local = directories
            .remove(&key)
            .map_or_else(|| gather_file(path, members, session), Ok);
        locals.insert(key, local.at(&path.at)?);
    }
    let recipe = &plan.recipe;
    let directory = format!("recipes/{}", recipe.name);
    let mut files = Vec::new();
    for (number, path) in recipe.files.iter().enumerate() {
        let name = write::plain_name(&path.file_name().unwrap_or_default().to_string_lossy());
        // A build from a bundle fetches nothing, so it needs no credentials.
        let text = recipe::without_credentials(&*text::read_file(path, recipe::MAX_FILE_SIZE)?)?;
        files.push(members.add_text(format!("{directory}/{number}-{name}"), text.into_bytes()));
    }
    let mut lock = Lock::default();
    lock.set(
        &recipe.name,
        resolution
            .pins
            .iter()
            .filter(|(key, _)| plan.wanted.contains(&key.arch)),
    );
    let lock = members.add_text(format!("{directory}/{}.lock", recipe.name), lock.to_json()?);
    Ok(Bundled {
        name: recipe.name.clone(),
        architectures: plan.wanted.clone(),
        files,
        lock,
        locals,
        bases,
        stamp: plan.stamp.clone(),
    })
}

/// Whether a local source would bring a secret into the bundle that no image has.
/// A directory is refused for that, since the recipe can leave the file out. An archive travels whole.
fn has_unused_secrets(
    plan: &Plan,
    resolution: &Resolution,
    images: &[FinishedImage],
    session: Session<'_>,
) -> Result<bool> {
    let mut has_any = false;
    for image in images {
        let contents = image.tree.iter().filter_map(|(_, node)| node.content());
        let used: BTreeSet<_> = contents.map(|content| content.sha256()).collect();
        for pinned in plan.pinned_sources(resolution, image.base.arch) {
            let SourceKind::Path(local) = &pinned.definition.kind else {
                continue;
            };
            for (path, entry) in
                source::entries(&pinned, plan.source_context(&image.base, session))?
            {
                let unused = entry
                    .content()
                    .filter(|content| !used.contains(&content.sha256()));
                let Some(kind) = unused.and_then(Content::secret) else {
                    continue;
                };
                let (name, source) = (text::yaml_word(path.relative()), pinned.source);
                let finding = error!(
                    "`{name}` of source `{}` holds {kind}, which only the bundle would have",
                    source.name
                )
                .at(&source.at);
                if local.path.resolved.is_dir() {
                    return Err(finding.hint(format!(
                        "leave it out by its path in the source: `exclude: [{name}]`"
                    )));
                }
                session
                    .progress
                    .warn(&finding.hint("make the archive again without it"));
                has_any = true;
            }
        }
    }
    Ok(has_any)
}

/// Adds every pinned file and every local directory, and returns the directories.
fn gather_sources(
    plan: &Plan,
    resolution: &Resolution,
    members: &mut Members,
    session: Session<'_>,
) -> Result<BTreeMap<String, Local>> {
    let mut directories = BTreeMap::new();
    for base in plan.wanted_bases() {
        let context = plan.source_context(base, session);
        for pinned in plan.pinned_sources(resolution, base.arch) {
            let name = &pinned.source.name;
            let cannot_read = || format!("cannot read source `{name}`");
            if let Some((remote, pin)) = source::remote_of(pinned.definition).zip(pinned.pin) {
                let blobs = parallel::map(&pin.files, net::CONNECTIONS, |file| {
                    source::fetch(remote, file, context)
                });
                for (file, blob) in pin
                    .files
                    .iter()
                    .zip(blobs.context(cannot_read).at(&pinned.source.at)?)
                {
                    members.add_input(&file.name(), blob);
                }
            } else if matches!(&pinned.definition.kind, SourceKind::Path(source) if source.path.resolved.is_dir())
            {
                let blob =
                    write::pack_directory(&source::entries(&pinned, context)?, session.store)?;
                let sha256 = members.add_input(&format!("{name}.tar"), blob);
                directories.insert(
                    source_key(name, base.arch),
                    Local {
                        sha256,
                        original: Original::Directory,
                    },
                );
            }
        }
    }
    Ok(directories)
}

fn gather_file(path: &LocalPath, members: &mut Members, session: Session<'_>) -> Result<Local> {
    let file = disk::open(&path.resolved)?;
    let original = if archive::plain_mode(&file.metadata()?).is_executable() {
        Original::Executable
    } else {
        Original::File
    };
    Ok(Local {
        sha256: members.add_input(path.name(), session.store.add_local(file)?),
        original,
    })
}
