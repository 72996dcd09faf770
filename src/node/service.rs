//! Which unit runs the node's container runtime.

use std::cmp::Reverse;
use std::path::PathBuf;

use super::systemd;
use crate::extension::manifest::Manifest;
use crate::support::error::{Result, error};
use crate::target::{Host, Mechanism};
use crate::wiring::installer::RUNTIME_KINDS;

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
    pub fn find(wanted: &[Host], socket: Option<PathBuf>) -> Result<Self> {
        let hosts = RUNTIME_KINDS.map(|(_, kubernetes, runtime)| Host::of(kubernetes, runtime));
        let all = hosts
            .iter()
            .flat_map(|&host| host.units.iter().map(move |&unit| (unit, host)));
        let names: Vec<_> = all.clone().map(|(unit, _)| unit).collect();
        let states = systemd::properties(&names, "LoadState,ActiveState")?;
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
        let (_, unit, host) = ranked
            .min_by_key(|(rank, ..)| Reverse(*rank))
            .ok_or_else(|| error!("systemctl shows no unit"))?;
        Ok(Self { unit, host, socket })
    }
}
