//! The overlay image: its manifests, and the blobs that they name.

use oci_spec::image::{ImageIndex, ImageManifest};

use crate::image::format::oci::{self, checksum};
use crate::remote::registry::RawManifest;
use crate::support::digest::{Checksum, Sha256};
use crate::support::error::{Result, error};

/// The layout's place in an output directory.
const LAYOUT: &str = "oci";
/// Each platform's manifest is held in memory, so their number is limited.
const MOST_PLATFORMS: usize = 16;

pub fn tags_file() -> String {
    format!("{LAYOUT}/{}", oci::INDEX_FILE)
}

/// A blob's path in an output directory.
pub fn blob_file(sha256: Sha256) -> String {
    format!("{LAYOUT}/{}", oci::blob_path(sha256))
}

/// The default value stands for an output that has no overlay image.
#[derive(Default)]
pub struct OverlayImage {
    /// Each manifest comes after those that it names, so the index is last.
    pub manifests: Vec<RawManifest>,
    pub configs: Vec<Checksum>,
    pub layers: Vec<Checksum>,
}

impl OverlayImage {
    /// Collects all that `top` refers to. `read` gives the manifest that has a digest.
    pub fn walk(top: RawManifest, read: impl Fn(Sha256) -> Result<RawManifest>) -> Result<Self> {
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

    fn add(&mut self, found: RawManifest) -> Result<()> {
        let manifest: ImageManifest = found.parse()?;
        self.configs.push(checksum(manifest.config())?);
        for layer in manifest.layers() {
            self.layers.push(checksum(layer)?);
        }
        self.manifests.push(found);
        Ok(())
    }

    /// The manifest that the tag names.
    pub fn top(&self) -> Option<&RawManifest> {
        self.manifests.last()
    }

    /// The image's manifests, configs and layers, with their paths in an output directory.
    pub fn files(&self) -> impl Iterator<Item = (String, Checksum)> {
        let documents = self.manifests.iter().map(|manifest| &manifest.document);
        let manifests = documents.map(|document| Checksum::of(&document.bytes));
        let blobs = self.configs.iter().chain(&self.layers).copied();
        let all = manifests.chain(blobs);
        all.map(|checksum| (blob_file(checksum.sha256), checksum))
    }
}
