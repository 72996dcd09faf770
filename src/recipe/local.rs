//! The one place where a path in a recipe becomes a path on this machine.

use std::path::Path;

use super::model::LocalPath;
use crate::support::error::{Location, Result, error};

/// A relative path starts at the directory of the file in which it was written.
pub fn local_path(written: &str, at: &Location) -> Result<LocalPath> {
    if written.is_empty() || written.contains(['\0', '\n']) {
        return Err(error!("`{}` is not a path", written.escape_debug()).at(at));
    }
    if written.contains("://") {
        return Err(error!("this is an address, where a local path is expected")
            .at(at)
            .hint(
                "give a path; only `url`, `checksums` and a repository's `url` take an address",
            ));
    }
    let directory = at.file.path.parent().unwrap_or(Path::new(""));
    Ok(LocalPath {
        written: written.to_owned(),
        resolved: directory.join(written),
        at: at.clone(),
        original: None,
    })
}
