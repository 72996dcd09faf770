//! Manifests as registries serve them, and those that carry plain files.

use oci_spec::image::{
    ANNOTATION_TITLE, Descriptor, ImageManifestBuilder, MediaType, SCHEMA_VERSION,
};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::image::format::oci::{self, Annotations, Document};
use crate::support::digest::{Checksum, Sha256};
use crate::support::error::{Context, Result, error};

pub const ACCEPTED: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.docker.distribution.manifest.v2+json";
const DOCKER_INDEX: &str = "application/vnd.docker.distribution.manifest.list.v2+json";
/// The config of an artifact.
pub const EMPTY_CONFIG: &[u8] = b"{}";

/// The fields that tell what a manifest or an index is, and what it refers to.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outline {
    media_type: Option<String>,
    pub artifact_type: Option<String>,
    manifests: Option<Vec<Value>>,
    config: Option<Value>,
    layers: Option<Vec<Value>>,
}

impl Outline {
    /// Bytes that are no manifest give an empty outline.
    pub fn of(bytes: &[u8]) -> Self {
        serde_json::from_slice(bytes).unwrap_or_default()
    }

    pub fn referenced_digests(&self) -> Vec<Sha256> {
        let listed = self.manifests.iter().chain(&self.layers).flatten();
        let digest = |descriptor: &Value| descriptor.get("digest")?.as_str()?.parse().ok();
        listed.chain(&self.config).filter_map(digest).collect()
    }
}

/// A manifest or an index, with the digest of its bytes.
pub struct RawManifest {
    pub document: Document,
    pub sha256: Sha256,
}

impl RawManifest {
    /// The bytes decide the type, since only they are covered by the digest.
    pub fn new(bytes: Vec<u8>, content_type: Option<&str>) -> Result<Self> {
        let outline = Outline::of(&bytes);
        let is_known = |name: &str| ACCEPTED.split(", ").any(|known| known == name);
        let media_type = match (outline.media_type, outline.manifests, outline.layers) {
            (Some(name), ..) if is_known(&name) => name.as_str().into(),
            (None, Some(_), None) => MediaType::ImageIndex,
            (None, None, Some(_)) => MediaType::ImageManifest,
            (stated, ..) => {
                let kind = stated
                    .as_deref()
                    .or(content_type)
                    .unwrap_or("of no known type");
                let kind: String = kind.escape_debug().take(200).collect();
                return Err(
                    error!("it is {kind}, and neither an OCI nor a Docker 2 manifest").hint(
                        "check that the address is a registry's, and any proxy or login on the way",
                    ),
                );
            }
        };
        let sha256 = Sha256::of(&bytes);
        let document = Document { media_type, bytes };
        Ok(Self { document, sha256 })
    }

    pub fn is_index(&self) -> bool {
        let media_type = &self.document.media_type;
        *media_type == MediaType::ImageIndex || media_type.as_ref() == DOCKER_INDEX
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.document.bytes)
            .context(|| format!("the manifest sha256:{} is malformed", self.sha256))
    }
}

pub fn annotation<'a>(annotations: &'a Option<Annotations>, name: &str) -> Option<&'a str> {
    annotations.as_ref()?.get(name).map(String::as_str)
}

/// A layer that `oras pull` saves as the file `title`.
pub fn titled(media_type: &str, checksum: Checksum, title: &str) -> Result<Descriptor> {
    let mut layer = oci::descriptor(media_type.into(), checksum)?;
    layer.set_annotations(Some(
        [(ANNOTATION_TITLE.to_owned(), title.to_owned())].into(),
    ));
    Ok(layer)
}

/// A layer that carries only its annotations. Its blob is the config that every artifact has.
pub fn empty_layer() -> Result<Descriptor> {
    oci::descriptor(MediaType::EmptyJSON, Checksum::of(EMPTY_CONFIG))
}

/// A manifest that is no image: its layers are files of any kind.
#[derive(Clone)]
pub struct Artifact {
    pub kind: MediaType,
    pub layers: Vec<Descriptor>,
    /// The manifest that the artifact refers to.
    pub subject: Option<Descriptor>,
    pub annotations: Annotations,
}

impl Artifact {
    pub fn new(kind: &str, layers: Vec<Descriptor>) -> Self {
        Self {
            kind: kind.into(),
            layers,
            subject: None,
            annotations: Annotations::new(),
        }
    }

    fn stated_annotations(&self) -> Option<Annotations> {
        (!self.annotations.is_empty()).then(|| self.annotations.clone())
    }

    pub fn document(&self) -> Result<Document> {
        let mut manifest = ImageManifestBuilder::default()
            .schema_version(SCHEMA_VERSION)
            .media_type(MediaType::ImageManifest)
            .artifact_type(self.kind.clone())
            .config(empty_layer()?)
            .layers(self.layers.clone())
            .build()?;
        manifest.set_subject(self.subject.clone());
        manifest.set_annotations(self.stated_annotations());
        Document::new(MediaType::ImageManifest, &manifest)
    }

    /// The artifact's entry in a list of referrers.
    pub(super) fn referrer_entry(&self) -> Result<Descriptor> {
        let mut entry = self.document()?.descriptor()?;
        entry.set_artifact_type(Some(self.kind.clone()));
        entry.set_annotations(self.stated_annotations());
        Ok(entry)
    }
}
