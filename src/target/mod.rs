//! What the nodes are: their distribution, their kind of Kubernetes, and what each runtime needs of them.
//!
//! [`Base`] holds all that is known about one recipe's nodes. The facts behind it are data files.

pub mod containerd_keys;
mod directories;
mod host;
mod labels;
mod profile;
mod rootfs;
pub mod runtimes;
mod version;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use host::{Host, Mechanism};
pub use profile::{ArchiveNames, Packaging, Profile, Release, SysextDefaults};
pub use rootfs::elf_machine;
pub use version::DottedVersion;

use crate::image::os_release::{self, OsRelease};
use crate::image::store::Store;
use crate::image::tree::{Entry, ImagePath, View};
use crate::recipe::{BaseKind, ContainerRuntime, Kubernetes, Recipe};
use crate::support::arch::Arch;
use crate::support::error::{Context, Result, error};
use crate::support::progress::Progress;

/// The base of one recipe on one architecture.
#[derive(Clone)]
pub struct Base {
    pub arch: Arch,
    /// The profile's name, or the `ID` of a root file system that has no profile.
    pub distro: String,
    /// The version that the recipe's `release` means, or the root file system's `VERSION_ID`.
    pub release: Option<String>,
    /// The target's own files, where the recipe gives them.
    pub root: Option<Arc<dyn View>>,
    /// Whether the programs and libraries in `root` are for another architecture than `arch`.
    pub root_is_foreign: bool,
    /// The os-release in `root`.
    pub os_release: Option<OsRelease>,
    /// Whether the containerd in `root` gives pods SELinux labels.
    pub root_has_selinux_labels: bool,
    /// The name and digest of the image that `root` comes from.
    pub image: Option<String>,
    /// The distribution's profile. A root file system of an unknown distribution gets the profile `any`.
    pub profile: &'static Profile,
    /// The version of systemd that the release came with, where the profile knows it.
    pub systemd: Option<u32>,
    /// The distribution's archive, if it uses apt.
    pub apt: Option<AptProfile>,
    /// The extension-release fields that decide which nodes accept the image, such as `ID`.
    pub matches: BTreeMap<String, String>,
}

/// The facts that are read from a root file system when it is opened. Bundles store them.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct RootFacts {
    os_release: BTreeMap<String, String>,
    is_foreign: bool,
    has_selinux_labels: bool,
}

/// What a profile knows of its distribution's archive. The archive's address comes from elsewhere.
#[derive(Clone, Debug)]
pub struct AptProfile {
    /// os-release's `ID` on a machine that runs this distribution.
    pub id: String,
    /// The codename of the base's release, if the recipe names a release.
    pub codename: Option<String>,
    pub components: Vec<String>,
}

impl Base {
    pub fn load(
        recipe: &Recipe,
        arch: Arch,
        store: &Store,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let spec = &recipe.base;
        match &spec.kind.value {
            BaseKind::Distro(name) => {
                let profile = Profile::named(name).at(&spec.kind.at)?;
                match &spec.release {
                    Some(release) => Self::of_profile(profile, Some(release), arch).at(&release.at),
                    None => Self::of_profile(profile, None, arch),
                }
            }
            // Its files are known only once the image is resolved.
            BaseKind::Image(_) => Self::of_profile(Profile::any(), None, arch),
            BaseKind::Rootfs(paths) => {
                let path = paths
                    .get(&arch)
                    .ok_or_else(|| error!("the base has no root file system for {arch}"))
                    .at(&spec.kind.at)?;
                rootfs::open(path, store, progress)
                    .and_then(|root| Self::of_root(root, arch))
                    .context(|| format!("cannot use `{}` as the base", path.written))
                    .at(&path.at)
            }
        }
    }

    /// The nodes of a distribution, or of one release of it.
    pub fn of_profile(
        profile: &'static Profile,
        release: Option<&str>,
        arch: Arch,
    ) -> Result<Self> {
        if profile.id.is_none() && release.is_some() {
            return Err(error!("the base `{}` has no releases", profile.name)
                .hint("remove `release`, or name the distribution in `distro`"));
        }
        let release = release.map(|text| profile.release(text)).transpose()?;
        // A node that has a version ignores an image that names its `ID` and no version.
        let is_narrowed = release.is_some() || profile.sysext_level.is_some();
        let id = profile.id.as_deref().filter(|_| is_narrowed);
        let id = id.unwrap_or(os_release::WILDCARD);
        let level = profile.sysext_level.as_deref();
        Ok(Self::new(
            profile,
            id,
            level,
            release.unwrap_or_default(),
            arch,
        ))
    }

    /// The nodes that boot from a root file system.
    pub fn of_root(root: Arc<dyn View>, arch: Arch) -> Result<Self> {
        const HINT: &str = "give the top of the node's root file system, which holds `usr`";
        let own = OsRelease::of_root(&*root)?.ok_or_else(|| {
            error!("it has neither /etc/os-release nor /usr/lib/os-release").hint(HINT)
        })?;
        let facts = RootFacts {
            os_release: own.0,
            is_foreign: rootfs::is_foreign(&*root, arch),
            has_selinux_labels: rootfs::has_selinux_labels(&*root),
        };
        Self::of_facts(root, facts, arch)
    }

