//! Turns an image's manifest into a pin, which also says how each layer is to be read.

use oci_spec::image::{ANNOTATION_TITLE, ANNOTATION_VERSION};

use super::select::{Documents, LayerManifest};
use crate::build::lock::{Pin, PinnedFile};
use crate::image::format::oci;
use crate::support::digest::{Checksum, Sha256};
use crate::support::error::{Result, error};

/// Docker and containerd give the whole name here, and only the tag in the standard annotation.
pub const FULL_NAME: &str = "io.containerd.image.name";
/// oras sets this annotation to `true` on a layer into which it packed a directory.
const ORAS_UNPACK: &str = "io.deis.oras.content.unpack";

/// `digest` is that of the document which the name led to, and which may be an index.
pub fn pin(
    name: &str,
    digest: Sha256,
    tag: Option<&str>,
    manifest: &LayerManifest,
    documents: &Documents<'_>,
) -> Result<Pin> {
    let Some(layers) = &manifest.layers else {
        return Err(error!("the manifest of {name} has no list of layers")
            .hint("save or push the image again, with a current tool"));
    };
    let mut titles = layers
        .iter()
        .filter_map(|layer| annotation(layer.annotations(), ANNOTATION_TITLE));
    let runtime_ignores_titles =
        titles.next().is_some() && manifest.is_container_image(documents)?;
    let mut files = Vec::new();
    for layer in layers {
        let mut file = pinned_layer(name, oci::checksum(layer)?);
        let media_type = layer.media_type().to_string();
        let is_tar = media_type.contains("tar") && !media_type.contains("encrypted");
        match annotation(layer.annotations(), ANNOTATION_TITLE) {
            None if is_tar => {}
            Some(_) if is_tar && runtime_ignores_titles => {}
            Some(title) => {
                file.title = Some(title.to_owned());
                file.whole = annotation(layer.annotations(), ORAS_UNPACK) != Some("true");
            }
            None => {
                let digest = layer.digest();
                return Err(error!(
                    "the layer {digest} of {name} has the type `{media_type}`, and is no plain tar"
                )
                .hint("nodegraft takes tar layers, and other layers that have a file name in their `title` annotation"));
            }
        }
        files.push(file);
    }
    let version = annotation(&manifest.annotations, ANNOTATION_VERSION)
        .or(tag.filter(|tag| *tag != "latest"));
    Ok(Pin {
        version: version.map(str::to_owned),
        image: Some(format!("{name}@{digest:?}")),
        files,
    })
}

pub fn pinned_layer(name: &str, checksum: Checksum) -> PinnedFile {
    PinnedFile::new(format!("{name}@{:?}", checksum.sha256), checksum)
}

pub fn annotation<'a>(annotations: &'a Option<oci::Annotations>, key: &str) -> Option<&'a str> {
    annotations.as_ref()?.get(key).map(String::as_str)
}
