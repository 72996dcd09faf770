//! The recipe: YAML in, validated types with source positions out.
//!
//! Each file is parsed (`yaml`) and validated against the table of keys (`keys`, `conform`). The files
//! are then merged (`extends`) and decoded into the model (`decode`). To update a recipe, `outline` finds
//! its versions and digests in the files, and a `draft` replaces them.

mod conform;
mod decode;
mod digest;
mod draft;
mod extends;
mod findings;
mod github;
mod host;
mod keys;
mod local;
mod model;
mod node;
mod outline;
mod redacted;
#[cfg(test)]
mod reference;
pub mod runsc;
mod schema;
mod shape;
#[cfg(test)]
mod tests;
mod yaml;

use std::path::Path;
use std::sync::Arc;

pub use draft::{Draft, Edits, SpotId};
pub use extends::MAX_FILE_SIZE;
pub use github::{Checksums, GithubSource};
pub use host::{Access, Etc, HostContent, HostFile};
pub use model::{
    AptRepository, AptSource, BaseKind, CgroupDriver, Compression, ContainerRuntime, FileOrigin,
    FileRule, FileSystem, GvisorSource, Handler, HandlerKind, ImagePlace, ImageSource, Kubernetes,
    LocalPath, OciOutput, Original, PathSource, Recipe, RegistryHosts, Role, Source,
    SourceDefinition, SourceKind, SysextOutput, UrlSource, Waiver,
};
pub use outline::{Outline, StatedVersion, Versioned};
pub use redacted::without_credentials;
pub use schema::json_schema;

use crate::support::arch::Arch;
use crate::support::error::{Result, SourceText};

/// Reads a recipe and those that it extends. No other file that it names is opened.
///
/// A recipe with no `arch` key gets `default_arch`, or this machine's if that is empty.
pub fn load(path: &Path, default_arch: &[Arch]) -> Result<Recipe> {
    let (root, files) = extends::read_merged(path)?;
    decode::recipe(&root, files, default_arch)
}

/// Like [`load`], for the texts of [`Recipe::files`] that were read elsewhere.
pub fn from_texts(files: &[Arc<SourceText>], default_arch: &[Arch]) -> Result<Recipe> {
    let paths = files.iter().map(|file| file.path.clone()).collect();
    decode::recipe(&extends::merge_texts(files)?, paths, default_arch)
}
