//! `install/`: the provisioning files that need no address.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::{Build, Staging};
use crate::deliver::provision::Delivery;
use crate::extension::manifest::Artifact;
use crate::support::error::Result;

/// Needs the sysexts' digests.
pub fn write(build: Build<'_>, folder: &Staging) -> Result<Vec<Artifact>> {
    let mut artifacts = Vec::new();
    for (kind, file) in Delivery::of(build.manifest)?.local()? {
        let path = format!("install/{}", file.name);
        let checksum = folder.write(&path, &file.bytes)?;
        if path.ends_with(".sh") {
            fs::set_permissions(folder.path(&path), Permissions::from_mode(0o755))
                .map_err(|cause| folder.write_failure(&path, cause))?;
        }
        artifacts.push(Artifact::new(kind, path, file.arch, checksum));
    }
    Ok(artifacts)
}
