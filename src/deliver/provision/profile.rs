//! How the nodes of each target are provisioned. The facts are data, in `profiles.toml`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use crate::extension::manifest::Manifest;
use crate::image::os_release::WILDCARD;
use crate::recipe::{ContainerRuntime, Kubernetes, Role};
use crate::support::error::Result;
use crate::target::Profile;

const DATA: &str = include_str!("profiles.toml");
const GENERIC_DISTRO: &str = "any";
/// The `ID` in the os-release of the nodes that nodeadm starts.
const EKS_ID: &str = "amzn";

/// A kind of provisioning file. The files are written in the order of the variants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FileKind {
    #[serde(rename = "install.sh")]
    Installer,
    Butane,
    Ignition,
    CloudInit,
    Eks,
    Kops,
    Packer,
    Containerfile,
    Talos,
    Kairos,
    Sysupdate,
}

impl FileKind {
    /// Returns the name that the manifest and `--json` use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Installer => "install.sh",
            Self::Butane => "butane",
            Self::Ignition => "ignition",
            Self::CloudInit => "cloud-init",
            Self::Eks => "eks",
            Self::Kops => "kops",
            Self::Packer => "packer",
            Self::Containerfile => "containerfile",
            Self::Talos => "talos",
            Self::Kairos => "kairos",
            Self::Sysupdate => "sysupdate",
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ProfileData {
    distro: BTreeMap<String, toml::Table>,
    kubernetes: BTreeMap<String, KubernetesProvisioning>,
}

/// `profiles.toml` explains each field.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DistroProvisioning {
    pub local: BTreeSet<FileKind>,
    pub published: BTreeSet<FileKind>,
    pub butane: BTreeMap<String, ButaneVariant>,
    pub lookup: String,
    pub store: String,
    pub programs: String,
    pub links: bool,
    pub merges: bool,
    pub anchors: Option<String>,
    pub sysctls: BTreeMap<String, u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ButaneVariant {
    /// The version of the variant that means Ignition's spec 3.3.
    pub version: String,
    /// The `ID` in the os-release of the variant's nodes.
    id: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct KubernetesProvisioning {
    labels: Option<LabelRoute>,
    with: Vec<FileKind>,
    without: Vec<FileKind>,
}

/// The way by which labels and taints reach kubelet.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LabelRoute {
    /// They are added to the arguments of `kubelet.service`.
    Arguments,
    /// They go into a file in this directory, which the units read when they start.
    Config {
        directory: String,
        units: Vec<String>,
    },
}

pub struct ProvisioningProfile {
    pub distro: DistroProvisioning,
    /// There is one route for each kind of Kubernetes that the image may be wired for.
    pub label_routes: Vec<LabelRoute>,
}

impl ProvisioningProfile {
    pub fn of(manifest: &Manifest) -> Result<Self> {
        let base = &manifest.base;
        let mut data: ProfileData = toml::from_str(DATA)?;
        let mut keys = data.distro.remove(GENERIC_DISTRO).unwrap_or_default();
        keys.extend(data.distro.remove(&base.distro).unwrap_or_default());
        let mut distro: DistroProvisioning = keys.try_into()?;

        let (mut label_routes, mut with, mut without) = (Vec::new(), Vec::new(), Vec::new());
        for kubernetes in wired_kubernetes(manifest) {
            let name: String = toml::Value::try_from(kubernetes)?.try_into()?;
            let provisioning = data.kubernetes.remove(&name).unwrap_or_default();
            label_routes.extend(provisioning.labels);
            with.extend(provisioning.with);
            without.extend(provisioning.without);
        }

        // A file that belongs to one distribution is of no use if its nodes pass over the image.
        let image_id = base.matches.get("ID").map_or(WILDCARD, String::as_str);
        let is_merged_by = |id: &str| image_id == WILDCARD || image_id == id;
        distro.butane.retain(|_, variant| is_merged_by(&variant.id));
        if !is_merged_by(EKS_ID) || !manifest.roles.contains(&Role::Worker) {
            without.push(FileKind::Eks);
        }
        if base.runtime == ContainerRuntime::CriO {
            without.extend([FileKind::Eks, FileKind::Kops]);
        }
        for kinds in [&mut distro.local, &mut distro.published] {
            kinds.extend(with.iter().copied());
            kinds.retain(|kind| !without.contains(kind));
        }
        Ok(Self {
            distro,
            label_routes,
        })
    }
}

/// An image for Kairos is wired for several kinds, of which its manifest names only the first.
fn wired_kubernetes(manifest: &Manifest) -> Vec<Kubernetes> {
    let named = manifest.base.kubernetes;
    match Profile::named(&manifest.base.distro) {
        Ok(profile) if profile.kubernetes.first() == Some(&named) => profile.kubernetes.clone(),
        _ => vec![named],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_data_names_only_targets_that_exist() {
        let data: ProfileData = toml::from_str(DATA).unwrap();
        for (distro, own_keys) in &data.distro {
            assert_eq!(Profile::named(distro).unwrap().name, *distro);
            let mut keys = data.distro[GENERIC_DISTRO].clone();
            keys.extend(own_keys.clone());
            keys.try_into::<DistroProvisioning>().unwrap();
        }
        for name in data.kubernetes.keys() {
            serde_json::from_value::<Kubernetes>(name.as_str().into()).unwrap();
        }
    }
}
