//! Which unit runs the node's container runtime.

use std::cmp::Reverse;
use std::path::PathBuf;

use super::systemd::Systemd;
use crate::extension::manifest::Manifest;
use crate::recipe::{ContainerRuntime, Kubernetes};
use crate::support::error::{Result, error};
use crate::target::{Host, Mechanism};

/// A node may have a containerd beside any of the others, for Docker, so it comes last.
const KINDS: [(Kubernetes, ContainerRuntime); 5] = [
    (Kubernetes::K3s, ContainerRuntime::Containerd),
    (Kubernetes::Rke2, ContainerRuntime::Containerd),
    (Kubernetes::K0s, ContainerRuntime::Containerd),
    (Kubernetes::Kubeadm, ContainerRuntime::CriO),
    (Kubernetes::Kubeadm, ContainerRuntime::Containerd),
];

#[derive(Clone)]
pub struct Service {
    pub unit: &'static str,
    pub host: Host,
    /// The CRI socket that the user has named.
    pub socket: Option<PathBuf>,
}

pub fn host_of(manifest: &Manifest) -> Host {
    Host::of(manifest.base.kubernetes, manifest.base.runtime)
}

impl Service {
    /// Of several, it prefers one that an extension is built for, unless another clearly runs the pods.
    pub fn find(systemd: &Systemd<'_>, wanted: &[Host], socket: Option<PathBuf>) -> Result<Self> {
        let hosts = KINDS.map(|(kubernetes, runtime)| Host::of(kubernetes, runtime));
        let all = (hosts.iter()).flat_map(|&host| host.units.iter().map(move |&unit| (unit, host)));
        let names: Vec<_> = all.clone().map(|(unit, _)| unit).collect();
        let states = systemd.properties(&names, "LoadState,ActiveState")?;
        let ranked = all.zip(states).map(|((unit, host), state)| {
            let is = |key: &str, value| state.get(key).is_some_and(|found| found == value);
            let runs = is("ActiveState", "active") || is("ActiveState", "activating");
            let (exists, is_wanted) = (is("LoadState", "loaded"), wanted.contains(&host));
            let is_plain = host.mechanism == Mechanism::Composer;
            let rank = [
                runs && is_wanted,
                runs && !is_plain,
                exists && is_wanted,
                runs,
                exists,
                is_wanted,
                is_plain,
            ];
            (rank, unit, host)
        });
        let (_, unit, host) = (ranked.min_by_key(|(rank, ..)| Reverse(*rank)))
            .ok_or_else(|| error!("systemctl shows no unit"))?;
        Ok(Self { unit, host, socket })
    }

    pub fn restart(&self, systemd: &Systemd<'_>) -> Result<()> {
        // Earlier starts must not count against the unit's limit. It fails for a unit that is not loaded.
        _ = systemd.systemctl(&["reset-failed", self.unit]);
        let restarted = systemd.systemctl(&["restart", self.unit]);
        restarted
            .map(drop)
            .map_err(|error| error.hint(self.log_hint()))
    }

    pub fn log_hint(&self) -> String {
        format!("`journalctl -u {}` may say more", self.unit)
    }
}
