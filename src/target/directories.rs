//! The directories that a node has before an image is merged.

use super::Base;
use crate::image::tree::{Entry, ImagePath};
use crate::support::error::Result;

/// What is a directory on most nodes, although a base without files cannot show it.
const STANDARD: [&str; 32] = [
    "/opt",
    "/opt/bin",
    "/opt/cni",
    "/opt/cni/bin",
    "/usr",
    "/usr/bin",
    "/usr/include",
    "/usr/lib",
    "/usr/lib/modules",
    "/usr/lib/systemd",
    "/usr/lib/systemd/system",
    "/usr/lib64",
    "/usr/libexec",
    "/usr/local",
    "/usr/local/bin",
    "/usr/local/lib",
    "/usr/local/sbin",
    "/usr/local/share",
    "/usr/sbin",
    "/usr/share",
    "/usr/share/doc",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/firmware",
    "/usr/lib/modprobe.d",
    "/usr/lib/modules-load.d",
    "/usr/lib/sysctl.d",
    "/usr/lib/sysusers.d",
    "/usr/lib/tmpfiles.d",
    "/usr/lib/udev",
    "/usr/lib/udev/rules.d",
    "/usr/share/man",
];

impl Base {
    pub fn has_directory(&self, path: &ImagePath) -> Result<bool> {
        Ok(match self.entry(path)? {
            Entry::Directory => true,
            Entry::Absent => self.root.is_none() && STANDARD.contains(&path.as_str()),
            Entry::File | Entry::Symlink(_) => false,
        })
    }
}
