//! A Packer template that bakes an AMI with `install.sh`.

use super::{Delivery, File};
use crate::support::error::Result;

const TEMPLATE: &str = include_str!("../../../overlays/install/packer.pkr.hcl");

/// No name or version has a character that is special to HCL or the shell.
pub fn local(delivery: &Delivery<'_>) -> Result<Vec<File>> {
    let Some(image) = delivery.images.first() else {
        return Ok(Vec::new());
    };
    let file = image.artifact.path.rsplit('/').next().unwrap_or_default();
    let text = TEMPLATE
        .replace("@TITLE@", &delivery.title())
        .replace("@NAME@", &delivery.manifest.name)
        .replace("@ARCH@", image.arch.name())
        .replace("@FILE@", file);
    Ok(vec![File::new("packer.pkr.hcl", None, text)])
}
