//! `manifest.json`: what an output directory or a single image holds.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::artifact::ArtifactKind;
use super::host::HostSettings;
use crate::image::tree::ImagePath;
use crate::recipe::{CgroupDriver, ContainerRuntime, Kubernetes, Role};
use crate::support::arch::Arch;
use crate::support::digest::{Checksum, Sha256};
use crate::support::error::{Context, Result, error};
use crate::support::names::{
    ExtensionName, HandlerName, LabelKey, Labels, Quantity, RuntimeClassName, SourceName, Taint,
    Version,
};

pub const SCHEMA: u32 = 1;
/// The file's name, in an output directory and in an extension's data directory.
pub const FILE_NAME: &str = "manifest.json";
/// Holds a data directory for each extension on a node.
pub const DATA_ROOT: &str = "/usr/lib/nodegraft/v1";

/// The description of a build. Each image carries its own, with one architecture and no artifacts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub schema: u32,
    pub name: ExtensionName,
    pub version: Option<Version>,
    /// The version of nodegraft that built it.
    pub nodegraft: String,
    /// Every file's time, in seconds since 1970.
    pub epoch: u32,
    pub architectures: Vec<Arch>,
    pub base: Base,
    pub sources: Vec<Source>,
    pub handlers: Vec<Handler>,
    #[serde(default, skip_serializing_if = "HostSettings::is_empty")]
    pub host: HostSettings,
    /// The recipe's own labels, and those of every handler.
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub roles: Vec<Role>,
    /// The image has a private key or a login in it, so each copy of it is for its owner alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub holds_secrets: bool,
    pub artifacts: Vec<Artifact>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Base {
    /// The profile's name, or the `ID` of a root file system that has no profile.
    pub distro: String,
    pub release: Option<String>,
    /// For a base that is an image, its name and digest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    #[serde(default)]
    pub kubernetes: Kubernetes,
    #[serde(default)]
    pub runtime: ContainerRuntime,
    pub containerd: Option<String>,
    /// With `None`, the handlers use the node's driver.
    pub cgroup_driver: Option<CgroupDriver>,
    /// The fields of the extension-release file that decide which nodes accept the image.
    pub matches: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub name: SourceName,
    /// The recipe key: `gvisor`, `url` and so on.
    pub kind: String,
    pub version: Option<String>,
    /// For an image, its name and digest: `HOST/REPOSITORY@sha256:HEX`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// For an item of `host.images`, the names that the nodes know it by. Its first input is its manifest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<String>,
    pub inputs: Vec<Input>,
    /// What it holds that a sysext cannot.
    pub left_out: Vec<ImagePath>,
}

/// One download, local file or local directory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub arch: Arch,
    /// A URL, a path in an apt repository, or a local path as the recipe has it.
    pub address: String,
    pub size: u64,
    /// For a directory, the digest of its listing.
    pub sha256: Sha256,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub package: Option<Package>,
    /// The SBOM records this, and no node needs it, so only the manifest of a running build has it.
    #[serde(skip)]
    pub declared: Option<Declared>,
}

/// What a deb states about itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Declared {
    /// The source package, by whose name a distribution tracks vulnerabilities.
    pub source: String,
    /// The source package's version, where it is not the deb's own.
    pub source_version: Option<String>,
    pub maintainer: Option<String>,
    /// The licences of its files as Debian writes them, such as `GPL-2+ or Expat`.
    pub licences: BTreeSet<String>,
}

/// A package of an apt repository.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Package {
    pub name: String,
    pub version: String,
    /// The architecture as the package states it, so it may be `all`.
    pub architecture: String,
    /// The repository's `Origin`, which no mirror changes.
    pub origin: String,
    pub suite: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Handler {
    pub name: HandlerName,
    pub runtime_type: String,
    pub runtime_class: RuntimeClassName,
    pub overhead: BTreeMap<LabelKey, Quantity>,
    pub version: Option<String>,
    /// `None` means the node's own shim, or one that was not found.
    pub shim: Option<ImagePath>,
    pub binary: Option<ImagePath>,
    /// runsc's flags.
    pub flags: BTreeMap<String, String>,
    pub options: BTreeMap<String, serde_json::Value>,
    /// Other keys of its runtime table.
    pub containerd: BTreeMap<String, serde_json::Value>,
    pub labels: Labels,
    pub requires: Requires,
}

