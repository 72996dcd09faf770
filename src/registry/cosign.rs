//! Where cosign keeps a manifest's signatures. Nothing here judges them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use oci_spec::image::{Descriptor, ImageManifest, MediaType};
use serde_json::{Value, json};

use super::document::{self, Artifact, annotation, checksum};
use super::reference::Target;
use super::repository::Repository;
use crate::digest::Sha256;
use crate::error::Result;
use crate::format::oci::{self, Annotations, Document};

const BUNDLE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";
const SIMPLE_PAYLOAD: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
const SIGNATURE_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
/// A bundle may hold a whole SBOM.
const BUNDLE_LIMIT: u64 = 64 << 20;

/// All that vouches for one manifest.
#[derive(Clone, Debug, Default)]
pub struct Signatures {
    /// cosign 2's form, under the tag `sha256-HEX.sig`.
    pub simple: Vec<SimpleSignature>,
    /// cosign 3's form: Sigstore bundles as referrers, signatures and attestations alike.
    pub bundles: Vec<Vec<u8>>,
}

#[derive(Clone, Debug)]
pub struct SimpleSignature {
    pub payload: Vec<u8>,
    /// Over the payload, in base64.
    pub signature: String,
}

impl Repository<'_> {
    pub fn signatures(&self, subject: Sha256) -> Result<Signatures> {
        let mut signatures = Signatures::default();
        for layer in self.simple_layers(subject)? {
            if let Some(signature) = annotation(layer.annotations(), SIGNATURE_ANNOTATION) {
                signatures.simple.push(SimpleSignature {
                    payload: self.small_blob(checksum(&layer)?, document::LIMIT)?,
                    signature: signature.to_owned(),
                });
            }
        }
        for referrer in self.referrers(subject, BUNDLE)? {
            if let Some(layer) = referrer.manifest.layers().first() {
                let bundle = self.small_blob(checksum(layer)?, BUNDLE_LIMIT)?;
                signatures.bundles.push(bundle);
            }
        }
        Ok(signatures)
    }

    /// Adds to the signatures that are there.
    pub fn put_signatures(&self, subject: &Descriptor, signatures: &Signatures) -> Result<()> {
        if !signatures.simple.is_empty() {
            self.put_simple(checksum(subject)?.sha256, &signatures.simple)?;
        }
        for bundle in &signatures.bundles {
            let layer = oci::descriptor(BUNDLE.into(), self.put_bytes(bundle)?)?;
            self.put_artifact(&Artifact {
                subject: Some(subject.clone()),
                annotations: bundle_annotations(bundle).unwrap_or_default(),
                ..Artifact::new(BUNDLE, vec![layer])
            })?;
        }
        Ok(())
    }

    fn simple_layers(&self, subject: Sha256) -> Result<Vec<Descriptor>> {
        match self.manifest_if_any(&simple_tag(subject)?)? {
            Some(found) => Ok(found.parse::<ImageManifest>()?.layers().clone()),
            None => Ok(Vec::new()),
        }
    }

    fn put_simple(&self, subject: Sha256, signatures: &[SimpleSignature]) -> Result<()> {
        let mut layers = self.simple_layers(subject)?;
        let known = layers.len();
        for SimpleSignature { payload, signature } in signatures {
            let mut layer = oci::descriptor(SIMPLE_PAYLOAD.into(), self.put_bytes(payload)?)?;
            layer.set_annotations(Some(
                [(SIGNATURE_ANNOTATION.into(), signature.clone())].into(),
            ));
            if !layers.contains(&layer) {
                layers.push(layer);
            }
        }
        if layers.len() == known {
            return Ok(());
        }
        let diff_ids: Vec<_> = layers.iter().map(Descriptor::digest).collect();
        let rootfs = json!({"type": "layers", "diff_ids": diff_ids});
        let config = json!({"architecture": "", "os": "", "config": {}, "rootfs": rootfs});
        let config = Document::new(MediaType::ImageConfig, &config)?;
        self.put_bytes(&config.bytes)?;
        let manifest = Document::manifest(config.descriptor()?, layers, Annotations::new())?;
        self.send_manifest(&simple_tag(subject)?, &manifest)
            .map(drop)
    }
}

fn simple_tag(subject: Sha256) -> Result<Target> {
    format!("sha256-{subject}.sig").parse().map(Target::Tag)
}

/// They let a reader choose among bundles without fetching them.
fn bundle_annotations(bundle: &[u8]) -> Option<Annotations> {
    let bundle: Value = serde_json::from_slice(bundle).ok()?;
    let payload = STANDARD.decode(bundle.pointer("/dsseEnvelope/payload")?.as_str()?);
    let statement: Value = serde_json::from_slice(&payload.ok()?).ok()?;
    let annotations = [
        ("content", "dsse-envelope"),
        ("predicateType", statement.get("predicateType")?.as_str()?),
    ];
    Some(
        annotations
            .map(|(key, value)| (format!("dev.sigstore.bundle.{key}"), value.into()))
            .into(),
    )
}
