//! Verifies a bundle whole, moves its inputs into the store, and gives its recipes as plans.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::contents::Contents;
use super::index::{Bundled, local_paths, output_directory};
use crate::build::lock::Lock;
use crate::build::pipeline::{Pins, Plan, Resolution, Session};
use crate::extension::signatures::SignedElsewhere;
use crate::recipe::{self, ImagePlace, Recipe, SourceKind};
use crate::support::arch::Arch;
use crate::support::error::{Context, Result, SourceText, error};
use crate::support::text;

/// The plans of the recipes in `names`, or of all. A name may be given as the recipe's file.
/// Also returns the epoch that it was written with.
pub fn open(
    path: &Path,
    names: &[PathBuf],
    arch: &[Arch],
    session: Session<'_>,
) -> Result<(Vec<Plan>, u32)> {
    let contents = Contents::of_file(path, Some(session.store), session.progress)?;
    plans(path, &contents, names, arch, session)
        .context(|| format!("cannot use the bundle {}", path.display()))
}

pub(super) fn plans(
    path: &Path,
    contents: &Contents,
    names: &[PathBuf],
    arch: &[Arch],
    session: Session<'_>,
) -> Result<(Vec<Plan>, u32)> {
    let index = contents.index()?;
    let mut plans = Vec::new();
    for bundled in choose(index.recipes, names)? {
        let files = contents.texts_below(&output_directory(&bundled.name));
        let mut plan = plan(path, bundled, contents, arch, session)?;
        plan.signatures = (!files.is_empty()).then(|| SignedElsewhere {
            files,
            nodegraft: index.nodegraft.clone(),
        });
        plans.push(plan);
    }
    Ok((plans, index.epoch))
}

/// A bundled recipe, for the architectures that the bundle has, and its pins.
pub(super) fn read_recipe(
    bundle: &Path,
    bundled: &Bundled,
    contents: &Contents,
) -> Result<(Recipe, Resolution)> {
    let source = |member: &String| {
        Ok(Arc::new(SourceText {
            path: bundle.join(member),
            text: text::decode(contents.text(member)?)?,
        }))
    };
    let files = bundled
        .files
        .iter()
        .map(source)
        .collect::<Result<Vec<_>>>()?;
    let mut recipe = recipe::from_texts(&files, &bundled.architectures)?;
    recipe
        .arch
        .retain(|arch| bundled.architectures.contains(arch));
    let lock = Lock::parse(&text::decode(contents.text(&bundled.lock)?)?)?;
    let pins: BTreeMap<_, _> = lock
        .keys_of(&bundled.name)
        .filter_map(|key| Some((key.clone(), lock.pin(&key)?)))
        .collect();
    Ok((recipe, Resolution { pins }))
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
    let (mut recipe, resolution) = read_recipe(bundle, &bundled, contents)?;
    let Bundled {
        architectures,
        locals,
        mut bases,
        stamp,
        ..
    } = bundled;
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
    // The layers of a base image are left out, since its snapshot has all that is needed of them.
    for (_, pin) in resolution
        .pins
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
    let mut plan = Plan::new(recipe, bases, arch, Pins::Settled(resolution))?;
    plan.stamp = stamp;
    Ok(plan)
}
