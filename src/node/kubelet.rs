//! What can be seen of Kubernetes on a node without asking the cluster.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::process::Process;
use super::root::Root;
use crate::recipe::CgroupDriver;
use crate::support::{disk, text};
use crate::wiring::installer::CONTROL_PLANE_FILES;

const USUAL_CONFIG: &str = "/var/lib/kubelet/config.yaml";

/// What shows that a root is a control plane's.
pub fn control_plane_file(root: &Root) -> Option<String> {
    let file = CONTROL_PLANE_FILES.iter().find(|file| root.has(file))?;
    Some(format!("it has {file}"))
}

/// What shows that the running node is a control plane.
pub fn control_plane_sign(root: &Root) -> Option<String> {
    let runs = || Process::named("kube-apiserver").any(|server| server.has_node_network());
    control_plane_file(root).or_else(|| runs().then(|| "it runs kube-apiserver".to_owned()))
}

/// The driver that kubelet is configured with; `None` where no kubelet is found.
pub fn cgroup_driver() -> Option<CgroupDriver> {
    let Some(kubelet) = Process::named("kubelet\n").find(Process::has_node_network) else {
        return driver_in(&[USUAL_CONFIG.into()]);
    };
    if let Some(flag) = kubelet.flag("--cgroup-driver") {
        return serde_json::from_value(flag.into()).ok();
    }
    let path = |flag| kubelet.flag(flag).map(|path| kubelet.resolve(&path));
    let drop_ins = path("--config-dir").and_then(|directory| disk::list(&directory).ok());
    let drop_ins = drop_ins
        .into_iter()
        .flatten()
        .filter(|file| file.extension().is_some_and(|suffix| suffix == "conf"));
    driver_in(&Vec::from_iter(
        path("--config").into_iter().chain(drop_ins),
    ))
}

/// A later file wins. The driver is unknown if one of the files cannot be read.
fn driver_in(files: &[PathBuf]) -> Option<CgroupDriver> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Config {
        cgroup_driver: Option<CgroupDriver>,
    }
    let read = |file: &Path| -> Option<Config> {
        serde_saphyr::from_str(&text::read_file(file, 1 << 20).ok()?.text).ok()
    };
    files
        .iter()
        .try_fold(CgroupDriver::Cgroupfs, |driver, file| {
            Some(read(file)?.cgroup_driver.unwrap_or(driver))
        })
}
