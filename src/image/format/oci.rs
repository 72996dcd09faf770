//! The documents of an OCI image, and their places in a layout.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use oci_spec::image::{
    ANNOTATION_REF_NAME, Descriptor, Digest, ImageIndex, ImageIndexBuilder, ImageManifest,
    ImageManifestBuilder, MediaType, Os, Platform, PlatformBuilder, SCHEMA_VERSION,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::layer::Encoding;
use crate::support::arch::Arch;
use crate::support::digest::{Checksum, Sha256};
use crate::support::error::{Context, Result, error};
use crate::support::names::Version;
use crate::support::{disk, text};

/// Marks a directory as a layout.
pub const MARKER_FILE: &str = "oci-layout";
pub const MARKER: &[u8] = br#"{"imageLayoutVersion":"1.0.0"}"#;
/// Lists a layout's tags.
pub const INDEX_FILE: &str = "index.json";
/// Registries refuse a larger manifest.
pub const DOCUMENT_LIMIT: u64 = 4 << 20;

/// oci-spec keeps annotations unordered, so a [`Document`] sorts them.
pub type Annotations = HashMap<String, String>;

/// A blob's path within a layout.
pub fn blob_path(sha256: Sha256) -> String {
    format!("blobs/sha256/{sha256}")
}

/// The tag of a version, valid both in a registry and in a layout: `+` becomes `_`, `~` becomes
/// `-`, and punctuation is neither repeated nor last. Without a version it is `latest`.
pub fn tag(version: Option<&Version>) -> String {
    let Some(version) = version else {
        return "latest".to_owned();
    };
    let is_punctuation = |c: char| !c.is_ascii_alphanumeric();
    let legal = version.replace('+', "_").replace('~', "-");
    let mut tag: Vec<char> = legal.trim_end_matches(is_punctuation).chars().collect();
    tag.dedup_by(|a, b| is_punctuation(*a) && is_punctuation(*b));
    tag.into_iter().collect()
}

pub fn digest(sha256: Sha256) -> Result<Digest> {
    Ok(format!("sha256:{sha256}").parse()?)
}

pub fn descriptor(media_type: MediaType, checksum: Checksum) -> Result<Descriptor> {
    let digest = digest(checksum.sha256)?;
    Ok(Descriptor::new(media_type, checksum.size, digest))
}

/// What a descriptor says of its blob.
pub fn checksum(descriptor: &Descriptor) -> Result<Checksum> {
    Ok(Checksum {
        size: descriptor.size(),
        sha256: sha256(descriptor)?,
    })
}

pub fn layer_type(encoding: Encoding) -> MediaType {
    match encoding {
        Encoding::Zstd => MediaType::ImageLayerZstd,
        Encoding::Gzip => MediaType::ImageLayerGzip,
        Encoding::Plain => MediaType::ImageLayer,
    }
}

pub fn platform(arch: Arch) -> Result<Platform> {
    let builder = PlatformBuilder::default().os(Os::Linux);
    Ok(builder.architecture(arch.name()).build()?)
}

/// A config, a manifest or an index, in the exact bytes that its digest covers.
pub struct Document {
    pub media_type: MediaType,
    pub bytes: Vec<u8>,
}

impl Document {
    /// Canonical JSON: sorted keys and no spaces.
    pub fn new(media_type: MediaType, value: &impl Serialize) -> Result<Self> {
        let mut json = serde_json::to_value(value)?;
        json.sort_all_objects();
        let bytes = serde_json::to_vec(&json)?;
        Ok(Self { media_type, bytes })
    }

    pub fn manifest(
        config: Descriptor,
        layers: Vec<Descriptor>,
        annotations: Annotations,
    ) -> Result<Self> {
        let manifest = ImageManifestBuilder::default()
            .schema_version(SCHEMA_VERSION)
            .media_type(MediaType::ImageManifest)
            .config(config)
            .layers(layers)
            .annotations(annotations)
            .build()?;
        Self::new(MediaType::ImageManifest, &manifest)
    }

    pub fn index(manifests: Vec<Descriptor>, annotations: Option<Annotations>) -> Result<Self> {
        let mut index: ImageIndex = ImageIndexBuilder::default()
            .schema_version(SCHEMA_VERSION)
            .media_type(MediaType::ImageIndex)
            .manifests(manifests)
            .build()?;
        index.set_annotations(annotations);
        Self::new(MediaType::ImageIndex, &index)
    }

    /// A layout's [`INDEX_FILE`], with `tag` as its only one.
    pub fn layout_index(tag: String, mut target: Descriptor) -> Result<Self> {
        target.set_annotations(Some([(ANNOTATION_REF_NAME.to_owned(), tag)].into()));
        Self::index(vec![target], None)
    }

    pub fn descriptor(&self) -> Result<Descriptor> {
        descriptor(self.media_type.clone(), Checksum::of(&self.bytes))
    }
}

/// A layout in a directory of this machine.
pub struct Layout<'a>(pub &'a Path);

impl Layout<'_> {
    /// The files that hold the layers of the first tag's image for `arch`, the lowest first.
    pub fn layers(&self, arch: Arch) -> Result<Vec<PathBuf>> {
        let tags: ImageIndex = read_document(&self.0.join(INDEX_FILE), None)?;
        let missing = || error!("{} has no image for {arch}", self.0.display());
        let index: ImageIndex = self.document(tags.manifests().first().ok_or_else(missing)?)?;
        let wanted = Some(platform(arch)?);
        let image = index
            .manifests()
            .iter()
            .find(|image| *image.platform() == wanted);
        let manifest: ImageManifest = self.document(image.ok_or_else(missing)?)?;
        let path = |layer| Ok(self.0.join(blob_path(sha256(layer)?)));
        manifest.layers().iter().map(path).collect()
    }

    fn document<T: DeserializeOwned>(&self, descriptor: &Descriptor) -> Result<T> {
        let sha256 = sha256(descriptor)?;
        read_document(&self.0.join(blob_path(sha256)), Some(sha256))
    }
}

fn sha256(descriptor: &Descriptor) -> Result<Sha256> {
    descriptor.digest().to_string().parse()
}

fn read_document<T: DeserializeOwned>(path: &Path, expected: Option<Sha256>) -> Result<T> {
    let parse = |bytes: Vec<u8>| match expected {
        Some(expected) if expected != Sha256::of(&bytes) => {
            Err(error!("it does not match its digest"))
        }
        _ => Ok(serde_json::from_slice(&bytes)?),
    };
    text::read_limited(disk::open(path)?, DOCUMENT_LIMIT)
        .and_then(parse)
        .context(|| format!("cannot read {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_version_has_a_legal_tag() {
        assert_eq!(tag(None), "latest");
        for (version, expected) in [
            ("20260817.0", "20260817.0"),
            ("v1.2-rc_1", "v1.2-rc_1"),
            ("1.0+dfsg~1", "1.0_dfsg-1"),
            ("1.+~2~", "1.2"),
        ] {
            assert_eq!(tag(Some(&version.parse().unwrap())), expected);
        }
    }
}
