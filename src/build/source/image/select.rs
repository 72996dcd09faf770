//! Finding the image for one platform, in OCI's or Docker's documents.

use std::collections::BTreeSet;
use std::fmt;

use oci_spec::image::Descriptor;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::image::format::oci;
use crate::support::arch::Arch;
use crate::support::digest::{Checksum, Sha256};
use crate::support::error::{Context, Error, Result, error};
use crate::support::text;

/// The most documents that are read for one image. No real index comes near it.
const MAX_DOCUMENTS: usize = 64;

#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    pub arch: Arch,
    pub variant: Option<&'a str>,
    /// Whether the image is wanted whole and with its names, and not for its files.
    pub is_carried: bool,
}

/// Where verified documents come from.
pub struct Documents<'a> {
    pub manifest: &'a dyn Fn(Sha256) -> Result<Vec<u8>>,
    pub config: &'a dyn Fn(Checksum) -> Result<Vec<u8>>,
}

/// A platform, as both an index and an image's config state it.
#[derive(Deserialize)]
pub struct Platform {
    #[serde(default)]
    os: String,
    #[serde(default)]
    architecture: String,
    variant: Option<String>,
    /// Snapshotters such as Nydus mark their own form of an image here.
    #[serde(rename = "os.features")]
    features: Option<Vec<String>>,
}

/// Programs in Go write `null` for an empty list, so each list here is optional.
#[derive(Deserialize)]
struct Index {
    manifests: Option<Vec<IndexEntry>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct IndexEntry {
    media_type: String,
    digest: String,
    platform: Option<Platform>,
    artifact_type: Option<String>,
}

impl IndexEntry {
    /// An ordinary image for a stated platform sorts before whatever else an index lists.
    fn rank(&self) -> (bool, bool, bool) {
        let platform = self.platform.as_ref();
        let features = platform.and_then(|platform| platform.features.as_ref());
        let has_features = features.is_some_and(|features| !features.is_empty());
        (
            platform.is_none(),
            self.artifact_type.is_some(),
            has_features,
        )
    }
}

#[derive(Deserialize)]
pub struct LayerManifest {
    pub config: Descriptor,
    pub layers: Option<Vec<Descriptor>>,
    pub annotations: Option<oci::Annotations>,
    /// A signature, an SBOM or the like names here the image that it is about.
    subject: Option<IgnoredAny>,
    /// The document itself, which its digest covers.
    #[serde(skip)]
    pub bytes: Vec<u8>,
}

impl LayerManifest {
    pub fn parse(bytes: Vec<u8>) -> Result<Self> {
        let fields: Self = serde_json::from_slice(&bytes)
            .context(|| "its manifest is neither OCI's nor Docker's schema 2")
            .hint("copy the image with a current tool, such as `skopeo copy`")?;
        Ok(Self { bytes, ..fields })
    }

    fn has_image_config(&self) -> bool {
        let media_type = self.config.media_type().to_string();
        media_type.contains("image.config.v1") || media_type.contains("container.image.v1")
    }

    /// Whether a container runtime would unpack the layers. Some artifacts also have an image's
    /// config, but one that lists no layers.
    pub fn is_container_image(&self, documents: &Documents<'_>) -> Result<bool> {
        if !self.has_image_config() {
            return Ok(false);
        }
        let config = (documents.config)(oci::checksum(&self.config)?)?;
        let config: serde_json::Value = serde_json::from_slice(&config)?;
        let diff_ids = config["rootfs"]["diff_ids"].as_array();
        Ok(diff_ids.is_some_and(|diff_ids| !diff_ids.is_empty()))
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.os, self.architecture)?;
        match self.variant.as_deref() {
            None | Some("") => Ok(()),
            Some(variant) => write!(f, "/{variant}"),
        }
    }
}

impl Wanted<'_> {
    /// An artifact states no platform, and suits every one.
    pub fn accepts(self, platform: &Platform) -> bool {
        platform.architecture.is_empty()
            || platform.os.eq_ignore_ascii_case("linux")
                && platform.architecture.parse().ok() == Some(self.arch)
                && self.level(platform.variant.as_deref()) == self.level(self.variant)
    }

    /// A variant's number, which is empty for what every CPU of the architecture runs.
    fn level(self, variant: Option<&str>) -> &str {
        let number = variant.unwrap_or_default().trim_start_matches(['v', 'V']);
        match (self.arch, number.trim_end_matches(".0")) {
            (Arch::Amd64, "1") | (Arch::Arm64, "8") => "",
            (_, level) => level,
        }
    }

    pub fn not_among(self, offered: impl IntoIterator<Item = String>) -> Error {
        let variant = self
            .variant
            .map(|variant| format!("/{variant}"))
            .unwrap_or_default();
        error!(
            "it is not for linux/{}{variant}, but for: {}",
            self.arch,
            text::list(offered)
        )
        .hint("change the recipe's `arch`, or choose a CPU variant with `variant`")
    }
}

/// The manifest that suits best, at or below the document `top`.
pub fn image(top: &[u8], wanted: Wanted<'_>, documents: &Documents<'_>) -> Result<LayerManifest> {
    let mut offered = BTreeSet::new();
    let mut accepts = |platform: Platform| {
        offered.insert(platform.to_string());
        wanted.accepts(&platform)
    };
    // This stack holds the digest of each document still to try, or `None` for `top`, and whether
    // an index has stated its platform.
    let mut ahead = vec![(None, false)];
    for _ in 0..MAX_DOCUMENTS {
        let Some((sha256, has_stated_platform)) = ahead.pop() else {
            break;
        };
        let bytes = match sha256 {
            Some(sha256) => (documents.manifest)(sha256)?,
            None => top.to_vec(),
        };
        let json: serde_json::Value =
            serde_json::from_slice(&bytes).context(|| "a manifest is not JSON")?;
        if json.get("manifests").is_some() {
            let index: Index = serde_json::from_value(json).context(|| "its index is not valid")?;
            let mut entries = index.manifests.unwrap_or_default();
            entries.sort_by_key(IndexEntry::rank);
            for entry in entries.into_iter().rev() {
                let is_document =
                    entry.media_type.contains("manifest") || entry.media_type.contains("index");
                let states_platform = entry.platform.is_some();
                if is_document && entry.platform.is_none_or(&mut accepts) {
                    ahead.push((Some(entry.digest.parse()?), states_platform));
                }
            }
            continue;
        }
        let manifest = LayerManifest::parse(bytes)?;
        if has_stated_platform {
            return Ok(manifest);
        }
        let is_attachment = sha256.is_some() && manifest.subject.is_some();
        if is_attachment {
            continue;
        }
        if !manifest.has_image_config() {
            return Ok(manifest);
        }
        let config = (documents.config)(oci::checksum(&manifest.config)?)?;
        if accepts(serde_json::from_slice(&config)?) {
            return Ok(manifest);
        }
    }
    offered.remove("unknown/unknown");
    if offered.is_empty() {
        return Err(error!("its index lists no image"));
    }
    Err(wanted.not_among(offered))
}
