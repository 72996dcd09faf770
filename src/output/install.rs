//! `install/`: the provisioning files that need no address.

use super::{Build, Staging};
use crate::error::Result;
use crate::manifest::Artifact;
use crate::provision::Delivery;

/// Needs the sysexts' digests.
pub fn write(build: Build<'_>, folder: &Staging) -> Result<Vec<Artifact>> {
    let mut artifacts = Vec::new();
    for (kind, file) in Delivery::of(build.manifest)?.local()? {
        let path = format!("install/{}", file.name);
        let checksum = folder.write(&path, &file.bytes)?;
        artifacts.push(Artifact::new(kind, path, file.arch, checksum));
    }
    Ok(artifacts)
}
