//! The files that bring an extension to nodes, in the form that their provisioning takes.

mod cloud_init;
mod containerfile;
mod eks;
mod fetch;
mod ignition;
pub mod install_script;
mod kairos;
mod kops;
mod kubelet;
mod packer;
mod site;
mod sysupdate;
mod talos;
mod target;

use std::collections::BTreeMap;

use serde::Serialize;

pub use site::{BaseUrl, Site, read_certificates};
use target::Target;

use crate::extension::manifest::{Artifact, Manifest};
use crate::support::arch::Arch;
use crate::support::digest::Sha256;
use crate::support::error::Result;
use crate::wiring::Contents;

/// Writes files that work from the output folder, named as within its `install/`.
type Local = fn(&Delivery<'_>) -> Result<Vec<File>>;
/// Writes files that fetch from a site, named as within its flat folder.
type Published = fn(&Delivery<'_>, &Site) -> Result<Vec<File>>;

struct Kind {
    /// What `targets.toml` and the manifest call it.
    name: &'static str,
    local: Option<Local>,
    published: Option<Published>,
}

const fn kind(name: &'static str, local: Option<Local>, published: Option<Published>) -> Kind {
    Kind {
        name,
        local,
        published,
    }
}

#[rustfmt::skip]
const KINDS: &[Kind] = &[
    kind("install.sh", Some(install_script::local), Some(install_script::published)),
    kind("butane", Some(ignition::local_butane), Some(ignition::butane)),
    kind("ignition", None, Some(ignition::ignition)),
    kind("cloud-init", None, Some(cloud_init::published)),
    kind("eks", None, Some(eks::published)),
    kind("kops", Some(kops::local), Some(kops::published)),
    kind("packer", Some(packer::local), None),
    kind("containerfile", Some(containerfile::local), Some(containerfile::published)),
    kind("talos", Some(talos::local), Some(talos::published)),
    kind("kairos", Some(kairos::local), Some(kairos::published)),
    kind("sysupdate", None, Some(sysupdate::published)),
];

pub struct File {
    pub name: String,
    /// `None` serves every architecture.
    pub arch: Option<Arch>,
    pub bytes: Vec<u8>,
}

impl File {
    fn new(name: impl Into<String>, arch: Option<Arch>, bytes: impl Into<Vec<u8>>) -> Self {
        Self {
            name: name.into(),
            arch,
            bytes: bytes.into(),
        }
    }
}

/// A file that provisioning writes on the node.
struct NodeFile {
    path: String,
    text: String,
}

/// One architecture's sysext.
pub struct Image<'a> {
    pub arch: Arch,
    pub artifact: &'a Artifact,
    /// What the names of its published files start with.
    stem: String,
}

impl Image<'_> {
    pub fn sha256(&self) -> Sha256 {
        self.artifact.sha256
    }

    /// What systemd must be told beside the image, or else it leaves the hash tree unused.
    pub fn unsigned_root_hash(&self) -> Option<Sha256> {
        let unsigned = self.artifact.verity.filter(|it| it.certificate.is_none());
        unsigned.map(|it| it.root_hash)
    }

    /// The fingerprint of the certificate that a node must trust.
    pub fn certificate(&self) -> Option<Sha256> {
        self.artifact.verity?.certificate
    }

    /// The published name of a file that belongs to this image.
    fn file_name(&self, suffix: &str) -> String {
        format!("{}.{suffix}", self.stem)
    }

    pub fn published_name(&self) -> String {
        self.file_name("raw")
    }

    pub fn installer_name(&self) -> String {
        self.file_name(install_script::NAME)
    }

    fn file(&self, suffix: &str, bytes: impl Into<Vec<u8>>) -> File {
        File::new(self.file_name(suffix), Some(self.arch), bytes)
    }
}

/// A built extension, and the nodes that it is for.
pub struct Delivery<'a> {
    pub manifest: &'a Manifest,
    pub images: Vec<Image<'a>>,
    contents: BTreeMap<Arch, Contents>,
    target: Target,
}

