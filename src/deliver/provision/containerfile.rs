//! A Containerfile that lays the overlay image over a bootable container image.

use super::delivery::Delivery;
use super::files::GeneratedFile;
use super::site::Site;

const NAME: &str = "Containerfile";

pub fn local(delivery: &Delivery<'_>) -> Vec<GeneratedFile> {
    if !has_overlay(delivery) {
        return Vec::new();
    }
    let usage = "#   podman build --build-arg BASE=IMAGE --file install/Containerfile .
# Run it in the directory that holds oci/. For Docker, push that image and name it in OVERLAY.";
    vec![GeneratedFile::new(
        NAME,
        None,
        text(delivery, usage, "oci:oci"),
    )]
}

pub fn published(delivery: &Delivery<'_>, site: &Site) -> Vec<GeneratedFile> {
    match &site.image {
        Some(overlay) if has_overlay(delivery) => {
            let name = delivery.file_name(NAME);
            let usage = format!("#   podman build --build-arg BASE=IMAGE --file {name} .");
            vec![GeneratedFile::new(
                name,
                None,
                text(delivery, &usage, overlay),
            )]
        }
        _ => Vec::new(),
    }
}

fn has_overlay(delivery: &Delivery<'_>) -> bool {
    let mut artifacts = delivery.manifest.artifacts.iter();
    artifacts.any(|artifact| artifact.path.starts_with("oci/"))
}

fn text(delivery: &Delivery<'_>, usage: &str, overlay: &str) -> String {
    let title = delivery.title();
    format!(
        "# Adds {title} to a bootc image, or to any image that becomes a node's root:
{usage}
ARG BASE
ARG OVERLAY={overlay}
FROM ${{OVERLAY}} AS overlay
FROM ${{BASE}}
COPY --from=overlay / /
"
    )
}
