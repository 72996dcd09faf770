//! A built extension, as the writers of provisioning files see it.

use std::collections::BTreeMap;

use super::files::GeneratedFile;
use super::profile::{FileKind, ProvisioningProfile};
use super::site::Site;
use crate::extension::artifact::ArtifactKind;
use crate::extension::manifest::{Artifact, Manifest};
use crate::support::arch::Arch;
use crate::support::digest::Sha256;
use crate::support::error::{Result, error};
use crate::wiring::Contents;

/// The system extension image of one architecture.
pub struct Sysext<'a> {
    pub arch: Arch,
    pub artifact: &'a Artifact,
    /// The names of its published files start with this.
    stem: String,
}

impl Sysext<'_> {
    pub fn sha256(&self) -> Sha256 {
        self.artifact.sha256
    }

    /// systemd leaves an unsigned hash tree unused unless this hash is beside the image.
    pub fn unsigned_root_hash(&self) -> Option<Sha256> {
        let verity = self.artifact.verity?;
        verity.certificate.is_none().then_some(verity.root_hash)
    }

    /// Returns the fingerprint of the certificate that a node must trust.
    pub fn certificate(&self) -> Option<Sha256> {
        self.artifact.verity?.certificate
    }

    pub fn published_name(&self) -> String {
        self.file_name("raw")
    }

    /// Returns the published name of a file that belongs to this image.
    pub(super) fn file_name(&self, suffix: &str) -> String {
        format!("{}.{suffix}", self.stem)
    }

    pub(super) fn file(&self, suffix: &str, bytes: impl Into<Vec<u8>>) -> GeneratedFile {
        GeneratedFile::new(self.file_name(suffix), Some(self.arch), bytes)
    }

    /// Names a program that nodes fetch by its digest. If the site has other bytes under the plain
    /// name, as another release wrote them, those stay for the user data that names them.
    pub(super) fn program(&self, site: &Site, suffix: &str, text: String) -> GeneratedFile {
        let digest = Sha256::of(&text);
        match site.served.get(&self.file_name(suffix)) {
            Some(other) if *other != digest => {
                self.file(&format!("{:.12}.{suffix}", digest.to_string()), text)
            }
            _ => self.file(suffix, text),
        }
    }
}

/// The reason why nodes get no definition for `systemd-sysupdate`.
#[derive(Clone, Copy, PartialEq)]
pub enum UpdateObstacle {
    NotForTarget,
    S3,
    NoVersion,
    TildeInVersion,
    UnsignedVerity,
    NoKey,
}

/// A built extension, and how the nodes that it is for are provisioned.
pub struct Delivery<'a> {
    pub manifest: &'a Manifest,
    pub sysexts: Vec<Sysext<'a>>,
    pub(super) profile: ProvisioningProfile,
    contents: BTreeMap<Arch, Contents>,
}

impl<'a> Delivery<'a> {
    /// The manifest must list the sysexts, and `read` gives the contents of each.
    pub fn of(
        manifest: &'a Manifest,
        read: impl Fn(&Sysext<'_>) -> Result<Contents>,
    ) -> Result<Self> {
        let name = &manifest.name;
        let (mut sysexts, mut contents) = (Vec::new(), BTreeMap::new());
        for artifact in &manifest.artifacts {
            let Some(arch) = artifact
                .arch()
                .filter(|_| artifact.kind == ArtifactKind::Sysext)
            else {
                continue;
            };
            // No name has `_` or `.`, so no extension's pattern matches another's files.
            let release = match &manifest.version {
                Some(version) => format!("{name}_{version}"),
                None => format!("{name}.{:.12}", artifact.sha256.to_string()),
            };
            let stem = format!("{release}_{}", arch.systemd_name());
            let sysext = Sysext {
                arch,
                artifact,
                stem,
            };
            contents.insert(arch, read(&sysext)?);
            sysexts.push(sysext);
        }
        Ok(Self {
            manifest,
            sysexts,
            profile: ProvisioningProfile::of(manifest)?,
            contents,
        })
    }

    /// Whether the target's nodes take published files of this kind.
    pub fn publishes(&self, kind: FileKind) -> bool {
        self.profile.distro.published.contains(&kind)
    }

    /// Whether nodes are told to follow `site` with `systemd-sysupdate`.
    pub fn serves_updates(&self, site: &Site) -> bool {
        self.update_obstacle(site).is_none()
    }

    pub fn update_obstacle(&self, site: &Site) -> Option<UpdateObstacle> {
        if !self.publishes(FileKind::Sysupdate) || self.sysexts.is_empty() {
            return Some(UpdateObstacle::NotForTarget);
        }
        if site.url.is_s3() {
            return Some(UpdateObstacle::S3);
        }
        let Some(version) = &self.manifest.version else {
            return Some(UpdateObstacle::NoVersion);
        };
        if version.contains('~') {
            return Some(UpdateObstacle::TildeInVersion);
        }
        if self
            .sysexts
            .iter()
            .any(|sysext| sysext.unsigned_root_hash().is_some())
        {
            return Some(UpdateObstacle::UnsignedVerity);
        }
        if site.updates.definition().is_none() {
            return Some(UpdateObstacle::NoKey);
        }
        None
    }

    /// Returns the published name of a file that serves every architecture.
    pub fn file_name(&self, suffix: &str) -> String {
        match &self.manifest.version {
            Some(version) => format!("{}_{version}.{suffix}", self.manifest.name),
            None => format!("{}.{suffix}", self.manifest.name),
        }
    }

    /// Returns the name, and the version if there is one.
    pub fn title(&self) -> String {
        match &self.manifest.version {
            Some(version) => format!("{} {version}", self.manifest.name),
            None => self.manifest.name.to_string(),
        }
    }

    /// Returns the sentence with which a provisioning file says what it does.
    pub(super) fn purpose(&self, sysext: &Sysext<'_>) -> String {
        format!("Installs {} on {} nodes.", self.title(), sysext.arch)
    }

    pub(super) fn contents(&self, sysext: &Sysext<'_>) -> Result<&Contents> {
        let contents = self.contents.get(&sysext.arch);
        contents.ok_or_else(|| error!("the contents of {} are not known", sysext.artifact.path))
    }

    /// Returns the path at which a node keeps `install.sh`, for its units to call.
    pub(super) fn program_path(&self) -> String {
        format!("{}/{}.sh", self.profile.distro.programs, self.manifest.name)
    }

    pub(super) fn for_each_sysext(
        &self,
        write: impl Fn(&Sysext<'_>) -> Result<GeneratedFile>,
    ) -> Result<Vec<GeneratedFile>> {
        self.sysexts.iter().map(write).collect()
    }
}
