//! The overlay image: its manifests, and the blobs that they name.

use oci_spec::image::{ImageIndex, ImageManifest};

use crate::image::format::oci::{self, checksum};
use crate::remote::registry::Found;
use crate::support::digest::{Checksum, Sha256};
use crate::support::error::{Result, error};

/// The layout's place in an output folder.
const LAYOUT: &str = "oci";
/// Their manifests are held in memory.
const MOST_PLATFORMS: usize = 16;

pub fn tags_file() -> String {
    format!("{LAYOUT}/{}", oci::INDEX_FILE)
}

/// A blob's name in an output folder.
pub fn blob_file(sha256: Sha256) -> String {
    format!("{LAYOUT}/{}", oci::blob_path(sha256))
}

#[derive(Default)]
pub struct Image {
    /// Each after those that it names, so the index is last.
    pub manifests: Vec<Found>,
    pub configs: Vec<Checksum>,
    pub layers: Vec<Checksum>,
}

impl Image {
    /// `read` gives the manifest that has a digest.
    pub fn walk(top: Found, read: impl Fn(Sha256) -> Result<Found>) -> Result<Self> {
        let mut image = Self::default();
        if top.is_index() {
            let index: ImageIndex = top.parse()?;
            if index.manifests().len() > MOST_PLATFORMS {
                return Err(error!("its index has more than {MOST_PLATFORMS} images"));
            }
            for entry in index.manifests() {
                image.add(read(checksum(entry)?.sha256)?)?;
            }
            image.manifests.push(top);
        } else {
            image.add(top)?;
        }
        Ok(image)
    }

    fn add(&mut self, found: Found) -> Result<()> {
        let manifest: ImageManifest = found.parse()?;
        self.configs.push(checksum(manifest.config())?);
        for layer in manifest.layers() {
            self.layers.push(checksum(layer)?);
        }
        self.manifests.push(found);
        Ok(())
    }

    /// What the tag names.
    pub fn top(&self) -> Option<&Found> {
        self.manifests.last()
    }

    /// Its manifests, configs and layers, by their names in an output folder.
    pub fn files(&self) -> impl Iterator<Item = (String, Checksum)> {
        let manifests = (self.manifests.iter()).map(|found| Checksum::of(&found.document.bytes));
        let blobs = self.configs.iter().chain(&self.layers).copied();
        manifests.chain(blobs).map(|it| (blob_file(it.sha256), it))
    }
}
