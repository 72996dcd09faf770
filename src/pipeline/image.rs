//! One architecture's tree: the sources, then the wiring, then the checks.

use super::{Plan, Resolution, Session};
use crate::base::Base;
use crate::check::{self, Outcome, Subject};
use crate::error::Result;
use crate::manifest::{self, Handler, Manifest};
use crate::output::Image;
use crate::recipe::Recipe;
use crate::source::{self, Assembly, Pinned};
use crate::wiring;

pub fn assemble(
    plan: &Plan,
    base: &Base,
    resolution: &Resolution,
    epoch: u32,
    session: Session<'_>,
) -> Result<(Image, Vec<Outcome>)> {
    let recipe = &plan.recipe;
    let pinned = recipe.sources.iter().filter_map(|source| {
        let (definition, pin) = (
            source.definitions.get(&base.arch)?,
            resolution.pin(&source.name, base.arch),
        );
        Some(Pinned {
            source,
            definition,
            pin,
        })
    });
    let Assembly {
        mut tree,
        strays,
        sources,
    } = source::assemble(&pinned.collect::<Vec<_>>(), plan.setting(base, session))?;
    let handlers = wiring::handlers(recipe, base, &tree, &sources)?;
    let manifest = describe(recipe, base, epoch, sources, handlers);
    wiring::add(&mut tree, recipe, base, &manifest)?;
    let image = Some(check::Image {
        tree: &tree,
        strays: &strays,
        manifest: &manifest,
    });
    let outcomes = check::run(&Subject {
        recipe,
        base,
        image,
    })?;
    Ok((
        Image {
            base: base.clone(),
            tree,
            manifest,
        },
        outcomes,
    ))
}

fn describe(
    recipe: &Recipe,
    base: &Base,
    epoch: u32,
    sources: Vec<manifest::Source>,
    handlers: Vec<Handler>,
) -> Manifest {
    let mut labels = recipe.nodes.labels.clone();
    labels.extend(handlers.iter().flat_map(|handler| handler.labels.clone()));
    Manifest {
        schema: manifest::SCHEMA,
        name: recipe.name.clone(),
        version: recipe.version.clone(),
        nodegraft: env!("CARGO_PKG_VERSION").to_owned(),
        epoch,
        architectures: vec![base.arch],
        base: manifest::Base {
            distro: base.distro.clone(),
            release: base.release.clone(),
            containerd: recipe
                .base
                .containerd
                .as_ref()
                .map(|version| version.value.clone()),
            cgroup_driver: recipe.base.cgroup_driver,
            matches: base.matches.clone(),
        },
        sources,
        handlers,
        labels,
        taints: recipe.nodes.taints.clone(),
        roles: recipe.nodes.roles.clone(),
        artifacts: Vec::new(),
    }
}

/// One manifest for several architectures. A label or a field that differs between them is dropped.
pub fn combine(mut all: Manifest, other: Manifest) -> Manifest {
    all.architectures.extend(other.architectures);
    all.base
        .matches
        .retain(|key, value| other.base.matches.get(key) == Some(value));
    all.labels
        .retain(|key, value| other.labels.get(key) == Some(value));
    for handler in &mut all.handlers {
        handler.labels.retain(|key, _| all.labels.contains_key(key));
    }
    for (source, other) in all.sources.iter_mut().zip(other.sources) {
        source.inputs.extend(other.inputs);
        source.left_out.extend(other.left_out);
        source.left_out.sort();
        source.left_out.dedup();
    }
    all
}
