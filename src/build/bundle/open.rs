//! Verifies a bundle whole, moves its inputs into the store, and gives its recipes as plans.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::index::{Bundled, Index, SCHEMA, local_paths};
use super::write::{INDEX, INPUTS};
use crate::build::lock::Lock;
use crate::build::pipeline::{Pins, Plan, Resolution, Session};
use crate::extension::manifest::from_versioned_json;
use crate::extension::sums::SUMS_FILE;
use crate::image::archive;
use crate::image::store::Store;
use crate::image::tree::{Member, MemberKind};
use crate::recipe;
use crate::recipe::{ImagePlace, SourceKind};
use crate::support::arch::Arch;
use crate::support::digest::{self, Digest, Sha256};
use crate::support::error::{Context, Error, Result, SourceText, error};
use crate::support::{disk, text};

/// The members that are not inputs are held in memory, and together they may be this large.
const TEXT_LIMIT: u64 = 128 << 20;
const COPY_AGAIN: &str = "copy the bundle again, or make a new one with `nodegraft bundle`";

/// The plans of the recipes in `names`, or of all. A name may be given as the recipe's file.
/// Also returns the epoch that it was written with.
pub fn open(
    path: &Path,
    names: &[PathBuf],
    arch: &[Arch],
    session: Session<'_>,
) -> Result<(Vec<Plan>, u32)> {
    let file = disk::open(path)?;
    let plans = || {
        let task = session.progress.task(
            &format!("reading {}", path.display()),
            Some(file.metadata()?.len()),
        );
        let contents =
            Contents::read(archive::Tracked(&file, task), session.store).hint(COPY_AGAIN)?;
        let index: Index = from_versioned_json(contents.text(INDEX)?, SCHEMA)
            .context(|| format!("cannot read {INDEX}"))?;
        let chosen = choose(index.recipes, names)?;
        chosen
            .into_iter()
            .map(|bundled| plan(path, bundled, &contents, arch, session))
            .collect::<Result<_>>()
            .map(|plans| (plans, index.epoch))
    };
    plans().context(|| format!("cannot use the bundle {}", path.display()))
}

#[derive(Default)]
struct Contents {
    texts: BTreeMap<String, Vec<u8>>,
    /// Where the store has each input.
    inputs: BTreeMap<Sha256, PathBuf>,
    /// The digest of every member that has been read.
    found: BTreeMap<String, Sha256>,
}

impl Contents {
    fn read(input: impl Read, store: &Store) -> Result<Self> {
        let mut contents = Self::default();
        let mut refusal = None;
        let tar = archive::decompress(BufReader::with_capacity(128 << 10, input))?;
        let walked = archive::walk_tar(tar, &mut |member| {
            contents
                .add(member, store)
                .inspect_err(|error| refusal = Some(error.clone()))
        });
        // A member that is missing says more than the broken header before it.
        let verified = refusal.map_or_else(|| contents.verify(), Err);
        verified.and(walked).map(|()| contents)
    }

    fn add(&mut self, member: Member<'_>, store: &Store) -> Result<()> {
        let name = member.path.relative().to_owned();
        let reader = match member.kind {
            MemberKind::File(reader) => reader,
            MemberKind::Directory => return Ok(()),
            _ => return Err(error!("the member `{name}` is not a regular file")),
        };
        let damaged = || format!("the member `{name}` is damaged or cut short");
        let sha256 = match name
            .strip_prefix(INPUTS)
            .and_then(|rest| rest.split('/').next()?.parse().ok())
        {
            Some(sha256) => {
                // The digest is compared here, so that a failure of the cache is not taken for damage.
                let blob = store
                    .add_local(reader)
                    .context(|| format!("cannot copy the member `{name}` into the cache"))?;
                digest::check(std::io::empty(), blob.checksum, Digest::Sha256(sha256))
                    .context(damaged)?;
                self.inputs.insert(sha256, blob.path);
                sha256
            }
            None => {
                let held: usize = self.texts.values().map(Vec::len).sum();
                let bytes =
                    text::read_limited(reader, TEXT_LIMIT - held as u64).context(damaged)?;
                let sha256 = Sha256::of(&bytes);
                self.texts.insert(name.clone(), bytes);
                sha256
            }
        };
        self.found.insert(name, sha256);
        Ok(())
    }

