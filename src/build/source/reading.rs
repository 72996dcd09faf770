//! How far a source's files are opened.

use crate::build::lock::PinnedFile;
use crate::image::archive::Reading;
use crate::recipe::{SourceDefinition, SourceKind};

/// How a file that a remote source has pinned is read.
pub fn of_pinned(file: &PinnedFile, definition: &SourceDefinition) -> Reading {
    if file.whole {
        Reading::Whole
    } else if matches!(definition.kind, SourceKind::Image(_)) && file.title.is_none() {
        Reading::Layer
    } else {
        of_source(definition, &file.name())
    }
}

/// How a source's own file with this name is read.
pub fn of_source(definition: &SourceDefinition, name: &str) -> Reading {
    if !definition.unpack {
        Reading::Whole
    } else if name.to_ascii_lowercase().ends_with(".zip") {
        Reading::NamedZip
    } else if is_vouched(definition) {
        Reading::VouchedArchive
    } else {
        Reading::Archive
    }
}

/// How an archive inside a source is read.
pub fn of_inner_archive(definition: &SourceDefinition) -> Reading {
    if is_vouched(definition) {
        Reading::VouchedUnpack
    } else {
        Reading::Unpack
    }
}

/// The lock's digest alone does not count: it is that of whatever arrived first.
fn is_vouched(definition: &SourceDefinition) -> bool {
    match &definition.kind {
        SourceKind::Path(source) => source.digest.is_some(),
        SourceKind::Url(source) => source.digest.is_some() || source.checksums.is_some(),
        SourceKind::Github(source) => source.digest.is_some() || source.checksums.is_some(),
        SourceKind::Gvisor(_) | SourceKind::Apt(_) | SourceKind::Image(_) | SourceKind::Inline => {
            true
        }
    }
}
