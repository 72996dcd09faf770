//! What the writers of provisioning files produce.

use serde::Serialize;

use crate::support::arch::Arch;
use crate::support::error::Result;

/// A file for a build's `install/` directory, or for a published directory.
#[derive(Clone)]
pub struct GeneratedFile {
    pub name: String,
    /// A file without an architecture serves them all.
    pub arch: Option<Arch>,
    pub bytes: Vec<u8>,
}

impl GeneratedFile {
    pub fn new(name: impl Into<String>, arch: Option<Arch>, bytes: impl Into<Vec<u8>>) -> Self {
        Self {
            name: name.into(),
            arch,
            bytes: bytes.into(),
        }
    }
}

/// A text file that provisioning writes on the node.
pub struct ProvisionedFile {
    pub path: String,
    pub text: String,
}

/// Writes a YAML document below a comment. Long lines stay whole, so that an address can be searched for.
pub fn yaml(comment: &str, value: &impl Serialize) -> Result<String> {
    let mut options = serde_saphyr::SerializerOptions::default();
    options.folded_wrap_chars = 1 << 20;
    let comment: String = comment.lines().map(|line| format!("# {line}\n")).collect();
    Ok(comment + &serde_saphyr::to_string_with_options(value, options)?)
}
