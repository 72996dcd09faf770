//! The DaemonSet that brings an extension to a running cluster: its image and its manifests.

mod image;
mod layer;
mod objects;
mod published;

use std::io::Write;
use std::path::Path;

use image::PodImage;
pub use objects::Options;
use objects::{Action, DaemonSetFacts};

use crate::deliver::transport::{guard_image_tag, is_version_tag};
use crate::extension::manifest::Manifest;
use crate::image::format::oci;
use crate::remote::registry::{Client, Reference, Tag};
use crate::support::error::{Context, Result};

/// The end of the published name of the image's archive, which all instances share.
pub const ARCHIVE: &str = "daemonset.oci.tar";
/// This suffix keeps the image apart from the overlay image, which has the same repository.
const TAG_SUFFIX: &str = "-daemonset";
/// A tag has at most 128 characters, the suffix included.
const TAG_STEM: usize = 128 - TAG_SUFFIX.len();

pub struct Rollout<'a> {
    /// The pods' image, with its tag and its digest.
    pub reference: Reference,
    tag: Tag,
    /// Whether the tag is made from the version, and so must not move.
    has_version_tag: bool,
    image: PodImage,
    manifest: &'a Manifest,
    options: &'a Options,
}

impl<'a> Rollout<'a> {
    /// Returns `None` for an output whose nodes take no sysext through `install.sh`.
    pub fn of(
        directory: &Path,
        manifest: &'a Manifest,
        repository: &Reference,
        options: &'a Options,
    ) -> Result<Option<Self>> {
        let image = PodImage::of(directory, manifest);
        let Some(image) = image.context(|| "cannot make the DaemonSet's image")? else {
            return Ok(None);
        };
        let stem = match &repository.tag {
            Some(tag) => tag.to_string(),
            None => oci::tag(manifest.version.as_ref()),
        };
        let has_version_tag = is_version_tag(&stem.parse()?, manifest.version.as_ref());
        let tag: Tag = format!("{stem:.TAG_STEM$}{TAG_SUFFIX}").parse()?;
        let mut reference = repository.tagged(tag.clone());
        reference.digest = Some(image.digest());
        Ok(Some(Self {
            reference,
            tag,
            has_version_tag,
            image,
            manifest,
            options,
        }))
    }

    /// Returns the end of the published name and the text of the file that installs, and then
    /// those of the file that removes.
    pub fn manifests(&self) -> Result<[(String, String); 2]> {
        let file = |action, stem: &str| -> Result<_> {
            let suffix = match &self.options.instance {
                Some(instance) => format!("{stem}.{instance}.yaml"),
                None => format!("{stem}.yaml"),
            };
            Ok((suffix, objects::yaml(self.facts(), action)?))
        };
        Ok([
            file(Action::Install, "daemonset")?,
            file(Action::Remove, "daemonset-remove")?,
        ])
    }

    /// Refuses to succeed a published DaemonSet that serves nodes which this one would not.
    pub fn check_replaces(&self, file_name: &str, published_yaml: &[u8]) -> Result<()> {
        published::check_reach(file_name, published_yaml, self.facts())
    }

    fn facts(&self) -> DaemonSetFacts<'_> {
        DaemonSetFacts {
            manifest: self.manifest,
            options: self.options,
            image: &self.image,
            reference: &self.reference,
        }
    }

    pub fn write_archive(&self, out: impl Write) -> Result<()> {
        let name = self.reference.at(self.image.digest());
        self.image.write_archive(&name, &self.tag, out)
    }

    /// Refuses a push that would move a version's tag, or drop an architecture from the tag.
    pub fn guard_tag(&self, registry: &Client<'_>) -> Result<()> {
        let guard = || {
            let repository = registry.writer(&self.reference)?;
            guard_image_tag(
                &repository,
                &self.tag,
                self.image.index(),
                self.has_version_tag,
            )
        };
        guard().context(|| self.cannot_push())
    }

    pub fn push(&self, registry: &Client<'_>) -> Result<()> {
        let push = || {
            let repository = registry.writer(&self.reference)?;
            repository.resending_lost(|| self.image.push(&repository, &self.tag))
        };
        push().context(|| self.cannot_push())
    }

    fn cannot_push(&self) -> String {
        format!("cannot push to {}", self.reference.name())
    }
}
