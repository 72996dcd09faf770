//! Proving a handler by starting a sandbox under it.

use super::cri::Cri;
use super::cri::messages::{
    LinuxPodSandboxConfig, LinuxSandboxSecurityContext, NAMESPACE_CONTAINER, NAMESPACE_NODE,
    NamespaceOption, PodSandboxConfig, PodSandboxMetadata, RunPodSandboxRequest,
};
use super::systemd::Systemd;
use crate::recipe::CgroupDriver;
use crate::support::error::{Context, Result};

const LABEL: &str = "nodegraft.probe";
/// With no `-`, which would nest it under systemd.
const CGROUP: &str = "nodegraft_probe";

/// Starts a sandbox and removes it.
pub fn run(cri: &Cri, handler: &str, driver: Option<CgroupDriver>) -> Result<()> {
    let config = PodSandboxConfig {
        metadata: PodSandboxMetadata {
            name: format!("probe-{handler}"),
            uid: format!("nodegraft-probe-{}", std::process::id()),
            namespace: "nodegraft".to_owned(),
        },
        labels: [(LABEL.to_owned(), "true".to_owned())].into(),
        linux: LinuxPodSandboxConfig {
            cgroup_parent: match driver {
                Some(CgroupDriver::Systemd) => format!("{CGROUP}.slice"),
                _ => format!("/{CGROUP}"),
            },
            security_context: LinuxSandboxSecurityContext {
                // CNI plugins refuse a pod that the cluster does not know.
                namespace_options: NamespaceOption {
                    network: NAMESPACE_NODE,
                    pid: NAMESPACE_CONTAINER,
                },
            },
        },
    };
    let request = RunPodSandboxRequest {
        config,
        runtime_handler: handler.to_owned(),
    };
    let id = cri.run_sandbox(request).context(|| "no sandbox starts")?;
    cri.remove_sandbox(id)
        .context(|| "its sandbox cannot be removed")
}

/// Removes the sandboxes of probes that failed or were killed, and the probes' cgroup.
pub fn clear(cri: &Cri, systemd: &Systemd<'_>) -> Result<()> {
    for sandbox in cri.sandboxes()? {
        if sandbox.labels.contains_key(LABEL) {
            cri.remove_sandbox(sandbox.id)?;
        }
    }
    // cgroup v1 has a tree for each controller.
    let top = std::path::PathBuf::from("/sys/fs/cgroup");
    let trees = crate::support::disk::list(&top)
        .unwrap_or_default()
        .into_iter();
    let slice = format!("{CGROUP}.slice");
    let mut has_slice = false;
    for tree in trees.chain([top]) {
        _ = std::fs::remove_dir(tree.join(CGROUP));
        has_slice |= tree.join(&slice).exists();
    }
    if has_slice {
        systemd.systemctl(&["stop", &slice])?;
    }
    Ok(())
}
