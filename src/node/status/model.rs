//! The types that `node status --json` prints.

use serde::Serialize;

use crate::image::os_release::Mismatch;
use crate::image::tree::ImagePath;
use crate::node::cri::DriverSource;
use crate::node::installed::Form;
use crate::node::runtime::Proof;
use crate::recipe::CgroupDriver;
use crate::support::arch::Arch;
use crate::support::error::{Error, Result, error};
use crate::support::names::{HandlerName, Labels, RuntimeClassName};

/// The state of a node. In all of these types, `None` means unknown.
#[derive(Serialize)]
pub struct Status {
    pub(super) schema: u32,
    /// No extension of nodegraft's, and no handler, has a problem.
    pub ok: bool,
    pub node: NodeStatus,
    /// `None` in a root that is not running.
    pub runtime: Option<RuntimeStatus>,
    pub extensions: Vec<ExtensionStatus>,
    pub labels: Labels,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct NodeStatus {
    pub architecture: Option<Arch>,
    pub systemd: Option<u32>,
    pub has_sysext: bool,
    pub control_plane: bool,
    pub virtualization: Option<bool>,
}

#[derive(Serialize)]
pub struct RuntimeStatus {
    pub name: Option<String>,
    pub version: Option<String>,
    pub socket: String,
    /// Why the runtime does not answer.
    pub error: Option<String>,
    pub default_handler: Option<String>,
    /// Every handler that the runtime lists, the node's own included.
    pub handlers: Option<Vec<String>>,
    pub cgroup_driver: Option<CgroupDriver>,
    pub cgroup_driver_source: Option<DriverSource>,
    pub kubelet_cgroup_driver: Option<CgroupDriver>,
    pub kubelet_differs: Option<bool>,
    pub features: NodeFeatures,
}

#[derive(Serialize)]
pub struct NodeFeatures {
    pub supplemental_groups_policy: Option<bool>,
    pub user_namespaces_host_network: Option<bool>,
}

#[derive(Serialize)]
pub struct ExtensionStatus {
    pub name: String,
    pub version: Option<String>,
    /// The release that built the extension, or `None` if another program did.
    pub nodegraft: Option<String>,
    /// An unreadable image may be nodegraft's, so its problems count.
    #[serde(skip)]
    pub(super) is_unreadable: bool,
    pub form: Form,
    pub path: Option<ImagePath>,
    /// The extension's files are in `/usr`, as a copy's always are.
    pub merged: bool,
    pub mismatch: Option<Mismatch>,
    pub problems: Vec<String>,
    pub handlers: Vec<HandlerStatus>,
    pub labels: Labels,
}

#[derive(Serialize)]
pub struct HandlerStatus {
    pub name: HandlerName,
    pub runtime_type: String,
    pub runtime_class: RuntimeClassName,
    pub version: Option<String>,
    pub works: Option<bool>,
    /// The last proof since the runtime started.
    pub proof: Proof,
    /// Why that proof has failed, or could not be made.
    pub proof_reason: Option<String>,
    /// Whether a sandbox started and was removed in this run.
    pub probed: Option<bool>,
    /// The extension whose handler of this name is in force instead.
    pub overridden_by: Option<String>,
    pub features: HandlerFeatures,
    pub problems: Vec<String>,
}

#[derive(Serialize)]
pub struct HandlerFeatures {
    pub user_namespaces: Option<bool>,
    pub recursive_read_only_mounts: Option<bool>,
}

impl Status {
    /// One `KEY=VALUE` on each line.
    pub fn label_lines(&self) -> String {
        let lines = self.labels.iter();
        lines
            .map(|(key, value)| format!("{key}={value}\n"))
            .collect()
    }

    /// Fails with every problem of nodegraft's extensions.
    pub fn verdict(&self) -> Result<()> {
        let ours = self
            .extensions
            .iter()
            .filter(|extension| extension.nodegraft.is_some() || extension.is_unreadable);
        let findings: Vec<_> = ours.flat_map(ExtensionStatus::faults).collect();
        if findings.is_empty() {
            Ok(())
        } else {
            Err(error!("not all that is installed can work").with_findings(findings))
        }
    }
}

impl ExtensionStatus {
    fn faults(&self) -> Vec<Error> {
        let own = self.problems.iter();
        let mut faults: Vec<_> = own
            .map(|problem| error!("the extension `{}`: {problem}", self.name))
            .collect();
        for HandlerStatus { name, problems, .. } in &self.handlers {
            let own = problems
                .iter()
                .filter(|problem| !self.problems.contains(problem));
            faults.extend(own.map(|problem| error!("the handler `{name}` cannot work: {problem}")));
        }
        faults
    }
}
