//! The one place where a path in a recipe becomes a path on this machine.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::support::arch::Arch;
use crate::support::error::{Location, Result, error};

/// A file or directory of the building machine that a recipe names.
#[derive(Clone, Debug)]
pub struct LocalPath {
    /// The path as the recipe has it, with placeholders filled in. Outputs may show this.
    pub written: String,
    /// The path on this machine. No output may show this.
    pub resolved: PathBuf,
    pub at: Location,
    /// What the path was, if `resolved` is a bundle's copy of it, which no longer shows that.
    pub original: Option<Original>,
}

impl LocalPath {
    /// The last part of the path.
    pub fn name(&self) -> &str {
        self.written
            .trim_end_matches('/')
            .rsplit('/')
            .next()
            .unwrap_or_default()
    }
}

/// What a bundled file stands in for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Original {
    File,
    Executable,
    /// The copy is a tar archive.
    #[serde(rename = "folder")]
    Directory,
}

/// A value for each of the recipe's architectures, with `{arch}` and `{version}` filled in.
pub type PerArch<T> = BTreeMap<Arch, T>;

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
