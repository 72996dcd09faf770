//! A recipe once it is merged and validated.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use url::Url;

use super::github::GithubSource;
use super::host::HostSection;
pub use super::local::{LocalPath, Original, PerArch};
use crate::image::tree::{ImagePath, LinkTarget, Mode, PathPattern};
use crate::support::arch::Arch;
use crate::support::digest::{Digest, Sha256};
use crate::support::error::{Located, Location};
use crate::support::names::{
    ExtensionName, HandlerName, LabelKey, Labels, Quantity, RuntimeClassName, SourceName, Taint,
    Version,
};

#[derive(Clone, Debug)]
pub struct Recipe {
    /// The file that was named, then those that it extends.
    pub files: Vec<PathBuf>,
    /// The digest of what those files say together.
    pub digest: Sha256,
    pub name: ExtensionName,
    pub version: Option<Version>,
    /// The list is sorted, has no repeats, and is never empty.
    pub arch: Vec<Arch>,
    /// Whether `arch` comes from the recipe, not from a default.
    pub names_arch: bool,
    pub base: BaseSpec,
    /// Sources are sorted by name, so that the order of keys never changes a build.
    pub sources: Vec<Source>,
    /// Handlers are sorted by name.
    pub handlers: Vec<Handler>,
    /// The names of the shipped systemd units that start at boot.
    pub units: Vec<Located<String>>,
    pub host: HostSection,
    pub containerd: Containerd,
    pub nodes: Nodes,
    pub allow: Vec<Located<Waiver>>,
    pub outputs: Outputs,
}

impl Recipe {
    pub fn source(&self, name: &SourceName) -> Option<&Source> {
        self.sources.iter().find(|source| source.name == *name)
    }
}

/// One item of `allow`.
#[derive(Clone, Debug)]
pub struct Waiver {
    pub check: String,
    /// The paths in the image that the waiver covers. `None` waives the whole check.
    pub paths: Option<PathPattern>,
}

#[derive(Clone, Debug)]
pub struct BaseSpec {
    pub kind: Located<BaseKind>,
    pub release: Option<Located<String>>,
    /// The nodes' version of containerd, such as `1.7` or `2.0.5`.
    pub containerd: Option<Located<String>>,
    pub cgroup_driver: Option<CgroupDriver>,
    /// If this is `None`, the base's profile decides.
    pub kubernetes: Option<Located<Kubernetes>>,
    pub runtime: Option<Located<ContainerRuntime>>,
}

impl BaseSpec {
    pub fn runtime(&self) -> ContainerRuntime {
        self.runtime.as_deref().copied().unwrap_or_default()
    }
}

/// What sets Kubernetes up on a node, and so decides how the runtime is configured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kubernetes {
    /// kubeadm, or anything else that runs the container runtime in a unit of its own.
    #[default]
    Kubeadm,
    K3s,
    Rke2,
    K0s,
    Kops,
    /// A recipe cannot name Talos here: it follows from `base.distro`.
    Talos,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ContainerRuntime {
    #[default]
    #[serde(rename = "containerd")]
    Containerd,
    #[serde(rename = "cri-o", alias = "crio")]
    CriO,
}

impl fmt::Display for ContainerRuntime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Containerd => "containerd",
            Self::CriO => "CRI-O",
        })
    }
}

