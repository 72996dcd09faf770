//! A release stays what it was: a version's tag does not move, and no tag loses an architecture.

use std::collections::BTreeSet;

use oci_spec::image::{ANNOTATION_VERSION, ImageIndex, ImageManifest, MediaType};
use serde::Deserialize;

use super::listing;
use crate::extension::binding;
use crate::image::format::oci::{self, DOCUMENT_LIMIT, Document};
use crate::remote::registry::{ManifestName, RawManifest, Repository, Tag, annotation};
use crate::support::arch::Arch;
use crate::support::digest::Sha256;
use crate::support::error::{Context, Result, error};
use crate::support::names::Version;
use crate::support::text;

const DOCKER_CONFIG_TYPE: &str = "application/vnd.docker.container.image.v1+json";

/// What a push is about to put under a tag.
pub struct TagChange<'a> {
    pub tag: &'a Tag,
    pub digest: Sha256,
    pub architectures: BTreeSet<String>,
    /// Whether the tag is that of the version that is pushed.
    pub is_version_tag: bool,
}

/// What a tag names now.
#[derive(Default)]
struct TagContents {
    /// The version is known only for what nodegraft built.
    version: Option<Version>,
    architectures: BTreeSet<String>,
}

/// Whether `tag` is the version's own, with or without a leading `v`.
pub fn is_version_tag(tag: &Tag, version: Option<&Version>) -> bool {
    let (given, own) = (tag.to_string(), oci::tag(version));
    version.is_some() && given.trim_start_matches('v') == own.trim_start_matches('v')
}

/// Refuses to put an image index under `tag` if that would change a release.
pub fn guard_image_tag(
    repository: &Repository<'_>,
    tag: &Tag,
    index: &Document,
    is_version_tag: bool,
) -> Result<()> {
    let change = TagChange {
        tag,
        digest: Sha256::of(&index.bytes),
        architectures: index_architectures(&serde_json::from_slice(&index.bytes)?),
        is_version_tag,
    };
    change.guard(repository)
}

impl TagChange<'_> {
    /// Refuses the change if it moves a version's tag, or drops an architecture.
    pub fn guard(&self, repository: &Repository<'_>) -> Result<()> {
        let tag = self.tag;
        let cannot_read = || format!("cannot read what the tag {tag} names now");
        let current = repository.manifest_if_any(&ManifestName::Tag(tag.clone()));
        let Some(current) = current.context(cannot_read)? else {
            return Ok(());
        };
        if current.sha256 == self.digest {
            return Ok(());
        }
        let contents = TagContents::read(repository, &current)
            .context(cannot_read)
            .hint("to replace it whatever it is, add `--force`")?;
        let (old, new) = (current.sha256, self.digest);
        let digests = format!("it names sha256:{old}, and would name sha256:{new}");
        let lost = contents.architectures.difference(&self.architectures);
        let lost = text::printable(&text::list(lost));
        if !lost.is_empty() {
            return Err(error!("the tag {tag} would lose {lost}: {digests}").hint(
                "build every architecture that the tag has, or use another tag; `--force` drops it",
            ));
        }
        if self.is_version_tag || is_version_tag(tag, contents.version.as_ref()) {
            return Err(error!("the tag {tag} is a released version: {digests}")
                .hint("give the recipe a new `version` and use its tag; `--force` moves the tag"));
        }
        Ok(())
    }
}

impl TagContents {
    fn read(repository: &Repository<'_>, current: &RawManifest) -> Result<Self> {
        if current.is_index() {
            return Ok(Self::of_index(&current.parse()?));
        }
        if let Some(listing) = listing::parse(current) {
            let manifest = listing::fetch_manifest(repository, &listing::files(&listing)?)?;
            return Ok(Self {
                architectures: architecture_names(&manifest.architectures),
                version: manifest.version,
            });
        }
        Self::of_single_image(repository, &current.parse()?)
    }

    fn of_index(index: &ImageIndex) -> Self {
        // Other builders write a branch's name as the version, and a branch's tag may move.
        let is_overlay = annotation(index.annotations(), binding::ANNOTATION).is_some();
        let version = annotation(index.annotations(), ANNOTATION_VERSION).filter(|_| is_overlay);
        Self {
            version: version.and_then(|version| version.parse().ok()),
            architectures: index_architectures(index),
        }
    }

    fn of_single_image(repository: &Repository<'_>, image: &ImageManifest) -> Result<Self> {
        #[derive(Deserialize)]
        struct ImageConfig {
            #[serde(default)]
            architecture: String,
        }
        let config_type = image.config().media_type();
        if *config_type != MediaType::ImageConfig && config_type.as_ref() != DOCKER_CONFIG_TYPE {
            return Ok(Self::default());
        }
        let bytes = repository.small_blob(oci::checksum(image.config())?, DOCUMENT_LIMIT)?;
        let config: ImageConfig = serde_json::from_slice(&bytes)?;
        Ok(Self {
            version: None,
            architectures: known_architectures([config.architecture]),
        })
    }
}

pub fn architecture_names(architectures: &[Arch]) -> BTreeSet<String> {
    architectures.iter().map(Arch::to_string).collect()
}

fn index_architectures(index: &ImageIndex) -> BTreeSet<String> {
    let entries = index.manifests().iter();
    let platforms = entries.filter_map(|entry| entry.platform().as_ref());
    known_architectures(platforms.map(|platform| platform.architecture().to_string()))
}

/// BuildKit lists its attestations under the architecture `unknown`.
fn known_architectures(names: impl IntoIterator<Item = String>) -> BTreeSet<String> {
    let is_known = |name: &String| !name.is_empty() && name != "unknown";
    names.into_iter().filter(is_known).collect()
}
