//! A base that is a container image, which is pinned and read like a source.

use std::sync::Arc;

use super::{Plan, Resolution, Session};
use crate::build::source;
use crate::image::store::{PreparedSource, Shape};
use crate::image::tree::Origin;
use crate::recipe::{BaseKind, Recipe, Source, SourceDefinition};
use crate::support::error::{Context, Result, error};
use crate::target::Base;

/// The base's name in the lock and in `lock --update`.
pub const NAME: &str = "base.image";

pub fn as_source(recipe: &Recipe) -> Result<Option<Source>> {
    let BaseKind::Image(images) = &recipe.base.kind.value else {
        return Ok(None);
    };
    let name = NAME.parse()?;
    if let Some(twin) = recipe.source(&name) {
        return Err(error!("`{NAME}` names the base in the lock")
            .at(&twin.at)
            .hint("rename this source"));
    }
    let definitions = images
        .iter()
        .map(|(arch, image)| (*arch, SourceDefinition::of_image(image.clone())))
        .collect();
    Ok(Some(Source {
        name,
        at: recipe.base.kind.at.clone(),
        definitions,
    }))
}

/// The bases of the wanted architectures. Those of the others are not worth their download.
pub fn load(
    plan: &Plan,
    source: &Source,
    resolution: &Resolution,
    session: Session<'_>,
) -> Result<Vec<Base>> {
    let load = |unknown: &Base| {
        let pinned = resolution
            .pinned(source, unknown.arch)
            .ok_or_else(|| error!("it is not locked"))?;
        let entries = source::entries(&pinned, plan.source_context(unknown, session))?;
        let root = PreparedSource {
            shape: Shape::Archive,
            entries,
        }
        .to_tree(&Origin::Wiring);
        let image = pinned.pin.and_then(|pin| pin.image.clone());
        Ok(Base {
            image,
            ..Base::of_root(Arc::new(root), unknown.arch)?
        })
    };
    let bases: Result<_> = plan.wanted_bases().map(load).collect();
    bases
        .context(|| "cannot use the image as the base")
        .at(&source.at)
}
