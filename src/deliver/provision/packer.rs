//! A Packer template that bakes an AMI with `install.sh`.

use super::delivery::Delivery;
use super::files::GeneratedFile;

const TEMPLATE: &str = include_str!("../../../overlays/install/packer.pkr.hcl");

/// No name or version has a character that is special to HCL or the shell.
pub fn local(delivery: &Delivery<'_>) -> Vec<GeneratedFile> {
    let Some(sysext) = delivery.sysexts.first() else {
        return Vec::new();
    };
    let file = sysext.artifact.path.rsplit('/').next().unwrap_or_default();
    let text = TEMPLATE
        .replace("@TITLE@", &delivery.title())
        .replace("@NAME@", &delivery.manifest.name)
        .replace("@ARCH@", sysext.arch.name())
        .replace("@FILE@", file);
    vec![GeneratedFile::new("packer.pkr.hcl", None, text)]
}
