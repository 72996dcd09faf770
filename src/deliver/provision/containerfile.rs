//! A Containerfile that lays the overlay image over a bootable container image.

use super::{Delivery, File, Site};
use crate::support::error::Result;

const NAME: &str = "Containerfile";

pub fn local(delivery: &Delivery<'_>) -> Result<Vec<File>> {
    let usage = "#   podman build --build-arg BASE=IMAGE --file install/Containerfile .
# Run it in the folder that holds oci/. For Docker, push that image and name it in OVERLAY.";
    let file = || File::new(NAME, None, text(delivery, usage, "oci:oci"));
    Ok(Vec::from_iter(delivery.has_overlay().then(file)))
}

pub fn published(delivery: &Delivery<'_>, site: &Site) -> Result<Vec<File>> {
    let name = delivery.file_name(NAME);
    let usage = format!("#   podman build --build-arg BASE=IMAGE --file {name} .");
    let overlay = site.image.as_ref().filter(|_| delivery.has_overlay());
    let file = overlay.map(|overlay| File::new(name, None, text(delivery, &usage, overlay)));
    Ok(Vec::from_iter(file))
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
