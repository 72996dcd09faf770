//! The function that writes each kind of provisioning file.

use super::delivery::Delivery;
use super::files::GeneratedFile;
use super::profile::FileKind;
use super::site::Site;
use super::{
    cloud_init, containerfile, eks, ignition, install_script, kairos, kops, packer, sysupdate,
    talos,
};
use crate::support::error::Result;

/// Returns the files of a build's `install/` directory, which need no address.
pub fn local_files(delivery: &Delivery<'_>) -> Result<Vec<(FileKind, GeneratedFile)>> {
    let mut all = Vec::new();
    for &kind in &delivery.profile.distro.local {
        let files = match kind {
            FileKind::Installer => install_script::local(delivery)?,
            FileKind::Butane => ignition::local_butane(delivery)?,
            FileKind::Kops => kops::local(delivery)?,
            FileKind::Packer => packer::local(delivery),
            FileKind::Containerfile => containerfile::local(delivery),
            FileKind::Talos => talos::local(delivery)?,
            FileKind::Kairos => kairos::local(delivery)?,
            FileKind::Ignition | FileKind::CloudInit | FileKind::Eks | FileKind::Sysupdate => {
                continue;
            }
        };
        all.extend(files.into_iter().map(|file| (kind, file)));
    }
    Ok(all)
}

/// Returns the provisioning files of a published directory, which fetch from `site`.
pub fn published_files(
    delivery: &Delivery<'_>,
    site: &Site,
) -> Result<Vec<(FileKind, GeneratedFile)>> {
    let mut all = Vec::new();
    for &kind in &delivery.profile.distro.published {
        let files = match kind {
            FileKind::Installer => install_script::published(delivery, site)?,
            FileKind::Butane => ignition::published_butane(delivery, site)?,
            FileKind::Ignition => ignition::published(delivery, site)?,
            FileKind::CloudInit => cloud_init::published(delivery, site)?,
            FileKind::Eks => eks::published(delivery, site)?,
            FileKind::Kops => kops::published(delivery, site)?,
            FileKind::Containerfile => containerfile::published(delivery, site),
            FileKind::Talos => talos::published(delivery, site)?,
            FileKind::Kairos => kairos::published(delivery, site)?,
            FileKind::Sysupdate => sysupdate::published(delivery, site),
            FileKind::Packer => continue,
        };
        all.extend(files.into_iter().map(|file| (kind, file)));
    }
    Ok(all)
}
