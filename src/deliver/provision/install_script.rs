//! `install.sh`: the installer, with the facts of one build.

use super::{Delivery, File, Image, Site};
use crate::support::error::{Result, error};
use crate::wiring::installer::{ImageFacts, Reader, script};

pub const NAME: &str = "install.sh";

pub fn local(delivery: &Delivery<'_>) -> Result<Vec<File>> {
    if delivery.images.is_empty() {
        return Ok(Vec::new());
    }
    let images = delivery.images.iter().map(|image| facts(delivery, image));
    let images = images.collect::<Result<Vec<_>>>()?;
    let text = script(&delivery.manifest.name, &images, &Reader::Person);
    Ok(vec![File::new(NAME, None, text)])
}

/// One for each image, so that publishing another architecture later changes none.
pub fn published(delivery: &Delivery<'_>, site: &Site) -> Result<Vec<File>> {
    delivery.for_each_image(|image| Ok(image.file(NAME, published_script(delivery, site, image)?)))
}

pub fn published_script(
    delivery: &Delivery<'_>,
    site: &Site,
    image: &Image<'_>,
) -> Result<Vec<u8>> {
    if let Some(kept) = site.installers.get(&image.arch) {
        return Ok(kept.clone());
    }
    let images = [facts(delivery, image)?];
    Ok(script(&delivery.manifest.name, &images, &Reader::Person).into())
}

fn facts<'a>(delivery: &'a Delivery<'_>, image: &Image<'_>) -> Result<ImageFacts<'a>> {
    let built = &image.artifact.path;
    let bare = built.rsplit('/').next().unwrap_or(built);
    Ok(ImageFacts {
        arch: image.arch,
        sha256: image.sha256(),
        root_hash: image.unsigned_root_hash(),
        certificate: image.certificate(),
        file_names: vec![
            format!("../{built}"),
            image.published_name(),
            built.clone(),
            bare.to_owned(),
        ],
        contents: (delivery.contents.get(&image.arch))
            .ok_or_else(|| error!("the contents of {built} are not known"))?,
    })
}
