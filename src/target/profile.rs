//! What nodegraft knows of each distribution. The facts are data, in `profiles/`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::labels::FileLabels;
use crate::image::os_release::OsRelease;
use crate::image::tree::{ImagePath, LinkTarget};
use crate::recipe::{Compression, FileSystem, Kubernetes};
use crate::support::arch::Arch;
use crate::support::error::{Result, error};
use crate::support::text;

/// The first profile also stands for distributions that have no profile.
const FILES: [&str; 12] = [
    include_str!("profiles/any.toml"),
    include_str!("profiles/amazon-linux.toml"),
    include_str!("profiles/bootc.toml"),
    include_str!("profiles/bottlerocket.toml"),
    include_str!("profiles/cos.toml"),
    include_str!("profiles/debian.toml"),
    include_str!("profiles/fedora-coreos.toml"),
    include_str!("profiles/flatcar.toml"),
    include_str!("profiles/kairos.toml"),
    include_str!("profiles/talos.toml"),
    include_str!("profiles/ubuntu.toml"),
    include_str!("profiles/windows.toml"),
];

static PROFILES: LazyLock<[Profile; FILES.len()]> = LazyLock::new(|| {
    FILES.map(|text| toml::from_str(text).expect("a test reads every built-in profile"))
});

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    /// What `base.distro` says.
    pub name: String,
    pub summary: String,
    /// Other names that `base.distro` takes.
    #[serde(default)]
    pub aliases: Vec<String>,
    /// os-release's `ID`.
    pub id: Option<String>,
    /// os-release's `VARIANT_ID`, where other systems have the same `ID`.
    variant_id: Option<String>,
    /// Why the system cannot be extended, if it cannot.
    pub refusal: Option<Refusal>,
    #[serde(default)]
    pub packaging: Packaging,
    /// The kinds of Kubernetes that are wired when the recipe names none. The default is kubeadm.
    #[serde(default)]
    pub kubernetes: Vec<Kubernetes>,
    /// The only directories that the system takes files in. The default is all of /usr and /opt.
    pub directories: Option<Vec<ImagePath>>,
    /// The system's `SYSEXT_LEVEL`, if images match by that and never by version.
    pub sysext_level: Option<String>,
    /// How many numbers os-release's `VERSION_ID` has. Without it a release is taken as typed.
    version_parts: Option<usize>,
    /// The known releases, oldest first.
    #[serde(default)]
    pub releases: Vec<Release>,
    /// The components of the distribution's archive, if it uses apt.
    pub apt_components: Option<Vec<String>>,
    /// Set where some architectures have an apt archive of their own.
    pub apt_ports: Option<PortsArchive>,
    /// Whether SELinux is on, permissive included.
    #[serde(default)]
    pub has_selinux: bool,
    /// The SELinux labels that the files of a sysext need, if any.
    pub file_labels: Option<FileLabels>,
    /// Whether containerd, as shipped, gives pods SELinux labels.
    #[serde(default)]
    pub selinux_labels: bool,
    #[serde(default)]
    pub sysext: SysextDefaults,
    pub sysext_copy: Option<SysextCopy>,
    #[serde(default)]
    pub unmountable: Vec<Unmountable>,
    /// Symbolic links that the nodes have, or may have.
    #[serde(default)]
    pub links: BTreeMap<ImagePath, LinkTarget>,
}

#[derive(Debug, Deserialize, serde::Serialize)]
#[serde(deny_unknown_fields)]
pub struct Refusal {
    reason: String,
    pub instead: String,
}

/// Tells the address of each of a distribution's two archives from that of the other.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PortsArchive {
    /// The architectures that the ports archive serves.
    pub architectures: Vec<Arch>,
    pub main: ArchiveNames,
    pub ports: ArchiveNames,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ArchiveNames {
    /// The last part of the archive's path.
    pub directory: String,
    /// The labels that stand before the distribution's own domain, the usual one first.
    pub hosts: Vec<String>,
}

/// The form in which a system takes an extension.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Packaging {
    #[default]
    Sysext,
    /// An OCI image with `manifest.yaml` and `rootfs/`, and no sysext.
    Talos,
}

/// A second name for the sysext, which the system's own tools expect.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SysextCopy {
    /// The ending that the copy has in place of `.raw`.
    pub suffix: String,
    /// The artifact's kind.
    pub kind: String,
}

/// Images that the system's kernel cannot mount, or is not known to.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Unmountable {
    pub format: FileSystem,
    /// The compressors that the rule is about. The default is all of them.
    pub compressions: Option<Vec<Compression>>,
    /// The major number of the first release that can mount them. Without it, support is only unconfirmed.
    pub before_release: Option<u32>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Release {
    /// os-release's `VERSION_ID`, which a rolling release lacks.
    pub version: Option<String>,
    pub codename: Option<String>,
    pub systemd: Option<u32>,
}

/// The image that a base gets when the recipe does not say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SysextDefaults {
    pub format: FileSystem,
    pub compression: Compression,
    /// Whether the system refuses an image without verity.
    pub verity: bool,
}

