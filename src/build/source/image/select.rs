//! Finding the image for one platform, in OCI's or Docker's documents.

use std::collections::BTreeSet;
use std::fmt;

use oci_spec::image::{ImageIndex, ImageManifest};
use serde::Deserialize;

use crate::image::format::oci;
use crate::support::arch::Arch;
use crate::support::digest::{Checksum, Sha256};
use crate::support::error::{Context, Error, Result, error};
use crate::support::text;

/// Far more than any real index needs, and a bound on one that is built to waste time.
const MAX_DOCUMENTS: usize = 64;

#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    pub arch: Arch,
    pub variant: Option<&'a str>,
}

/// Where verified documents come from.
pub struct Documents<'a> {
    pub manifest: &'a dyn Fn(Sha256) -> Result<Vec<u8>>,
    pub config: &'a dyn Fn(Checksum) -> Result<Vec<u8>>,
}

/// As an index and an image's config both state it.
#[derive(Deserialize)]
pub struct Platform {
    #[serde(default)]
    os: String,
    #[serde(default)]
    architecture: String,
    variant: Option<String>,
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.os, self.architecture)?;
        self.variant
            .iter()
            .filter(|variant| !variant.is_empty())
            .try_for_each(|variant| write!(f, "/{variant}"))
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

    /// A variant's number; empty for what every CPU of the architecture runs.
    fn level(self, variant: Option<&str>) -> &str {
        match (
            self.arch,
            variant
                .unwrap_or_default()
                .trim_start_matches(['v', 'V'])
                .trim_end_matches(".0"),
        ) {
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

/// The first manifest that suits, at or below the document `top`.
pub fn image(top: &[u8], wanted: Wanted<'_>, documents: &Documents<'_>) -> Result<ImageManifest> {
    let mut offered = BTreeSet::new();
    let mut accepts = |platform: Platform| {
        offered.insert(platform.to_string());
        wanted.accepts(&platform)
    };
    // Each document still to try, the next last, and whether an index has vouched for its platform.
    let mut ahead = vec![(None, false)];
    for _ in 0..MAX_DOCUMENTS {
        let Some((sha256, is_vouched)) = ahead.pop() else {
            break;
        };
        let bytes = sha256.map_or_else(|| Ok(top.to_vec()), documents.manifest)?;
        let json: serde_json::Value =
            serde_json::from_slice(&bytes).context(|| "a manifest is not JSON")?;
        if json.get("manifests").is_some() {
            let index: ImageIndex =
                serde_json::from_value(json).context(|| "its index is not valid")?;
            for entry in index.manifests().iter().rev() {
                let media_type = entry.media_type().to_string();
                let platform: Option<Platform> =
                    serde_json::from_value(serde_json::to_value(entry.platform())?)?;
                let is_stated = platform.is_some();
                if (media_type.contains("manifest") || media_type.contains("index"))
                    && platform.is_none_or(&mut accepts)
                {
                    ahead.push((Some(oci::checksum(entry)?.sha256), is_stated));
                }
            }
            continue;
        }
        let manifest: ImageManifest = serde_json::from_value(json)
            .context(|| "its manifest is neither OCI's nor Docker's schema 2")
            .hint("copy the image with a current tool, such as `skopeo copy`")?;
        let config = manifest.config();
        let states_platform = ["image.config.v1", "container.image.v1"]
            .iter()
            .any(|kind| config.media_type().to_string().contains(kind));
        if is_vouched
            || !states_platform
            || accepts(serde_json::from_slice(&(documents.config)(
                oci::checksum(config)?,
            )?)?)
        {
            return Ok(manifest);
        }
    }
    offered.remove("unknown/unknown");
    Err(wanted.not_among(offered))
}
