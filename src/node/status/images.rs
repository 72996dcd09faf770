//! Whether containerd has the container images that an extension carries.

use std::path::Path;

use crate::extension::manifest::Manifest;
use crate::node::systemd::ask;
use crate::support::error::{Context, Result};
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
    let (script, socket) = (carried::script(), socket.to_string_lossy());
    let arguments = [
        "-c",
        &script,
        "images.sh",
        "status",
        &manifest.name,
        &socket,
    ];
    let faults = ask("/bin/sh", &arguments).context(|| "cannot ask containerd for its images")?;
    Ok(faults.lines().map(String::from).collect())
}