    fn verify(&self) -> Result<()> {
        let sums = self
            .text(SUMS_FILE)
            .context(|| "it is no bundle, or its start is damaged")?;
        let mut unlisted: BTreeSet<_> = self
            .found
            .keys()
            .map(String::as_str)
            .filter(|name| *name != SUMS_FILE)
            .collect();
        let damaged_sums = || error!("the member `{SUMS_FILE}` is damaged");
        for line in str::from_utf8(sums).map_err(|_| damaged_sums())?.lines() {
            let (digest, name) = line.split_once("  ").ok_or_else(damaged_sums)?;
            let listed: Sha256 = digest.parse().map_err(|_| damaged_sums())?;
            match self.found.get(name) {
                None => {
                    return Err(missing(name)
                        .context(format!("it does not have all that its {SUMS_FILE} lists")));
                }
                Some(found) if *found != listed => {
                    return Err(error!(
                        "the member `{name}` does not match its digest in {SUMS_FILE}"
                    ));
                }
                Some(_) => _ = unlisted.remove(name),
            }
        }
        match unlisted.first() {
            Some(name) => Err(error!("the member `{name}` is not in its {SUMS_FILE}")),
            None => Ok(()),
        }
    }

    fn text(&self, name: &str) -> Result<&[u8]> {
        self.texts
            .get(name)
            .map(Vec::as_slice)
            .ok_or_else(|| missing(name))
    }

    fn input(&self, sha256: Sha256, name: &str) -> Result<PathBuf> {
        self.inputs
            .get(&sha256)
            .cloned()
            .ok_or_else(|| missing(&format!("{INPUTS}{sha256}/{name}")))
    }
}

fn missing(name: &str) -> Error {
    error!("the member `{name}` is missing").hint(COPY_AGAIN)
}

fn choose(mut recipes: Vec<Bundled>, names: &[PathBuf]) -> Result<Vec<Bundled>> {
    let is_named = |recipe: &Bundled, name: &PathBuf| {
        let file = name.file_name().unwrap_or_default().to_string_lossy();
        *recipe.name == *file
            || recipe
                .files
                .first()
                .is_some_and(|own| own.ends_with(&format!("/0-{file}")))
    };
    if let Some(name) = names
        .iter()
        .find(|name| !recipes.iter().any(|recipe| is_named(recipe, name)))
    {
        return Err(
            error!("it has no recipe `{}`", name.display()).hint(format!(
                "it has: {}",
                text::list(recipes.iter().map(|recipe| &recipe.name))
            )),
        );
    }
    recipes.retain(|recipe| names.is_empty() || names.iter().any(|name| is_named(recipe, name)));
    Ok(recipes)
}

fn plan(
    bundle: &Path,
    bundled: Bundled,
    contents: &Contents,
    arch: &[Arch],
    session: Session<'_>,
) -> Result<Plan> {
    let Bundled {
        name,
        architectures,
        files,
        lock,
        locals,
        mut bases,
    } = bundled;
    let source = |member: &String| {
        Ok(Arc::new(SourceText {
            path: bundle.join(member),
            text: text::decode(contents.text(member)?)?,
        }))
    };
    let mut recipe = recipe::from_texts(
        &files.iter().map(source).collect::<Result<Vec<_>>>()?,
        &architectures,
    )?;
    recipe.arch.retain(|arch| architectures.contains(arch));
    for (key, path) in local_paths(&mut recipe, &architectures) {
        let local = locals
            .get(&key)
            .ok_or_else(|| error!("it lacks `{}`", path.written).at(&path.at))?;
        path.resolved = contents.input(local.sha256, path.name())?;
        path.original = Some(local.original);
    }
    for definition in recipe
        .sources
        .iter_mut()
        .flat_map(|source| source.definitions.values_mut())
    {
        if let SourceKind::Image(image) = &mut definition.kind {
            // Its layers are among the inputs, so the file that they came from is never looked for.
            image.place = ImagePlace::Registry(String::new());
        }
    }
    let lock = Lock::parse(&text::decode(contents.text(&lock)?)?)?;
    let pins: BTreeMap<_, _> = lock
        .keys_of(&name)
        .filter_map(|key| Some((key.clone(), lock.pin(&key)?)))
        .collect();
    // The layers of a base image are left out, since its snapshot has all that is needed of them.
    for (_, pin) in pins
        .iter()
        .filter(|(key, _)| recipe.source(&key.source).is_some())
    {
        pin.files
            .iter()
            .try_for_each(|file| contents.input(file.sha256, &file.name()).map(drop))?;
    }
    let base = |&arch: &Arch| match bases.remove(&arch) {
        Some(snapshot) => snapshot.into_base(arch, |sha256, name| contents.input(sha256, name)),
        None => crate::target::Base::load(&recipe, arch, session.store, session.progress),
    };
    let bases = recipe.arch.iter().map(base).collect::<Result<_>>()?;
    Plan::new(recipe, bases, arch, Pins::Settled(Resolution { pins }))
}
