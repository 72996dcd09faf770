//! How each Kubernetes distribution runs its container runtime.

use crate::recipe::{ContainerRuntime, Kubernetes};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Host {
    /// The units whose restart makes the runtime read its configuration. A node runs one of them.
    /// A worker's unit comes first.
    pub units: &'static [&'static str],
    /// Where CRI is served, unless the node has moved it.
    pub socket: &'static str,
    pub mechanism: Mechanism,
}

/// How the runtime learns of an extension.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    /// containerd is started with a composed configuration.
    Composer,
    /// Before the unit starts, a file goes into a directory that containerd imports. The word tells
    /// `overlays/composer/place.sh` which directory that is.
    Imports(&'static str),
    /// Before the unit starts, a file goes into CRI-O's `crio.conf.d`.
    CrioDropIn,
    /// The image has a file that Talos merges into containerd's configuration.
    TalosPart,
}

impl Host {
    pub fn of(kubernetes: Kubernetes, runtime: ContainerRuntime) -> Self {
        use ContainerRuntime::{Containerd, CriO};
        use Kubernetes::{K0s, K3s, Kops, Kubeadm, Rke2, Talos};
        use Mechanism::{Composer, CrioDropIn, Imports, TalosPart};
        let (units, socket, mechanism): (&[_], _, _) = match (kubernetes, runtime) {
            (Talos, _) => (&[], "/run/containerd/containerd.sock", TalosPart),
            (_, CriO) => (&["crio.service"], "/run/crio/crio.sock", CrioDropIn),
            (Kubeadm | Kops, Containerd) => (
                &["containerd.service"],
                "/run/containerd/containerd.sock",
                Composer,
            ),
            (K3s, Containerd) => (
                &["k3s-agent.service", "k3s.service"],
                "/run/k3s/containerd/containerd.sock",
                Imports("k3s"),
            ),
            (Rke2, Containerd) => (
                &["rke2-agent.service", "rke2-server.service"],
                "/run/k3s/containerd/containerd.sock",
                Imports("rke2"),
            ),
            (K0s, Containerd) => (
                &["k0sworker.service", "k0scontroller.service"],
                "/run/k0s/containerd.sock",
                Imports("k0s"),
            ),
        };
        Self {
            units,
            socket,
            mechanism,
        }
    }
}
