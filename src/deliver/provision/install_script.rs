//! `install.sh`: the installer, with the facts of one build.

use super::delivery::{Delivery, Sysext};
use super::files::GeneratedFile;
use super::site::Site;
use crate::support::error::Result;
use crate::wiring::installer::{ImageFacts, Reader, script};

pub const NAME: &str = "install.sh";

pub fn local(delivery: &Delivery<'_>) -> Result<Vec<GeneratedFile>> {
    if delivery.sysexts.is_empty() {
        return Ok(Vec::new());
    }
    let images = delivery.sysexts.iter().map(|image| facts(delivery, image));
    let images = images.collect::<Result<Vec<_>>>()?;
    let text = script(&delivery.manifest.name, &images, &Reader::Person);
    Ok(vec![GeneratedFile::new(NAME, None, text)])
}

/// Each image has its own installer, so that publishing another architecture later changes none.
pub fn published(delivery: &Delivery<'_>, site: &Site) -> Result<Vec<GeneratedFile>> {
    delivery.for_each_sysext(|sysext| published_for(delivery, site, sysext))
}

pub fn published_for(
    delivery: &Delivery<'_>,
    site: &Site,
    sysext: &Sysext<'_>,
) -> Result<GeneratedFile> {
    Ok(sysext.program(site, NAME, text_for(delivery, sysext)?))
}

pub fn text_for(delivery: &Delivery<'_>, sysext: &Sysext<'_>) -> Result<String> {
    let images = [facts(delivery, sysext)?];
    Ok(script(&delivery.manifest.name, &images, &Reader::Person))
}

fn facts<'a>(delivery: &'a Delivery<'_>, image: &Sysext<'_>) -> Result<ImageFacts<'a>> {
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
        contents: delivery.contents(image)?,
    })
}
