//! The new digests for those that the recipes state.

use std::io;

use sha2::Digest as _;

use super::pool::{Pool, Scope};
use super::report::Report;
use crate::build::pipeline::Session;
use crate::build::source::{Remote, SourceContext};
use crate::recipe::{Draft, Edits, ImagePlace, SourceKind};
use crate::remote::registry::Reference;
use crate::support::disk;
use crate::support::error::{Context, Result, error};

const SHA256_DIGITS: usize = 64;

/// The digests of the sources that have moved, and of images that have both a tag and a digest.
/// Files are downloaded for this, so their digests are left alone unless `with_files` is set.
pub fn renew(
    pools: &[Pool],
    reports: &[Report],
    scope: &Scope,
    with_files: bool,
    draft: &mut Draft,
    session: Session<'_>,
) -> Result<Edits> {
    let mut edits = Edits::default();
    for (pool, report) in pools.iter().zip(reports) {
        let (recipe, outline) = pool.reread(draft)?;
        let Some(base) = pool.plan.bases.first() else {
            continue;
        };
        for source in &recipe.sources {
            let name = &source.name;
            let has_moved = report.changes.iter().any(|change| change.source == *name);
            for stated in outline.digests(source) {
                for arch in stated.arch.map_or(recipe.arch.clone(), |arch| vec![arch]) {
                    let context = SourceContext {
                        arch,
                        ..pool.plan.source_context(base, session)
                    };
                    let digest = match outline.definition(source, arch)?.kind {
                        SourceKind::Image(image)
                            if has_moved || (pool.is_named && scope.covers(name)) =>
                        {
                            of_tag(&image.place, context)
                        }
                        kind if has_moved && with_files => {
                            of_file(kind, stated.spot.text().len(), context)
                        }
                        _ => continue,
                    };
                    let failure =
                        || format!("cannot renew the digest of source `{name}` for {arch}");
                    if let Some(digest) = digest.context(failure).at(&stated.spot.at)?
                        && !digest.eq_ignore_ascii_case(stated.spot.text())
                    {
                        edits.set(&stated.spot, &digest)?;
                    }
                }
            }
        }
    }
    Ok(edits)
}

fn of_tag(place: &ImagePlace, context: SourceContext<'_>) -> Result<Option<String>> {
    let ImagePlace::Registry(reference) = place else {
        return Ok(None);
    };
    let reference: Reference = reference.parse()?;
    let Some(tag) = reference.tag.clone() else {
        return Ok(None);
    };
    let manifest = context.registry.manifest(&reference.tagged(tag))?;
    Ok(Some(hex::encode(sha2::Sha256::digest(
        &manifest.document.bytes,
    ))))
}

/// Resolves the source without its old digest, so that the file is verified against upstream's.
fn of_file(kind: SourceKind, digits: usize, context: SourceContext<'_>) -> Result<Option<String>> {
    let pin = match kind {
        SourceKind::Gvisor(mut gvisor) => {
            gvisor.digest = None;
            gvisor.resolve(context)?
        }
        SourceKind::Github(mut github) => {
            github.digest = None;
            github.resolve(context)?
        }
        _ => return Ok(None),
    };
    let file = pin.files.first().ok_or_else(|| error!("it has no file"))?;
    if digits == SHA256_DIGITS {
        return Ok(Some(file.sha256.to_string()));
    }
    let mut hasher = sha2::Sha512::new();
    io::copy(
        &mut disk::open(&context.store.blob(file.sha256)?.path)?,
        &mut hasher,
    )?;
    Ok(Some(hex::encode(hasher.finalize())))
}
