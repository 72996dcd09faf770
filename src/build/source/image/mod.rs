//! The `image` source: a container image from a registry, an OCI layout or a saved archive.

pub mod carried;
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
use crate::recipe::{FileOrigin, ImagePlace, ImageSource, SourceDefinition};
use crate::remote::registry::Reference;
use crate::support::digest::Sha256;
use crate::support::error::{Context, Result, error};
use crate::support::{disk, text};

impl Remote for ImageSource {
    /// A local image is at hand, so its definition includes its digest, and the lock follows it.
    fn definition(&self, context: SourceContext<'_>) -> Result<serde_json::Value> {
        let (image, saved_names) = match &self.place {
            ImagePlace::Registry(reference) => (
                Some(reference.parse::<Reference>()?.to_string()),
                Vec::new(),
            ),
            ImagePlace::Local(..) => {
                let pin = self.resolve(context)?;
                (pin.image.clone(), pin.names().to_vec())
            }
        };
        let mut definition = serde_json::json!({"image": image, "variant": self.variant});
        if self.is_carried {
            definition["carried_as"] = saved_names.into();
        }
        Ok(definition)
    }

    fn resolve(&self, context: SourceContext<'_>) -> Result<Pin> {
        let wanted = Wanted {
            arch: context.arch,
            variant: self.variant.as_deref(),
            is_carried: self.is_carried,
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
            // Only a manifest has names, and a registry does not serve it as a blob.
            ImagePlace::Registry(reference) if !file.names.is_empty() => {
                let reference = reference.parse::<Reference>()?.at(file.sha256);
                context.registry.manifest(&reference)?;
                context.store.blob(file.sha256)
            }
            ImagePlace::Registry(reference) => {
                context.registry.blob(&reference.parse()?, file.checksum())
            }
            ImagePlace::Local(path, _) => LocalImages::open(path, context)?.import(file.checksum()),
        }
    }
}

/// A source gives an image's files. Where the recipe asks for the image as one archive, it would get
/// one of those files under the archive's name.
pub fn refuse_as_archive(definition: &SourceDefinition, pin: &Pin) -> Result<()> {
    let names_an_archive = definition.files.iter().any(|rule| {
        let takes_all = matches!(rule.what, FileOrigin::Source { from: None, .. });
        takes_all && !rule.into_directory && ImagePlace::is_archive_name(rule.to.name())
    });
    let has_layers = pin.files.iter().any(|file| file.title.is_none());
    if has_layers && (names_an_archive || !definition.unpack) {
        return Err(error!(
            "an `image` source gives the files in a container image, and not the image"
        )
        .hint(
            "for pods to run it, list it in `host.images`; \
                     to take files from it, name them with `from`, and remove `unpack: false`",
        ));
    }
    Ok(())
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
    if wanted.is_carried {
        let digest = Sha256::of(&top);
        let references = [reference.clone(), reference.at(digest)];
        return carried::pin(&references, digest, &manifest, &documents, context.store);
    }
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