#[derive(Clone, Debug)]
pub enum BaseKind {
    /// A profile's name or `any`, in lower case.
    Distro(String),
    /// A directory or a tar archive.
    Rootfs(PerArch<LocalPath>),
    Image(PerArch<ImageSource>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CgroupDriver {
    Systemd,
    Cgroupfs,
}

#[derive(Clone, Debug)]
pub struct Source {
    pub name: SourceName,
    /// Where the recipe names the source.
    pub at: Location,
    pub definitions: PerArch<SourceDefinition>,
}

impl Source {
    /// Whether the source stands for an item of `host.images`, and so gives no files of its own.
    pub fn is_carried(&self) -> bool {
        let mut definitions = self.definitions.values();
        definitions.any(|definition| definition.kind.is_carried())
    }
}

/// A source as it applies to one architecture.
#[derive(Clone, Debug)]
pub struct SourceDefinition {
    pub kind: SourceKind,
    /// The source's own `version`, which fills `{version}` in place of the recipe's.
    pub version: Option<String>,
    /// `update` keeps to the versions that start so.
    pub track: Option<String>,
    /// Whether an archive is opened. The default is true.
    pub unpack: bool,
    /// With no rules, the whole source lands at `/` as it is.
    pub files: Vec<Located<FileRule>>,
    pub exclude: Vec<Exclusion>,
    /// Paths in the image, and the mode that each gets.
    pub modes: Vec<(Located<PathPattern>, Mode)>,
}

impl SourceDefinition {
    /// A whole image, for a key that has none of a source's settings.
    pub fn of_image(image: ImageSource) -> Self {
        Self {
            kind: SourceKind::Image(image),
            version: None,
            track: None,
            unpack: true,
            files: Vec::new(),
            exclude: Vec::new(),
            modes: Vec::new(),
        }
    }

    /// Whether all of the source lands at `/`, whatever else its `files` add.
    pub fn lands_whole(&self) -> bool {
        let selects = |rule: &Located<FileRule>| matches!(rule.what, FileOrigin::Source { .. });
        match self.kind {
            SourceKind::Gvisor(_) => true,
            SourceKind::Apt(_) => !self.files.iter().any(selects),
            _ => self.files.is_empty(),
        }
    }
}

/// One item of `exclude`, which covers paths in the source.
#[derive(Clone, Debug)]
pub struct Exclusion {
    pub pattern: PathPattern,
    /// Whether the item starts with `/`, and so covers paths in the image too.
    pub names_image_path: bool,
}

#[derive(Clone, Debug)]
pub enum SourceKind {
    Gvisor(GvisorSource),
    Github(GithubSource),
    Url(UrlSource),
    Apt(AptSource),
    Path(PathSource),
    Image(ImageSource),
    /// The source reads nothing: its `files` give each content and link.
    Inline,
}

impl SourceKind {
    /// The recipe key that selects this kind.
    pub fn key(&self) -> &'static str {
        match self {
            Self::Gvisor(_) => "gvisor",
            Self::Github(_) => "github",
            Self::Url(_) => "url",
            Self::Apt(_) => "apt",
            Self::Path(_) => "path",
            Self::Image(_) if self.is_carried() => "host.images",
            Self::Image(_) => "image",
            Self::Inline => "files",
        }
    }

    pub fn is_carried(&self) -> bool {
        matches!(self, Self::Image(image) if image.is_carried)
    }
}

#[derive(Clone, Debug)]
pub struct GvisorSource {
    /// The release as `YYYYMMDD.N`, or `None` for `latest`.
    pub release: Option<String>,
    pub digest: Option<Digest>,
    pub prefix: ImagePath,
    pub keyring: Option<LocalPath>,
}

#[derive(Clone, Debug)]
pub struct UrlSource {
    /// The address may hold a password, so only its `net::public` form may be shown.
    pub url: Url,
    pub digest: Option<Digest>,
    pub checksums: Option<Url>,
}

#[derive(Clone, Debug)]
pub struct AptSource {
    /// Each package is as written: `name`, or `name=version`.
    pub packages: Vec<Located<String>>,
    pub repository: Option<Located<AptRepository>>,
    /// The names of dependencies that are left out.
    pub without: BTreeSet<String>,
    pub security_updates: bool,
}

impl AptSource {
    /// The names of the packages that the recipe asks for.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.packages.iter().map(|written| Self::name_in(written))
    }

    /// The name in `NAME[:ARCH][=VERSION]`.
    pub fn name_in(written: &str) -> &str {
        written.split([':', '=']).next().unwrap_or(written)
    }
}

#[derive(Clone, Debug)]
pub struct AptRepository {
    pub url: Url,
    /// There is at least one suite, and either all of them are flat or none is.
    pub suites: BTreeSet<String>,
    /// The default is `main`. A flat repository, whose suite ends in `/`, has no components.
    pub components: Vec<String>,
    /// Without a keyring, the base's keys are used.
    pub keyring: Option<LocalPath>,
}

#[derive(Clone, Debug)]
pub struct PathSource {
    pub path: LocalPath,
    pub digest: Option<Digest>,
}

#[derive(Clone, Debug)]
pub struct ImageSource {
    pub place: ImagePlace,
    pub variant: Option<String>,
    /// Whether the extension carries the image whole, for the nodes to import.
    pub is_carried: bool,
}

#[derive(Clone, Debug)]
pub enum ImagePlace {
    /// A reference, as written.
    Registry(String),
    /// An OCI layout or a saved archive, and which of its images.
    Local(LocalPath, Option<String>),
}