    /// Like [`Base::of_root`], for a root file system that was looked at before.
    pub fn of_facts(root: Arc<dyn View>, facts: RootFacts, arch: Arch) -> Result<Self> {
        let own = OsRelease(facts.os_release);
        let id = own.get("ID").ok_or_else(|| {
            error!("its os-release has no `ID`, so systemd would merge no extension")
                .hint("add a line such as `ID=debian` to that file")
        })?;
        let profile = Profile::of_system(&own)?;
        let distro = profile.map_or(id, |profile| &profile.name).to_owned();
        let profile = profile.unwrap_or(Profile::any());
        let version = own.get("VERSION_ID");
        let known = version.and_then(|version| profile.release(version).ok());
        let known = known.unwrap_or_default();
        let codename = own.get("VERSION_CODENAME").map(str::to_owned);
        let release = Release {
            version: version.map(str::to_owned),
            codename: codename.or(known.codename),
            systemd: known.systemd,
        };
        let base = Self::new(profile, id, own.get("SYSEXT_LEVEL"), release, arch);
        Ok(Self {
            distro,
            root_is_foreign: facts.is_foreign,
            root_has_selinux_labels: facts.has_selinux_labels,
            root: Some(root),
            os_release: Some(own),
            ..base
        })
    }

    fn new(
        profile: &'static Profile,
        id: &str,
        level: Option<&str>,
        release: Release,
        arch: Arch,
    ) -> Self {
        let version = release.version.as_deref();
        let fields = [
            ("ID", Some(id)),
            ("SYSEXT_LEVEL", level),
            ("VERSION_ID", version.filter(|_| level.is_none())),
            ("ARCHITECTURE", Some(arch.systemd_name())),
        ];
        let matches = fields
            .into_iter()
            .filter_map(|(key, value)| Some((key.to_owned(), value?.to_owned())))
            .collect();
        let apt = profile.id.clone().zip(profile.apt_components.clone());
        Self {
            arch,
            distro: profile.name.clone(),
            root: None,
            root_is_foreign: false,
            root_has_selinux_labels: false,
            image: None,
            os_release: None,
            profile,
            systemd: release.systemd,
            apt: apt.map(|(id, components)| AptProfile {
                id,
                codename: release.codename.clone(),
                components,
            }),
            release: release.version.or(release.codename),
            matches,
        }
    }

    /// What the base is known to have at a path that leads through no link.
    pub fn entry(&self, path: &ImagePath) -> Result<Entry> {
        match &self.root {
            Some(root) => root.entry(path),
            None => Ok(self
                .profile
                .links
                .get(path)
                .cloned()
                .map_or(Entry::Absent, Entry::Symlink)),
        }
    }

    pub fn root_facts(&self) -> Option<RootFacts> {
        Some(RootFacts {
            os_release: self.os_release.clone()?.0,
            is_foreign: self.root_is_foreign,
            has_selinux_labels: self.root_has_selinux_labels,
        })
    }

    pub fn sysext_defaults(&self) -> SysextDefaults {
        self.profile.sysext
    }

    /// Whether the base's runtime is known to give pods SELinux labels. CRI-O does wherever it can.
    pub fn has_selinux_labels(&self, runtime: ContainerRuntime) -> bool {
        let is_crio = runtime == ContainerRuntime::CriO;
        self.profile.selinux_labels
            || self.root_has_selinux_labels
            || (is_crio && self.profile.has_selinux)
    }

    /// The Kubernetes distributions to wire. There is at least one, and the first is the likeliest.
    pub fn kubernetes(&self, recipe: &Recipe) -> Vec<Kubernetes> {
        match (&recipe.base.kubernetes, &self.profile.kubernetes) {
            (Some(named), _) if self.profile.packaging == Packaging::Sysext => vec![named.value],
            (_, usual) if usual.is_empty() => vec![Kubernetes::default()],
            (_, usual) => usual.clone(),
        }
    }

    /// One host for each way in which the image is wired.
    pub fn hosts(&self, recipe: &Recipe) -> Vec<Host> {
        let host = |kubernetes| Host::of(kubernetes, recipe.base.runtime());
        let mut hosts: Vec<_> = self.kubernetes(recipe).into_iter().map(host).collect();
        hosts.dedup();
        hosts
    }

    /// Drops the sysext from the outputs of a system that takes none.
    pub fn fit_outputs(&self, recipe: &mut Recipe) -> Result<()> {
        if self.profile.packaging == Packaging::Sysext {
            return Ok(());
        }
        let output = recipe.outputs.sysext.take();
        match output.map(|output| output.at) {
            Some(at) if at.is_some() || recipe.outputs.oci.is_none() => {
                Err(error!("`{}` takes no sysext", self.distro)
                    .at(at.as_ref().unwrap_or(&recipe.base.kind.at))
                    .hint("make only the `oci` output, which is its kind of extension"))
            }
            _ => Ok(()),
        }
    }
}
