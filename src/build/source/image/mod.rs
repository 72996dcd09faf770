//! The `image` source: a container image from a registry, an OCI layout or a saved archive.

mod flatten;
mod local;
mod pin;
mod select;

pub use flatten::flatten;
use local::LocalImages;
use pin::pin;
use select::{Documents, Wanted};

use super::{Remote, SourceContext};
use crate::build::lock::{Pin, PinnedFile};
use crate::image::format::oci;
use crate::image::store::Blob;
use crate::recipe::{ImagePlace, ImageSource};
use crate::remote::registry::Reference;
use crate::support::digest::Sha256;
use crate::support::error::{Context, Result};
use crate::support::{disk, text};

impl Remote for ImageSource {
    /// A local image is at hand, so its definition includes its digest, and the lock follows it.
    fn definition(&self, context: SourceContext<'_>) -> Result<serde_json::Value> {
        let image = match &self.place {
            ImagePlace::Registry(reference) => Some(reference.parse::<Reference>()?.to_string()),
            ImagePlace::Local(..) => self.resolve(context)?.image,
        };
        Ok(serde_json::json!({"image": image, "variant": self.variant}))
    }

    fn resolve(&self, context: SourceContext<'_>) -> Result<Pin> {
        let wanted = Wanted {
            arch: context.arch,
            variant: self.variant.as_deref(),
        };
        match &self.place {
            ImagePlace::Registry(reference) => resolve_remote(&reference.parse()?, wanted, context),
            ImagePlace::Local(path, tag) => LocalImages::open(path, context)?
                .resolve(tag.as_deref(), wanted)
                .context(|| format!("cannot use the image in {}", path.resolved.display())),
        }
    }

    fn fetch(&self, file: &PinnedFile, context: SourceContext<'_>) -> Result<Blob> {
        match &self.place {
            ImagePlace::Registry(reference) => {
                context.registry.blob(&reference.parse()?, file.checksum())
            }
            ImagePlace::Local(path, _) => {
                LocalImages::open(path, context)?.import(file.checksum(), context.store)
            }
        }
    }
}

fn resolve_remote(
    reference: &Reference,
    wanted: Wanted<'_>,
    context: SourceContext<'_>,
) -> Result<Pin> {
    let registry = context.registry;
    let top = registry.manifest(reference)?.document.bytes;
    let documents = Documents {
        manifest: &|sha256| Ok(registry.manifest(&reference.at(sha256))?.document.bytes),
        config: &|checksum| {
            let blob = registry.blob(reference, checksum)?;
            text::read_limited(disk::open(&blob.path)?, oci::DOCUMENT_LIMIT)
        },
    };
    let manifest = select::image(&top, wanted, &documents)
        .context(|| format!("cannot use the image {reference}"))?;
    let (name, tag) = (
        reference.name(),
        reference.tag.as_ref().map(ToString::to_string),
    );
    pin(
        &name,
        Sha256::of(&top),
        tag.as_deref(),
        &manifest,
        &documents,
    )
}
