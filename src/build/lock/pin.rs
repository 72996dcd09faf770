//! What a remote source resolved to.

use serde::{Deserialize, Serialize};

use crate::extension::manifest::Package;
use crate::support::digest::{Checksum, Sha256, Sha512};

/// One source on one architecture.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pin {
    pub version: Option<String>,
    /// For an image, its name and digest. Its files are its layers, the lowest first.
    pub image: Option<String>,
    pub files: Vec<PinnedFile>,
}

impl Pin {
    /// The names of an image that is carried whole. Its manifest and its config come before its layers.
    pub fn names(&self) -> &[String] {
        self.files.first().map_or(&[], |manifest| &manifest.names)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PinnedFile {
    /// Upstream's URL with no credential, or a package's path in its repository. Never a mirror's.
    pub address: String,
    pub size: u64,
    pub sha256: Sha256,
    /// Kept where the recipe or upstream vouched for the file with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha512: Option<Sha512>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub package: Option<Package>,
    /// The file name of an image's layer that is a file of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// Whether a layer with a title stays one file even if it is an archive.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub whole: bool,
    /// For the manifest of an image that is carried whole, the names that the nodes know it by.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<String>,
}

impl PinnedFile {
    pub fn new(address: String, checksum: Checksum) -> Self {
        Self {
            address,
            size: checksum.size,
            sha256: checksum.sha256,
            sha512: None,
            package: None,
            title: None,
            whole: false,
            names: Vec::new(),
        }
    }

    /// Its title, or the last part of its address.
    pub fn name(&self) -> String {
        if let Some(title) = &self.title {
            return title.clone();
        }
        let path = self.address.parse().map_or_else(
            |_| self.address.clone(),
            |url| crate::remote::net::decoded_path(&url),
        );
        path.rsplit('/').next().unwrap_or_default().to_owned()
    }

    pub fn checksum(&self) -> Checksum {
        Checksum {
            size: self.size,
            sha256: self.sha256,
        }
    }
}
