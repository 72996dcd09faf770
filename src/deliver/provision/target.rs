//! What differs between targets. The facts are data, in `targets.toml`.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::recipe::{ContainerRuntime, Kubernetes};
use crate::support::error::Result;
use crate::target::Host;

const DATA: &str = include_str!("targets.toml");
const GENERIC: &str = "any";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Data {
    distro: BTreeMap<String, toml::Table>,
    kubernetes: BTreeMap<String, KubernetesData>,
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
struct KubernetesData {
    labels: Option<LabelRoute>,
    with: Vec<String>,
    without: Vec<String>,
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
    pub host: Host,
    pub labels: Option<LabelRoute>,
}

impl Target {
    pub fn of(distro: &str, kubernetes: Kubernetes, runtime: ContainerRuntime) -> Result<Self> {
        let mut data: Data = toml::from_str(DATA)?;
        let mut keys = data.distro.remove(GENERIC).unwrap_or_default();
        keys.extend(data.distro.remove(distro).into_iter().flatten());
        let mut distro: Distro = keys.try_into()?;

        let name: String = toml::Value::try_from(kubernetes)?.try_into()?;
        let own = data.kubernetes.remove(&name).unwrap_or_default();
        for kinds in [&mut distro.local, &mut distro.published] {
            kinds.extend(own.with.iter().cloned());
            kinds.retain(|kind| !own.without.contains(kind));
        }
        Ok(Self {
            distro,
            host: Host::of(kubernetes, runtime),
            labels: own.labels,
        })
    }

    /// The units, with spaces between, of which one runs the node's containers.
    pub fn units(&self) -> String {
        self.host.units.join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::deliver::provision::KINDS;
    use crate::target::profile_names;

    #[test]
    fn the_data_names_only_what_exists() {
        let data: Data = toml::from_str(DATA).unwrap();
        let kind = |name: &String| KINDS.iter().find(|kind| kind.name == name).unwrap();
        for distro in data.distro.keys() {
            assert!(profile_names().contains(&&**distro), "{distro}");
            for name in data.kubernetes.keys() {
                let kubernetes = serde_json::from_value(name.as_str().into()).unwrap();
                let target = Target::of(distro, kubernetes, ContainerRuntime::CriO).unwrap();
                let Distro {
                    local, published, ..
                } = target.distro;
                assert!(local.iter().all(|name| kind(name).local.is_some()));
                assert!(published.iter().all(|name| kind(name).published.is_some()));
            }
        }
    }
}
