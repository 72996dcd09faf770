//! Package URLs.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::Url;

use crate::build::apt::tie;
use crate::extension::manifest::{Base, Input, Package, Source};
use crate::support::digest::Sha256;
use crate::target::Profile;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~')
    .remove(b':');

/// `name` may start with a namespace. Qualifiers come sorted, and an empty one is left out.
pub fn new(kind: &str, name: &str, version: Option<&str>, qualifiers: &[(&str, &str)]) -> String {
    let escape = |text| utf8_percent_encode(text, ESCAPED);
    let mut purl = format!("pkg:{kind}");
    let parts = name.split('/').filter(|part| !part.is_empty());
    purl.extend(parts.map(|part| format!("/{}", escape(part))));
    purl.extend(version.map(|version| format!("@{}", escape(version))));
    let given = qualifiers.iter().filter(|(_, value)| !value.is_empty());
    for (index, (key, value)) in given.enumerate() {
        let separator = if index == 0 { '?' } else { '&' };
        purl += &format!("{separator}{key}={}", escape(value));
    }
    purl
}

/// `None` for a local file, and for a package, whose address is a path in its repository.
pub fn download_url(input: &Input) -> Option<Url> {
    let url = Url::parse(&input.address).ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// What its makers call an input, as far as that is known.
pub fn name<'a>(source: &'a Source, input: &'a Input) -> &'a str {
    match &input.package {
        Some(package) => &package.name,
        None if source.kind == "gvisor" => "gvisor",
        None => &source.name,
    }
}

/// A pinned image: `HOST/REPOSITORY@sha256:HEX`.
pub struct PinnedImage<'a> {
    pub repository: &'a str,
    pub digest: Sha256,
}

impl<'a> PinnedImage<'a> {
    pub fn of(pinned: &'a Option<String>) -> Option<Self> {
        let (repository, digest) = pinned.as_ref()?.rsplit_once('@')?;
        let digest = digest.parse().ok()?;
        Some(Self { repository, digest })
    }

    pub fn purl(&self) -> String {
        let name = self.repository.rsplit('/').next().unwrap_or_default();
        let version = format!("sha256:{}", self.digest);
        new(
            "oci",
            name,
            Some(&version),
            &[("repository_url", self.repository)],
        )
    }
}

pub fn of_input(source: &Source, input: &Input, base: &Base) -> String {
    if let Some(package) = &input.package {
        let upstream = input
            .declared
            .as_ref()
            .map(|deb| match &deb.source_version {
                Some(version) => format!("{}@{version}", deb.source),
                None => deb.source.clone(),
            });
        let qualifiers = [
            ("arch", &*package.architecture),
            ("distro", &distro(package, base).unwrap_or_default()),
            ("upstream", &upstream.unwrap_or_default()),
        ];
        let name = format!("{}/{}", vendor(package), package.name);
        return new("deb", &name, Some(&package.version), &qualifiers);
    }
    let checksum = format!("sha256:{}", input.sha256);
    let url = download_url(input).map(String::from).unwrap_or_default();
    let qualifiers = [("checksum", &*checksum), ("download_url", &url)];
    let version = source.version.as_deref();
    new("generic", name(source, input), version, &qualifiers)
}

/// Debian's backports have an origin of their own, and are Debian's all the same.
fn vendor(package: &Package) -> String {
    match package.origin.to_lowercase().trim_end_matches(" backports") {
        "" => "unknown".to_owned(),
        origin => origin.replace([' ', '/'], "-"),
    }
}

/// The release as scanners spell it, such as `debian-13`. A package of a suite that names no release
/// counts as one of the base's, as it would once it was installed there.
fn distro(package: &Package, base: &Base) -> Option<String> {
    if let Some((profile, release)) = tie::release_of(&package.suite) {
        let version = release.version.as_deref().unwrap_or("unstable");
        return Some(format!("{}-{version}", profile.name));
    }
    let uses_apt = |name: &str| {
        let profile = Profile::named(name);
        profile.is_ok_and(|profile| profile.apt_components.is_some())
    };
    let vendor = vendor(package);
    if uses_apt(&vendor) {
        let codename = package.suite.split(['-', '/']).next()?;
        return Some(format!("{vendor}-{codename}"));
    }
    let release = base.release.as_ref().filter(|_| uses_apt(&base.distro))?;
    Some(format!("{}-{release}", base.distro))
}