impl ImagePlace {
    /// Whether a saved image could have this file name.
    pub fn is_archive_name(name: &str) -> bool {
        let endings = [".tar", ".tgz", ".tar.gz", ".tar.zst"];
        endings.iter().any(|ending| name.ends_with(ending))
    }
}

#[derive(Clone, Debug)]
pub struct FileRule {
    pub what: FileOrigin,
    pub to: ImagePath,
    /// Whether `to` ended in `/`.
    pub into_directory: bool,
    pub mode: Option<Mode>,
    /// Each text to replace, which is never empty, and its replacement.
    pub replace: BTreeMap<String, String>,
}

#[derive(Clone, Debug)]
pub enum FileOrigin {
    /// What a glob matches in the source, or all of it. The glob has no leading `/` or `./`.
    /// A `/` at its end means the contents of the directories that it matches.
    Source {
        from: Option<String>,
        unpack: bool,
    },
    Content(String),
    Link(LinkTarget),
}

#[derive(Clone, Debug)]
pub struct Handler {
    pub name: HandlerName,
    /// Where the recipe names the handler.
    pub at: Location,
    pub kind: HandlerKind,
    /// The source that has the handler's programs. It is always one of the recipe's.
    pub source: Option<Located<SourceName>>,
    pub binary: Option<Located<ImagePath>>,
    pub shim: Option<Located<ImagePath>>,
    /// runsc's flags, without dashes. Each value is as typed, and its location is that of its key.
    pub flags: BTreeMap<String, Located<String>>,
    /// The options that containerd passes to the shim. Each location is that of the key.
    pub options: BTreeMap<String, Located<toml::Value>>,
    /// Other keys of the handler's runtime table. Each location is that of the key.
    pub containerd: BTreeMap<String, Located<toml::Value>>,
    pub runtime_class: RuntimeClass,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HandlerKind {
    Gvisor,
    Runc,
    /// A containerd runtime type other than those of the two above.
    Other(String),
}

impl HandlerKind {
    pub fn runtime_type(&self) -> &str {
        match self {
            Self::Gvisor => "io.containerd.runsc.v1",
            Self::Runc => "io.containerd.runc.v2",
            Self::Other(runtime_type) => runtime_type,
        }
    }
}

#[derive(Clone, Debug)]
pub struct RuntimeClass {
    pub name: RuntimeClassName,
    pub overhead: BTreeMap<LabelKey, Quantity>,
}

#[derive(Clone, Debug, Default)]
pub struct Containerd {
    pub dropins: Vec<LocalPath>,
    pub enable_selinux: Option<Located<bool>>,
    /// Registries are sorted by name.
    pub registries: Vec<Located<RegistryHosts>>,
}

/// Where containerd pulls one registry's images from. It has a mirror, a CA, or both.
#[derive(Clone, Debug)]
pub struct RegistryHosts {
    /// `HOST` or `HOST:PORT`, as images name it, or `_default`.
    pub name: String,
    /// The addresses have no login, query or fragment.
    pub mirrors: Vec<Url>,
    pub ca: Option<LocalPath>,
}

#[derive(Clone, Debug)]
pub struct Nodes {
    /// The list is sorted, has no repeats, and is never empty.
    pub roles: Vec<Role>,
    /// The labels have only keys that kubelet accepts.
    pub labels: Labels,
    pub taints: Vec<Taint>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Worker,
    ControlPlane,
}

/// The images to build, of which there is at least one.
#[derive(Clone, Debug)]
pub struct Outputs {
    pub sysext: Option<SysextOutput>,
    pub oci: Option<OciOutput>,
}

/// The sysext's settings. The base's profile decides those that are `None`.
#[derive(Clone, Debug, Default)]
pub struct SysextOutput {
    /// Where the recipe asks for the sysext, unless it is built by default.
    pub at: Option<Location>,
    pub format: Option<Located<FileSystem>>,
    pub compression: Option<Located<Compression>>,
    pub verity: Option<Located<bool>>,
}

#[derive(Clone, Debug, Default)]
pub struct OciOutput {
    /// The layers' compression: zstd, gzip or none.
    pub compression: Option<Located<Compression>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FileSystem {
    Squashfs,
    Erofs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    Zstd,
    Gzip,
    Xz,
    Lz4,
    None,
}
