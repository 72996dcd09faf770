//! A diff goes into logs and pull requests, where a short secret could be guessed from its digest.

use super::change::Change;
use crate::extension::audit::files::Listing;
use crate::extension::audit::subject::Subject;
use crate::image::tree::ImagePath;

pub fn holds_any(subject: &Subject) -> bool {
    let manifest = subject.manifest();
    manifest.is_some_and(|manifest| manifest.holds_secrets)
}

/// Whether other users may not read the file, or a directory above it.
pub fn is_private(listing: &Listing, path: &ImagePath) -> bool {
    let mut steps = path.ancestors().chain([path.clone()]);
    steps.any(|step| matches!(listing.files.get(&step), Some((mode, _)) if mode.is_private()))
}

/// Hides the inputs of the subject's local sources, among changes of the section `sources`.
pub fn hide_local_inputs(changes: &mut [Change], subject: &Subject) {
    let manifest = subject.manifest().into_iter();
    let sources = manifest.flat_map(|manifest| &manifest.sources);
    for source in sources.filter(|source| source.kind == "path") {
        let prefix = format!("{}: ", source.name);
        let inputs = changes.iter_mut();
        inputs
            .filter(|change| change.name.starts_with(&prefix))
            .for_each(Change::hide);
    }
}
