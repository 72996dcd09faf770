//! Ties an image to the release that its packages were built for.
//!
//! The release is read from the pins, so a lock gives the same image on any building machine.

use super::repository::split_suite;
use crate::extension::manifest::Source;
use crate::support::error::Result;
use crate::target::{Base, Profile, Release};

/// The distribution and the release that a suite such as `trixie-security` belongs to.
pub fn release_of(suite: &str) -> Option<(&'static Profile, &'static Release)> {
    Profile::all().iter().find_map(|profile| {
        let mut releases = profile.releases.iter();
        let release = releases.find(|release| is_suite_of(suite, release))?;
        Some((profile, release))
    })
}

fn is_suite_of(suite: &str, release: &Release) -> bool {
    release.codename.as_deref() == Some(split_suite(suite).0)
}

/// The base with its packages' release, if it is a profile that names none. Of several releases,
/// the newest counts.
pub fn narrowed(base: &Base, sources: &[Source]) -> Result<Option<Base>> {
    if base.root.is_some() || base.release.is_some() {
        return Ok(None);
    }
    let has_packages_of = |release: &&Release| {
        let inputs = sources.iter().flat_map(|source| &source.inputs);
        let mut packages = inputs.filter_map(|input| input.package.as_ref());
        packages.any(|package| is_suite_of(&package.suite, release))
    };
    let newest = base.profile.releases.iter().rfind(has_packages_of);
    let Some(codename) = newest.and_then(|release| release.codename.as_deref()) else {
        return Ok(None);
    };
    Base::of_profile(base.profile, Some(codename), base.arch).map(Some)
}
