//! Where cosign keeps a manifest's signatures and attestations. Nothing here verifies them.

use std::collections::BTreeMap;

use oci_spec::image::{Descriptor, ImageManifest, MediaType};
use serde_json::json;

use super::document::Artifact;
use super::reference::ManifestName;
use super::repository::Repository;
use crate::image::format::oci::{self, Annotations, DOCUMENT_LIMIT, Document, checksum};
use crate::remote::sign::{Attachment, BUNDLE_TYPE, Place};
use crate::support::digest::Sha256;
use crate::support::error::Result;

const SIGNATURE_SUFFIX: &str = "sig";
/// How many of the newest signatures are fetched in each form.
const MOST_SIGNATURES: usize = 100;

impl Repository<'_> {
    /// Fetches the signatures in both of cosign's forms. A signature that cannot be read is only a
    /// warning, since another may be the one that is needed.
    pub(super) fn signatures(&self, subject: Sha256) -> Result<Vec<Attachment>> {
        let mut layers = Vec::new();
        let tagged = self.tagged_layers(subject, SIGNATURE_SUFFIX)?;
        for layer in tagged.into_iter().rev().take(MOST_SIGNATURES) {
            layers.push((Place::Tag(SIGNATURE_SUFFIX), layer));
        }
        let referrers = self.referrers(subject, BUNDLE_TYPE)?;
        // A bundle that is larger than a manifest may be holds an SBOM, and no image signature.
        let bundles = referrers
            .iter()
            .filter_map(|referrer| referrer.manifest.layers().first())
            .filter(|layer| layer.size() <= DOCUMENT_LIMIT);
        for layer in bundles.rev().take(MOST_SIGNATURES) {
            layers.push((Place::Referrer, layer.clone()));
        }
        let mut signatures = Vec::new();
        for (place, layer) in layers {
            match checksum(&layer).and_then(|stated| self.small_blob(stated, DOCUMENT_LIMIT)) {
                Ok(blob) => signatures.push(Attachment {
                    subject,
                    place,
                    media_type: layer.media_type().to_string(),
                    blob,
                    annotations: layer.annotations().clone().into_iter().flatten().collect(),
                }),
                Err(error) => {
                    let context = format!("cannot fetch the signature {}", layer.digest());
                    self.wire.progress.warn(&error.context(context));
                }
            }
        }
        Ok(signatures)
    }

    /// Adds signatures and attestations to those that `subject` has already.
    pub fn attach(&self, subject: &Descriptor, attachments: &[Attachment]) -> Result<()> {
        let mut by_suffix = BTreeMap::<_, Vec<_>>::new();
        for attachment in attachments {
            let blob = self.put_bytes(&attachment.blob)?;
            let mut layer = oci::descriptor(attachment.media_type.as_str().into(), blob)?;
            let annotations = attachment.annotations.clone().into_iter().collect();
            match attachment.place {
                Place::Referrer => {
                    self.put_artifact(&Artifact {
                        subject: Some(subject.clone()),
                        annotations,
                        ..Artifact::new(&attachment.media_type, vec![layer])
                    })?;
                }
                Place::Tag(suffix) => {
                    layer.set_annotations(Some(annotations));
                    by_suffix.entry(suffix).or_default().push(layer);
                }
            }
        }
        for (suffix, layers) in by_suffix {
            self.add_layers(checksum(subject)?.sha256, suffix, layers)?;
        }
        Ok(())
    }

    fn tagged_layers(&self, subject: Sha256, suffix: &str) -> Result<Vec<Descriptor>> {
        match self.manifest_if_any(&tag(subject, suffix)?)? {
            Some(found) => Ok(found.parse::<ImageManifest>()?.layers().clone()),
            None => Ok(Vec::new()),
        }
    }

    fn add_layers(&self, subject: Sha256, suffix: &str, mut new: Vec<Descriptor>) -> Result<()> {
        let mut layers = self.tagged_layers(subject, suffix)?;
        new.retain(|layer| !layers.contains(layer));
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
    }
}

fn tag(subject: Sha256, suffix: &str) -> Result<ManifestName> {
    format!("sha256-{subject}.{suffix}")
        .parse()
        .map(ManifestName::Tag)
}
