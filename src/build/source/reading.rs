//! How far a source's files are opened.

use crate::image::archive::Reading;
use crate::recipe::{SourceDefinition, SourceKind};

/// How a source's own files are read.
pub fn of_source(definition: &SourceDefinition) -> Reading {
    if !definition.unpack {
        Reading::Whole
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
        _ => true,
    }
}