impl Default for SysextDefaults {
    fn default() -> Self {
        Self {
            format: FileSystem::Squashfs,
            compression: Compression::Zstd,
            verity: false,
        }
    }
}

/// The profiles that are not refused.
pub fn profile_names() -> Vec<&'static str> {
    let usable = PROFILES.iter().filter(|profile| profile.refusal.is_none());
    usable.map(|profile| &*profile.name).collect()
}

impl Profile {
    pub fn any() -> &'static Self {
        &PROFILES[0]
    }

    /// Every profile, including those of systems that are refused.
    pub fn all() -> &'static [Self] {
        &*PROFILES
    }

    fn is_called(&self, name: &str) -> bool {
        self.name == name || self.aliases.iter().any(|alias| alias == name)
    }

    pub fn named(name: &str) -> Result<&'static Self> {
        let found = PROFILES.iter().find(|profile| profile.is_called(name));
        let found = found.ok_or_else(|| {
            let hint = match text::nearest(name, profile_names()) {
                Some(nearest) => format!("did you mean `{nearest}`?"),
                None => format!(
                    "use one of {}; or give the node's own files with `rootfs`",
                    text::list(profile_names())
                ),
            };
            error!("there is no profile for the distribution `{name}`").hint(hint)
        });
        found?.unless_refused()
    }

    fn unless_refused(&self) -> Result<&Self> {
        match &self.refusal {
            Some(Refusal { reason, instead }) => {
                Err(error!("{} cannot be extended: {reason}", self.summary).hint(instead))
            }
            None => Ok(self),
        }
    }

    /// The profile of the system that has this os-release.
    pub fn of_system(own: &OsRelease) -> Result<Option<&'static Self>> {
        let matches_system = |profile: &&Self| {
            let variant = profile.variant_id.as_deref();
            profile
                .id
                .as_deref()
                .is_some_and(|id| own.get("ID") == Some(id))
                && variant.is_none_or(|variant| own.get("VARIANT_ID") == Some(variant))
        };
        let found = PROFILES.iter().find(matches_system);
        found.map(Self::unless_refused).transpose()
    }

    /// Reads a version, a point release or a codename. A version may be newer than the profile.
    pub fn release(&self, written: &str) -> Result<Release> {
        let mut version = written.to_owned();
        if let Some(count) = self.version_parts {
            let is_codename = |release: &&Release| {
                release
                    .codename
                    .as_ref()
                    .is_some_and(|name| name.eq_ignore_ascii_case(written))
            };
            if let Some(release) = self.releases.iter().find(is_codename) {
                return Ok(release.clone());
            }
            let parts: Vec<_> = written.split('.').collect();
            let is_number = |part: &&str| part.parse::<u32>().is_ok();
            version = match parts.get(..count) {
                Some(leading) if parts.iter().all(is_number) => leading.join("."),
                _ => return Err(self.unknown_release(written)),
            };
        }
        // `24.4` is what a YAML tool makes of `24.04`, and no node would accept it.
        let numbers = |text: &str| -> Option<Vec<u32>> {
            text.split('.').map(|part| part.parse().ok()).collect()
        };
        let known = self.releases.iter().find(|release| {
            let known = release.version.as_deref().and_then(numbers);
            known.is_some() && known == numbers(&version)
        });
        Ok(known.cloned().unwrap_or(Release {
            version: Some(version),
            ..Release::default()
        }))
    }

    fn unknown_release(&self, written: &str) -> crate::support::error::Error {
        let releases = || self.releases.iter();
        let codenames = releases().filter_map(|release| release.codename.as_deref());
        let versions = releases().filter_map(|release| release.version.as_deref());
        let hint = match text::nearest(written, codenames) {
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None => format!(
                "write the `VERSION_ID` of the node's /etc/os-release, such as {}",
                text::list(versions.rev().take(4))
            ),
        };
        error!("`{written}` is not a release of `{}`", self.name).hint(hint)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_profile_is_found_by_its_name() {
        assert_eq!(Profile::any().name, "any");
        for name in profile_names() {
            assert_eq!(Profile::named(name).unwrap().name, name);
        }
    }

    #[test]
    fn a_release_becomes_what_the_node_calls_itself() {
        for (distro, written, version) in [
            ("debian", "13", Some("13")),
            ("debian", "13.1", Some("13")),
            ("debian", "Trixie", Some("13")),
            ("debian", "19", Some("19")),
            ("debian", "sid", None),
            ("ubuntu", "24.04.2", Some("24.04")),
            ("ubuntu", "24.4", Some("24.04")),
            ("ubuntu", "jammy", Some("22.04")),
            ("flatcar", "4081.2.0", Some("4081.2.0")),
        ] {
            let release = Profile::named(distro).unwrap().release(written).unwrap();
            assert_eq!(release.version.as_deref(), version, "{distro} {written}");
        }
        for (distro, written) in [("debian", "stable"), ("debian", ""), ("ubuntu", "24")] {
            assert!(Profile::named(distro).unwrap().release(written).is_err());
        }
    }
}