/// What a node must have for a handler to work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Requires {
    /// The oldest Linux version.
    pub kernel: Option<String>,
    pub devices: Vec<ImagePath>,
    /// The oldest containerd version.
    pub containerd: Option<String>,
    /// Ranges of containerd versions that do not work, with both ends included.
    pub containerd_except: Vec<[String; 2]>,
    /// The least value that each sysctl may have.
    pub sysctls: BTreeMap<String, u64>,
    /// containerd must not give pods an SELinux process label.
    pub no_selinux_labels: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Artifact {
    pub kind: ArtifactKind,
    /// A file, relative to the output directory.
    pub path: String,
    /// Such as `linux/amd64`; `None` for what serves every architecture.
    pub platform: Option<String>,
    pub size: u64,
    pub sha256: Sha256,
    /// For a sysext that has a hash tree.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verity: Option<Verity>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verity {
    pub root_hash: Sha256,
    /// The fingerprint of the certificate that signs the root hash.
    pub certificate: Option<Sha256>,
}

impl Artifact {
    pub fn new(
        kind: impl Into<ArtifactKind>,
        path: impl Into<String>,
        arch: Option<Arch>,
        checksum: Checksum,
    ) -> Self {
        Self {
            kind: kind.into(),
            path: path.into(),
            platform: arch.map(|arch| format!("linux/{arch}")),
            size: checksum.size,
            sha256: checksum.sha256,
            verity: None,
        }
    }

    pub fn arch(&self) -> Option<Arch> {
        self.platform.as_deref()?.parse().ok()
    }
}

impl Manifest {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        from_versioned_json(bytes, SCHEMA).context(|| "it is not a nodegraft manifest")
    }

    pub fn to_json(&self) -> Result<Vec<u8>> {
        to_pretty_json(self)
    }

    /// One manifest for several architectures. A label or a field that differs between them is dropped.
    pub fn combine(mut self, other: Self) -> Self {
        self.architectures.extend(other.architectures);
        self.holds_secrets |= other.holds_secrets;
        self.host.combine(other.host);
        self.base
            .matches
            .retain(|key, value| other.base.matches.get(key) == Some(value));
        self.labels
            .retain(|key, value| other.labels.get(key) == Some(value));
        for handler in &mut self.handlers {
            handler
                .labels
                .retain(|key, _| self.labels.contains_key(key));
        }
        for (source, other) in self.sources.iter_mut().zip(other.sources) {
            source.names.extend(other.names);
            source.names.sort();
            source.names.dedup();
            source.inputs.extend(other.inputs);
            source.left_out.extend(other.left_out);
            source.left_out.sort();
            source.left_out.dedup();
        }
        self
    }

    pub fn artifacts_of(&self, kind: ArtifactKind) -> impl Iterator<Item = &Artifact> {
        self.artifacts
            .iter()
            .filter(move |artifact| artifact.kind == kind)
    }

    pub fn has_artifact(&self, kind: ArtifactKind) -> bool {
        self.artifacts_of(kind).next().is_some()
    }

    /// The sysext of one architecture.
    pub fn sysext(&self, arch: Arch) -> Option<&Artifact> {
        self.artifacts_of(ArtifactKind::Sysext)
            .find(|sysext| sysext.arch() == Some(arch))
    }

    /// The extension's data directory in the image.
    pub fn data_directory(&self) -> Result<ImagePath> {
        ImagePath::fixed(DATA_ROOT).join(&self.name)
    }
}

/// Indented JSON with a last newline.
pub fn to_pretty_json(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut json = serde_json::to_vec_pretty(value)?;
    json.push(b'\n');
    Ok(json)
}

/// Reads a JSON document whose `schema` key says which format it is in.
pub fn from_versioned_json<T: serde::de::DeserializeOwned>(bytes: &[u8], known: u32) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        schema: u32,
    }
    let Versioned { schema } = serde_json::from_slice(bytes)?;
    if schema != known {
        return Err(
            error!("it has schema {schema}, and this nodegraft reads schema {known}")
                .hint("use a newer nodegraft"),
        );
    }
    Ok(serde_json::from_slice(bytes)?)
}
