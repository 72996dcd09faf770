//! Whether containerd has the container images that an extension carries.

use std::path::Path;
use std::process::Command;

use crate::extension::manifest::Manifest;
use crate::support::disk;
use crate::support::error::{Result, error};
use crate::wiring::carried;

/// Asks the script that imports them, so that this command and the installer agree.
pub fn problems(manifest: &Manifest, socket: &Path) -> Result<Vec<String>> {
    if manifest
        .sources
        .iter()
        .all(|source| source.names.is_empty())
    {
        return Ok(Vec::new());
    }
    let output = Command::new("/bin/sh")
        .args([
            "-c",
            &carried::script(),
            "images.sh",
            "status",
            &manifest.name,
        ])
        .arg(socket)
        .output()
        .map_err(|cause| disk::failure("run", "/bin/sh".as_ref(), cause))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(error!(
            "cannot ask containerd for its images: {}",
            said.trim()
        ));
    }
    let faults = String::from_utf8_lossy(&output.stdout);
    Ok(faults.lines().map(String::from).collect())
}
