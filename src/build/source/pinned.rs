//! A source together with its pin, and how the pinned files are fetched.

use super::remote::{Remote, SourceContext};
use crate::build::lock::{Pin, PinnedFile};
use crate::image::store::Blob;
use crate::recipe::{Source, SourceDefinition, SourceKind};
use crate::support::error::Result;

/// A source, with its pin if it is remote.
#[derive(Clone, Copy)]
pub struct Pinned<'a> {
    pub source: &'a Source,
    pub definition: &'a SourceDefinition,
    pub pin: Option<&'a Pin>,
}

/// How a source is resolved and fetched; `None` for one that is local.
pub fn remote_of(definition: &SourceDefinition) -> Option<&dyn Remote> {
    match &definition.kind {
        SourceKind::Gvisor(source) => Some(source),
        SourceKind::Github(source) => Some(source),
        SourceKind::Url(source) => Some(source),
        SourceKind::Apt(source) => Some(source),
        SourceKind::Image(source) => Some(source),
        SourceKind::Path(_) | SourceKind::Inline => None,
    }
}

/// Gets a pinned file from the store, from the shared cache, or else from where it was found.
pub fn fetch(remote: &dyn Remote, file: &PinnedFile, context: SourceContext<'_>) -> Result<Blob> {
    const GONE: &str = "upstream no longer has the locked file: take it from a shared cache (`--cache-registry`), \
        a bundle (`build --bundle`) or a `--mirror`, or move on with `nodegraft lock --update`";
    let blob = match context.cached(file.sha256)? {
        Some(blob) => blob,
        None => remote.fetch(file, context).map_err(|error| {
            if error.is_not_found() {
                error.replace_hint(GONE)
            } else {
                error
            }
        })?,
    };
    if let Some(cache) = context.shared_cache {
        cache.put(&blob);
    }
    Ok(blob)
}
