//! The DaemonSet that brings an extension to a running cluster: its image and its manifests.

mod image;
mod layer;
mod objects;

use std::io::Write;
use std::num::NonZeroU16;
use std::path::Path;

use image::Image;
use objects::Action;

use crate::extension::manifest::Manifest;
use crate::image::format::oci;
use crate::remote::registry::{Client, Reference, Tag};
use crate::support::error::{Context, Result};
use crate::support::names::Labels;

/// What the published name of the image's archive ends in.
pub const ARCHIVE: &str = "daemonset.oci.tar";
/// Keeps the image apart from the overlay image, which has the same repository.
const TAG_SUFFIX: &str = "-daemonset";
/// With the suffix, as long as a tag may be.
const TAG_STEM: usize = 128 - TAG_SUFFIX.len();

pub struct Options {
    /// Only nodes with all of these labels take part.
    pub pool: Labels,
    pub at_once: NonZeroU16,
}

pub struct Rollout<'a> {
    /// With the tag and the digest.
    pub reference: Reference,
    tag: Tag,
    image: Image,
    manifest: &'a Manifest,
    options: &'a Options,
}

impl<'a> Rollout<'a> {
    /// For an output folder. `None` if its nodes take no sysext through `install.sh`.
    pub fn of(
        folder: &Path,
        manifest: &'a Manifest,
        repository: &Reference,
        options: &'a Options,
    ) -> Result<Option<Self>> {
        let image = Image::of(folder, manifest).context(|| "cannot make the DaemonSet's image")?;
        let Some(image) = image else {
            return Ok(None);
        };
        let stem = match &repository.tag {
            Some(tag) => tag.to_string(),
            None => oci::tag(manifest.version.as_ref()),
        };
        let tag: Tag = format!("{stem:.TAG_STEM$}{TAG_SUFFIX}").parse()?;
        let mut reference = repository.tagged(tag.clone());
        reference.digest = Some(image.digest());
        Ok(Some(Self {
            reference,
            tag,
            image,
            manifest,
            options,
        }))
    }

    /// What each file's published name ends in, and its text.
    pub fn manifests(&self) -> Result<[(&'static str, String); 2]> {
        Ok([
            ("daemonset.yaml", objects::yaml(self, Action::Install)?),
            (
                "daemonset-remove.yaml",
                objects::yaml(self, Action::Remove)?,
            ),
        ])
    }

    pub fn write_archive(&self, out: impl Write) -> Result<()> {
        let name = self.reference.at(self.image.digest());
        self.image.write_archive(&name, &self.tag, out)
    }

    pub fn push(&self, registry: &Client<'_>) -> Result<()> {
        (registry.writer(&self.reference))
            .and_then(|repository| self.image.push(&repository, &self.tag))
            .context(|| format!("cannot push to {}", self.reference.name()))
    }
}
