//! What a runtime says of itself, whichever of CRI's methods and fields it knows.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::recipe::CgroupDriver;
use crate::wiring::cri::{
    DRIVER_CGROUPFS, DRIVER_SYSTEMD, RuntimeConfigResponse, RuntimeFeatures,
    RuntimeHandlerFeatures, StatusResponse, VersionResponse,
};

const RUNC_TYPE: &str = "io.containerd.runc.v2";

pub struct Report {
    pub name: String,
    pub version: String,
    pub cgroup_driver: Option<(CgroupDriver, DriverSource)>,
    pub features: Option<RuntimeFeatures>,
    pub default_handler: Option<String>,
    pub handlers: BTreeMap<String, Handler>,
    pub enables_selinux: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DriverSource {
    /// CRI's `RuntimeConfig`, which a recent kubelet follows.
    RuntimeConfig,
    Configuration,
}

#[derive(Default)]
pub struct Handler {
    pub runtime_type: Option<String>,
    pub features: Option<RuntimeHandlerFeatures>,
}

/// containerd's `info["config"]`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    containerd: Runtimes,
    enable_selinux: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Runtimes {
    default_runtime_name: Option<String>,
    runtimes: BTreeMap<String, RuntimeTable>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RuntimeTable {
    runtime_type: String,
    options: Option<BTreeMap<String, serde_json::Value>>,
}

impl Runtimes {
    /// That of the first runc handler with options, the default one first.
    fn cgroup_driver(&self) -> Option<CgroupDriver> {
        let default = self.runtimes.get(self.default_runtime_name.as_ref()?);
        let options = default
            .into_iter()
            .chain(self.runtimes.values())
            .filter(|table| table.runtime_type == RUNC_TYPE)
            .find_map(|table| table.options.as_ref());
        let is_systemd = options.and_then(|options| options.get("SystemdCgroup")?.as_bool());
        Some(match is_systemd {
            Some(true) => CgroupDriver::Systemd,
            _ => CgroupDriver::Cgroupfs,
        })
    }
}

impl Report {
    pub fn new(
        version: VersionResponse,
        status: StatusResponse,
        runtime_config: Option<RuntimeConfigResponse>,
    ) -> Self {
        let config: Config = status
            .info
            .get("config")
            .and_then(|json| serde_json::from_str(json).ok())
            .unwrap_or_default();
        let reported = runtime_config.and_then(|answer| match answer.linux?.cgroup_driver {
            DRIVER_SYSTEMD => Some(CgroupDriver::Systemd),
            DRIVER_CGROUPFS => Some(CgroupDriver::Cgroupfs),
            _ => None,
        });
        let cgroup_driver = match reported {
            Some(driver) => Some((driver, DriverSource::RuntimeConfig)),
            None => config
                .containerd
                .cgroup_driver()
                .zip(Some(DriverSource::Configuration)),
        };

        let mut handlers = BTreeMap::<_, Handler>::new();
        for (name, table) in config.containerd.runtimes {
            handlers.entry(name).or_default().runtime_type = Some(table.runtime_type);
        }
        for handler in status.runtime_handlers {
            if !handler.name.is_empty() {
                handlers.entry(handler.name).or_default().features = handler.features;
            }
        }
        Self {
            name: version.runtime_name,
            version: version.runtime_version,
            cgroup_driver,
            features: status.features,
            default_handler: config.containerd.default_runtime_name,
            handlers,
            enables_selinux: config.enable_selinux,
        }
    }
}
