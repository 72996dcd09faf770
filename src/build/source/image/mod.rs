//! The `image` source: a container image from a registry, an OCI layout or a saved archive.

mod flatten;
mod local;
mod select;

use oci_spec::image::{ANNOTATION_TITLE, ANNOTATION_VERSION, Descriptor, ImageManifest};

pub use flatten::flatten;

use super::{Remote, Setting};
use crate::build::lock::{Pin, PinnedFile};
use crate::image::format::oci;
use crate::image::store::Blob;
use crate::recipe::{ImagePlace, ImageSource};
use crate::remote::registry::Reference;
use crate::support::digest::{Checksum, Sha256};
use crate::support::error::{Context, Result, error};
use crate::support::text;

impl Remote for ImageSource {
    /// A local image is at hand, so its definition includes its digest, and the lock follows it.
    fn definition(&self, setting: Setting<'_>) -> Result<serde_json::Value> {
        let image = match &self.place {
            ImagePlace::Registry(reference) => Some(reference.parse::<Reference>()?.to_string()),
            ImagePlace::Local(..) => self.resolve(setting)?.image,
        };
        Ok(serde_json::json!({"image": image, "variant": self.variant}))
    }

    fn resolve(&self, setting: Setting<'_>) -> Result<Pin> {
        let wanted = select::Wanted {
            arch: setting.arch,
            variant: self.variant.as_deref(),
        };
        match &self.place {
            ImagePlace::Registry(reference) => resolve_remote(&reference.parse()?, wanted, setting),
            ImagePlace::Local(path, tag) => local::Images::open(path, setting)?
                .resolve(tag.as_deref(), wanted)
                .context(|| format!("cannot use the image in {}", path.resolved.display())),
        }
    }

    fn fetch(&self, file: &PinnedFile, setting: Setting<'_>) -> Result<Blob> {
        match &self.place {
            ImagePlace::Registry(reference) => {
                setting.registry.blob(&reference.parse()?, file.checksum())
            }
            ImagePlace::Local(path, _) => {
                local::Images::open(path, setting)?.import(file.checksum(), setting.store)
            }
        }
    }
}

fn resolve_remote(
    reference: &Reference,
    wanted: select::Wanted<'_>,
    setting: Setting<'_>,
) -> Result<Pin> {
    let registry = setting.registry;
    let top = registry.manifest(reference)?.document.bytes;
    let documents = select::Documents {
        manifest: &|sha256| Ok(registry.manifest(&reference.at(sha256))?.document.bytes),
        config: &|checksum| {
            text::read_limited(
                crate::support::disk::open(&registry.blob(reference, checksum)?.path)?,
                oci::DOCUMENT_LIMIT,
            )
        },
    };
    let manifest = select::image(&top, wanted, &documents)
        .context(|| format!("cannot use the image {reference}"))?;
    pin(
        &reference.name(),
        Sha256::of(&top),
        reference.tag.as_ref().map(ToString::to_string).as_deref(),
        &manifest,
    )
}

/// `digest` is what the name led to, which may be an index.
fn pin(name: &str, digest: Sha256, tag: Option<&str>, manifest: &ImageManifest) -> Result<Pin> {
    let version = annotation(manifest.annotations(), ANNOTATION_VERSION)
        .or(tag.filter(|tag| *tag != "latest"));
    let layer = |layer: &Descriptor| {
        let title = annotation(layer.annotations(), ANNOTATION_TITLE);
        let media_type = layer.media_type().to_string();
        if title.is_none() && (!media_type.contains("tar") || media_type.contains("encrypted")) {
            return Err(error!("the layer {} of {name} has the type `{media_type}`, and is no plain tar", layer.digest())
                .hint("nodegraft takes tar layers, and other layers that have a file name in their `title` annotation"));
        }
        Ok(PinnedFile {
            title: title.map(str::to_owned),
            ..pinned_layer(name, oci::checksum(layer)?)
        })
    };
    Ok(Pin {
        version: version.map(str::to_owned),
        image: Some(format!("{name}@{digest:?}")),
        files: manifest.layers().iter().map(layer).collect::<Result<_>>()?,
    })
}

fn pinned_layer(name: &str, checksum: Checksum) -> PinnedFile {
    PinnedFile::new(format!("{name}@{:?}", checksum.sha256), checksum)
}

fn annotation<'a>(annotations: &'a Option<oci::Annotations>, key: &str) -> Option<&'a str> {
    annotations.as_ref()?.get(key).map(String::as_str)
}
