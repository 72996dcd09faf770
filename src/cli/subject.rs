//! The `X` of a command: an output directory, a `.raw` file or a registry reference.

use std::path::Path;

use super::Context;
use crate::build::pipeline::Session;
use crate::deliver::transport::{self, Origin, Part, Pulled};
use crate::extension::artifact::ArtifactKind;
use crate::extension::audit::{Download, Fetched, Scratch, Subject, SubjectLocation};
use crate::extension::manifest::{self, Manifest};
use crate::remote::registry::Reference;
use crate::remote::sign::PublicKey;
use crate::support::error::Result;

/// `reads_files` says that the caller will walk the images.
pub fn open(x: &Path, reads_files: bool, cli: &Context) -> Result<Subject> {
    let subject = open_part(x, Part::WithoutLayers, None, cli)?;
    let has_sysext = |manifest: &Manifest| manifest.has_artifact(ArtifactKind::Sysext);
    if reads_files && reference(x).is_some() && !subject.manifest().is_some_and(has_sysext) {
        locate(x, Part::Whole, false, cli)?.open()
    } else {
        Ok(subject)
    }
}

/// With a key, refuses what that key did not sign. Of a reference, only `part` is fetched.
pub fn open_part(x: &Path, part: Part, key: Option<&PublicKey>, cli: &Context) -> Result<Subject> {
    let location = locate(x, part, key.is_some(), cli)?;
    match key {
        Some(key) => location.open_signed(key),
        None => location.open(),
    }
}

pub fn locate(
    x: &Path,
    part: Part,
    with_signatures: bool,
    cli: &Context,
) -> Result<SubjectLocation> {
    let Some(reference) = reference(x).transpose()? else {
        return SubjectLocation::local(x);
    };
    // A node may have nowhere to keep a cache.
    let scratch = Scratch::new(cli.open_store().ok())?;
    cli.with_light_session(|session| {
        let Pulled {
            directory, origin, ..
        } = transport::pull(
            &reference,
            part,
            scratch.path(),
            session.registry,
            session.progress,
            |_, _| Ok(()),
        )?;
        let fetched = fetched(&reference, &origin, with_signatures, session)?;
        Ok(SubjectLocation::Download(Download {
            scratch,
            directory,
            is_whole: part == Part::Whole,
            fetched,
        }))
    })
}

pub fn fetched(
    reference: &Reference,
    origin: &Origin,
    with_signatures: bool,
    session: Session<'_>,
) -> Result<Fetched> {
    Ok(Fetched {
        reference: reference.to_string(),
        digest: origin.digest,
        is_listing: origin.is_listing,
        signatures: if with_signatures {
            session.registry.signatures(reference, origin.digest)?
        } else {
            Vec::new()
        },
    })
}

/// Whatever could well be a mistyped path is a path, so that no registry is asked for it.
fn reference(x: &Path) -> Option<Result<Reference>> {
    let text = x.to_str()?;
    let starts_here = x
        .iter()
        .next()
        .is_some_and(|first| Path::new(first).exists());
    let is_file_name = text.ends_with(".raw") || x.ends_with(manifest::FILE_NAME);
    if (starts_here || is_file_name) && !text.contains("://") {
        None
    } else {
        Reference::explicit(text)
    }
}
