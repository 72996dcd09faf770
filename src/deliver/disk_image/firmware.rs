//! UEFI firmware, found through the descriptors that distributions install for QEMU.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::support::arch::Arch;
use crate::support::disk;

/// A descriptor hides those of its name in the earlier directories.
const DIRECTORIES: [&str; 2] = ["/usr/share/qemu/firmware", "/etc/qemu/firmware"];
/// Firmware with one of these may refuse a disk that is not signed, or needs another kind of machine.
const UNWANTED_FEATURES: [&str; 3] = ["enrolled-keys", "requires-smm", "secure-boot"];

#[derive(Deserialize)]
pub struct Uefi {
    #[serde(rename = "executable")]
    pub code: Flash,
    #[serde(rename = "nvram-template")]
    pub variables: Flash,
}

#[derive(Deserialize)]
pub struct Flash {
    pub filename: PathBuf,
    pub format: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Descriptor {
    interface_types: Vec<String>,
    mapping: Uefi,
    targets: Vec<Target>,
    features: Vec<String>,
}

#[derive(Deserialize)]
struct Target {
    architecture: String,
}

impl Uefi {
    pub fn find(arch: Arch) -> Option<Self> {
        let files = DIRECTORIES
            .iter()
            .flat_map(|directory| disk::list(Path::new(directory)).unwrap_or_default());
        let by_name: BTreeMap<_, _> = files
            .map(|file| (file.file_name().map(ToOwned::to_owned), file))
            .collect();
        // Descriptors of other kinds of firmware have other keys, and are passed over.
        let read = |file| serde_json::from_slice::<Descriptor>(&fs::read(file).ok()?).ok();
        let mut descriptors = by_name.into_values().filter_map(read);
        Some(descriptors.find(|found| found.suits(arch))?.mapping)
    }
}

impl Descriptor {
    fn suits(&self, arch: Arch) -> bool {
        let is_for_arch = |target: &Target| target.architecture == arch.kernel_name();
        let is_unwanted = |feature: &String| UNWANTED_FEATURES.contains(&feature.as_str());
        self.interface_types.iter().any(|kind| kind == "uefi")
            && self.targets.iter().any(is_for_arch)
            && !self.features.iter().any(is_unwanted)
    }
}
