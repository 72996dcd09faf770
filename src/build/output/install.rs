//! `install/`: the provisioning files that need no address.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::Build;
use crate::deliver::provision::{Delivery, Sysext, local_files};
use crate::extension::manifest::Artifact;
use crate::extension::staging::Staging;
use crate::support::disk;
use crate::support::error::{Result, error};
use crate::wiring::Contents;

/// These files name the sysexts' digests, so they are written in a later round.
pub fn write(build: Build<'_>, directory: &Staging) -> Result<Vec<Artifact>> {
    let read = |sysext: &Sysext<'_>| {
        let mut images = build.images.iter();
        let image = images
            .find(|image| image.base.arch == sysext.arch)
            .ok_or_else(|| error!("no tree was built for {}", sysext.arch))?;
        Contents::of_tree(&image.tree, &build.manifest.name)
    };
    let mut artifacts = Vec::new();
    for (kind, file) in local_files(&Delivery::of(build.manifest, read)?)? {
        let path = format!("install/{}", file.name);
        let checksum = directory.write(&path, &file.bytes)?;
        if path.ends_with(".sh") {
            fs::set_permissions(
                directory.path(&path),
                Permissions::from_mode(disk::masked(0o755)),
            )
            .map_err(|cause| directory.write_failure(&path, cause))?;
        }
        artifacts.push(Artifact::new(kind.name(), path, file.arch, checksum));
    }
    Ok(artifacts)
}