impl<'a> Delivery<'a> {
    /// The manifest must list the sysexts. `read` gives the contents of each.
    pub fn of(
        manifest: &'a Manifest,
        read: impl Fn(&Image<'_>) -> Result<Contents>,
    ) -> Result<Self> {
        let (name, base) = (&manifest.name, &manifest.base);
        let sysexts = manifest.artifacts.iter().filter(|it| it.kind == "sysext");
        let images = sysexts.filter_map(|artifact| {
            let arch = artifact.arch()?;
            // No name has `_` or `.`, so no extension's pattern matches another's files.
            let stem = match &manifest.version {
                Some(version) => format!("{name}_{version}"),
                None => format!("{name}.{:.12}", artifact.sha256.to_string()),
            };
            Some(Image {
                arch,
                artifact,
                stem: format!("{stem}_{}", arch.systemd_name()),
            })
        });
        let images: Vec<_> = images.collect();
        let contents = images.iter().map(|image| Ok((image.arch, read(image)?)));
        Ok(Self {
            manifest,
            contents: contents.collect::<Result<_>>()?,
            images,
            target: Target::of(&base.distro, base.kubernetes, base.runtime)?,
        })
    }

    /// Each file of `install/`, with its kind.
    pub fn local(&self) -> Result<Vec<(&'static str, File)>> {
        gather(&self.target.distro.local, |kind| Some(kind.local?(self)))
    }

    /// Each provisioning file of a published folder, with its kind.
    pub fn published(&self, site: &Site) -> Result<Vec<(&'static str, File)>> {
        let kinds = &self.target.distro.published;
        gather(kinds, |kind| Some(kind.published?(self, site)))
    }

    /// Whether the target's nodes take published files of this kind.
    pub fn publishes(&self, kind: &str) -> bool {
        self.target.distro.published.iter().any(|it| it == kind)
    }

    /// Why `systemd-sysupdate` could not follow this extension at a site that it is meant to.
    pub fn update_obstacle(&self, site: &Site) -> Option<&'static str> {
        sysupdate::obstacle(self, site).filter(|_| sysupdate::is_wanted(self))
    }

    /// The published name of a file that serves every architecture.
    pub fn file_name(&self, suffix: &str) -> String {
        match &self.manifest.version {
            Some(version) => format!("{}_{version}.{suffix}", self.manifest.name),
            None => format!("{}.{suffix}", self.manifest.name),
        }
    }

    /// The name, and the version if there is one.
    pub fn title(&self) -> String {
        match &self.manifest.version {
            Some(version) => format!("{} {version}", self.manifest.name),
            None => self.manifest.name.to_string(),
        }
    }

    fn has_overlay(&self) -> bool {
        (self.manifest.artifacts.iter()).any(|artifact| artifact.path.starts_with("oci/"))
    }

    fn for_each_image(&self, file: impl Fn(&Image<'_>) -> Result<File>) -> Result<Vec<File>> {
        self.images.iter().map(file).collect()
    }
}

fn gather(
    wanted: &[String],
    write: impl Fn(&Kind) -> Option<Result<Vec<File>>>,
) -> Result<Vec<(&'static str, File)>> {
    let mut all = Vec::new();
    for kind in KINDS {
        if wanted.iter().any(|name| name == kind.name) {
            let files = write(kind).transpose()?.into_iter().flatten();
            all.extend(files.map(|file| (kind.name, file)));
        }
    }
    Ok(all)
}

/// A YAML document below a comment. Long lines stay whole, so that an address can be searched for.
fn yaml(comment: &str, value: &impl Serialize) -> Result<String> {
    let mut options = serde_saphyr::SerializerOptions::default();
    options.folded_wrap_chars = 1 << 20;
    let comment: String = comment.lines().map(|line| format!("# {line}\n")).collect();
    Ok(comment + &serde_saphyr::to_string_with_options(value, options)?)
}
