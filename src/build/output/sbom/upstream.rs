//! The projects whose downloads nodegraft recognizes, with the names that scanners have for them.

use crate::extension::manifest::{Input, Source};

pub struct Upstream {
    /// The start of the address of each of its releases' files.
    downloads: &'static str,
    /// The vendor and the product in the National Vulnerability Database.
    product: &'static str,
    pub supplier: &'static str,
    pub licence: &'static str,
    /// The Go module that its programs are built from, where they do not record that themselves.
    pub module: Option<&'static str>,
}

const KNOWN: [Upstream; 3] = [
    Upstream {
        downloads: "https://storage.googleapis.com/gvisor/releases/",
        product: "google:gvisor",
        supplier: "Google",
        licence: "Apache-2.0",
        module: Some("gvisor.dev/gvisor"),
    },
    Upstream {
        downloads: "https://github.com/containers/crun/releases/",
        product: "crun_project:crun",
        supplier: "The crun project",
        licence: "GPL-2.0-or-later AND LGPL-2.1-or-later",
        module: None,
    },
    Upstream {
        downloads: "https://github.com/NVIDIA/nvidia-container-toolkit/releases/",
        product: "nvidia:nvidia_container_toolkit",
        supplier: "NVIDIA",
        licence: "Apache-2.0",
        module: None,
    },
];

impl Upstream {
    pub fn of(input: &Input) -> Option<&'static Self> {
        let mut known = KNOWN.iter();
        known.find(|upstream| input.address.starts_with(upstream.downloads))
    }

    /// A CPE with no version would match every vulnerability of the product, so there is none then.
    pub fn cpe(&self, source: &Source) -> Option<String> {
        let version = source.version.as_deref()?;
        Some(cpe(self.product, version.trim_start_matches('v')))
    }
}

/// A CPE 2.3 name for one version of an application.
pub fn cpe(product: &str, version: &str) -> String {
    let mut escaped = String::new();
    for c in version.chars().filter(char::is_ascii_graphic) {
        if !c.is_ascii_alphanumeric() && !"._-".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    format!("cpe:2.3:a:{product}:{escaped}:*:*:*:*:*:*:*")
}
