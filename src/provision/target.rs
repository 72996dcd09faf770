//! What differs between targets. The facts are data, in `targets.toml`.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::error::{Result, error};
use crate::manifest::Base;

const DATA: &str = include_str!("targets.toml");
const GENERIC: &str = "any";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Data {
    distro: BTreeMap<String, toml::Table>,
    kubernetes: BTreeMap<String, Kubernetes>,
    runtime: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Distro {
    pub local: Vec<String>,
    pub published: Vec<String>,
    pub butane: BTreeMap<String, String>,
    pub lookup: String,
    pub store: String,
    pub links: bool,
    pub merges: bool,
    pub anchors: String,
    pub sysctls: BTreeMap<String, u64>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Kubernetes {
    units: Vec<String>,
    labels: Option<LabelRoute>,
    only: Vec<String>,
}

/// The folder of a file that gives kubelet labels and taints.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LabelRoute {
    /// A drop-in for a unit that passes `$KUBELET_EXTRA_ARGS`.
    ExtraArgs(String),
    /// A part of the configuration of k3s or RKE2.
    Config(String),
}

pub struct Target {
    pub distro: Distro,
    /// One of them runs the node's containers.
    pub units: Vec<String>,
    pub labels: Option<LabelRoute>,
}

impl Target {
    pub fn of(base: &Base) -> Result<Self> {
        Self::named(&base.distro, "kubeadm", "containerd")
    }

    fn named(distro: &str, kubernetes: &str, runtime: &str) -> Result<Self> {
        let unknown = |name| {
            error!("this nodegraft cannot provision nodes with `{name}`")
                .hint("use the nodegraft that made the build")
        };
        let mut data: Data = toml::from_str(DATA)?;
        let mut keys = data.distro.remove(GENERIC).unwrap_or_default();
        let own_keys = data.distro.remove(distro);
        let is_generic = own_keys.is_none();
        keys.extend(own_keys.into_iter().flatten());
        let mut distro: Distro = keys.try_into()?;

        let own = (data.kubernetes.remove(kubernetes)).ok_or_else(|| unknown(kubernetes))?;
        // A recipe that names neither a distribution nor a Kubernetes may be meant for any.
        if !is_generic || !own.units.is_empty() {
            for kind in data.kubernetes.values().flat_map(|other| &other.only) {
                distro.local.retain(|it| it != kind);
                distro.published.retain(|it| it != kind);
            }
        }
        let units = match own.units.is_empty() {
            true => vec![
                data.runtime
                    .remove(runtime)
                    .ok_or_else(|| unknown(runtime))?,
            ],
            false => own.units,
        };
        Ok(Self {
            distro,
            units,
            labels: own.labels,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::provision::KINDS;

    #[test]
    fn every_target_names_kinds_that_exist() {
        let data: Data = toml::from_str(DATA).unwrap();
        let kind = |name: &String| KINDS.iter().find(|kind| kind.name == name).unwrap();
        for distro in data.distro.keys() {
            for kubernetes in data.kubernetes.keys() {
                let target = Target::named(distro, kubernetes, "cri-o").unwrap();
                assert!((target.distro.local.iter()).all(|name| kind(name).local.is_some()));
                assert!(
                    (target.distro.published.iter().map(kind)).all(|it| it.published.is_some())
                );
            }
        }
    }
}
