//! Facts about the target system.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::arch::Arch;
use crate::tree::View;

/// The base of one recipe on one architecture.
#[derive(Clone)]
pub struct Base {
    pub arch: Arch,
    /// The profile's name, the root file system's `ID`, or `any`.
    pub distro: String,
    /// The recipe's `release`, or the root file system's `VERSION_ID`.
    pub release: Option<String>,
    /// The target's own files, where the recipe gives them.
    pub root: Option<Arc<dyn View>>,
    /// For a profile of a distribution that uses apt.
    pub apt: Option<AptProfile>,
    /// The extension-release fields that decide which nodes accept the image, such as `ID`.
    pub matches: BTreeMap<String, String>,
}

/// What a profile knows of its distribution's archive. It knows no address.
#[derive(Clone, Debug)]
pub struct AptProfile {
    /// os-release's `ID` on a machine that runs this distribution.
    pub id: String,
    /// The codename of the base's release, if the recipe names a release.
    pub codename: Option<String>,
    pub components: Vec<String>,
}
