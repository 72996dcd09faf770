//! Where cosign keeps a manifest's signatures and attestations. Nothing here judges them.

use std::collections::BTreeSet;

use oci_spec::image::{Descriptor, ImageManifest, MediaType};
use serde_json::json;

use super::document::Artifact;
use super::reference::Target;
use super::repository::Repository;
use crate::image::format::oci::{self, Annotations, DOCUMENT_LIMIT, Document, checksum};
use crate::remote::sign::{Attachment, BUNDLE_TYPE, Place};
use crate::support::digest::Sha256;
use crate::support::error::Result;

const SIGNATURES: &str = "sig";
/// Of each form, the newest so many are fetched.
const MOST: usize = 100;

impl Repository<'_> {
    /// Both forms. One that cannot be read is a warning, since another may do.
    pub(super) fn signatures(&self, subject: Sha256) -> Result<Vec<Attachment>> {
        let tagged = self.tagged_layers(subject, SIGNATURES)?.into_iter().rev();
        let bundles = self.referrers(subject, BUNDLE_TYPE)?.into_iter().rev();
        let bundles = bundles.filter_map(|referrer| referrer.manifest.layers().first().cloned());
        // What is larger than a manifest may be is an SBOM.
        let bundles = bundles.filter(|layer| layer.size() <= DOCUMENT_LIMIT);
        let layers = (tagged
            .take(MOST)
            .map(|layer| (Place::Tag(SIGNATURES), layer)))
        .chain(bundles.take(MOST).map(|layer| (Place::Referrer, layer)));
        let mut signatures = Vec::new();
        for (place, layer) in layers {
            match checksum(&layer).and_then(|it| self.small_blob(it, DOCUMENT_LIMIT)) {
                Ok(blob) => signatures.push(Attachment {
                    subject,
                    place,
                    media_type: layer.media_type().to_string(),
                    blob,
                    annotations: layer.annotations().clone().into_iter().flatten().collect(),
                }),
                Err(error) => {
                    let context = format!("cannot fetch the signature {}", layer.digest());
                    self.client.progress.warn(&error.context(context));
                }
            }
        }
        Ok(signatures)
    }

    /// Adds to what `subject` has already.
    pub fn attach(&self, subject: &Descriptor, attachments: &[Attachment]) -> Result<()> {
        let mut tagged = Vec::new();
        for attachment in attachments {
            let blob = self.put_bytes(&attachment.blob)?;
            let mut layer = oci::descriptor(attachment.media_type.as_str().into(), blob)?;
            let annotations = attachment.annotations.clone().into_iter().collect();
            match attachment.place {
                Place::Referrer => drop(self.put_artifact(&Artifact {
                    subject: Some(subject.clone()),
                    annotations,
                    ..Artifact::new(&attachment.media_type, vec![layer])
                })?),
                Place::Tag(suffix) => {
                    layer.set_annotations(Some(annotations));
                    tagged.push((suffix, layer));
                }
            }
        }
        for suffix in BTreeSet::from_iter(tagged.iter().map(|(suffix, _)| *suffix)) {
            let layers = tagged.iter().filter(|(its, _)| *its == suffix);
            self.add_layers(
                checksum(subject)?.sha256,
                suffix,
                layers.map(|(_, layer)| layer),
            )?;
        }
        Ok(())
    }

    fn tagged_layers(&self, subject: Sha256, suffix: &str) -> Result<Vec<Descriptor>> {
        match self.manifest_if_any(&tag(subject, suffix)?)? {
            Some(found) => Ok(found.parse::<ImageManifest>()?.layers().clone()),
            None => Ok(Vec::new()),
        }
    }

    fn add_layers<'a>(
        &self,
        subject: Sha256,
        suffix: &str,
        more: impl Iterator<Item = &'a Descriptor>,
    ) -> Result<()> {
        let mut layers = self.tagged_layers(subject, suffix)?;
        let new: Vec<_> = more
            .filter(|layer| !layers.contains(layer))
            .cloned()
            .collect();
        if new.is_empty() {
            return Ok(());
        }
        layers.extend(new);
        let diff_ids: Vec<_> = layers.iter().map(Descriptor::digest).collect();
        let rootfs = json!({"type": "layers", "diff_ids": diff_ids});
        let config = json!({"architecture": "", "os": "", "config": {}, "rootfs": rootfs});
        let config = Document::new(MediaType::ImageConfig, &config)?;
        self.put_bytes(&config.bytes)?;
        let manifest = Document::manifest(config.descriptor()?, layers, Annotations::new())?;
        self.send_manifest(&tag(subject, suffix)?, &manifest)
            .map(drop)
    }
}

fn tag(subject: Sha256, suffix: &str) -> Result<Target> {
    format!("sha256-{subject}.{suffix}")
        .parse()
        .map(Target::Tag)
}
