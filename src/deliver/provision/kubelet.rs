//! The systemd drop-ins by which an extension's labels and taints reach kubelet.
//!
//! Only the node can tell which handlers work and which taints it has of its own, so each drop-in
//! calls `install.sh register` (`overlays/provision/register.sh`) before kubelet starts.
//! No name, label or taint has a character that is special to systemd or the shell.

use super::delivery::Delivery;
use super::files::ProvisionedFile;
use super::profile::LabelRoute;
use crate::extension::manifest::{DATA_ROOT, Manifest};
use crate::recipe::Kubernetes;
use crate::target::Host;

const KUBELET: &str = "kubelet.service";

/// systemd reads an `EnvironmentFile` anew for each command, so one command can add to the next one's
/// arguments. The timeout allows for a proof that has to pull the pause image.
const KUBELET_SETTINGS: &str = "RuntimeDirectory=nodegraft-kubelet
EnvironmentFile=-/run/nodegraft-kubelet/arguments
TimeoutStartSec=10min";

/// Leaves out the labels that would stop kubelet from starting.
pub fn label_flag(manifest: &Manifest) -> Option<String> {
    let mut labels = Vec::new();
    for (key, value) in &manifest.labels {
        if key.kubelet_accepts() {
            labels.push(format!("{key}={value}"));
        }
    }
    flag("--node-labels", &labels)
}

pub fn taints(manifest: &Manifest) -> Vec<String> {
    manifest.taints.iter().map(ToString::to_string).collect()
}

fn taint_flag(manifest: &Manifest) -> Option<String> {
    flag("--register-with-taints", &taints(manifest))
}

fn flag(name: &str, values: &[String]) -> Option<String> {
    (!values.is_empty()).then(|| format!("{name}={}", values.join(",")))
}

/// Returns the drop-ins that give kubelet the taints, and the labels that are true at its start.
pub fn registration(delivery: &Delivery<'_>) -> Vec<ProvisionedFile> {
    let manifest = delivery.manifest;
    let name = &manifest.name;
    let flags = Vec::from_iter(label_flag(manifest).into_iter().chain(taint_flag(manifest)));
    let mut files = Vec::new();
    if flags.is_empty() {
        return files;
    }
    let comment = format!(
        "# Adds the taints of the extension {name}, and the labels of those handlers that work."
    );
    // The `-` lets the node join without the labels, whatever goes wrong.
    let command = format!(
        "ExecStartPre=-/bin/sh {} register {}",
        delivery.program_path(),
        flags.join(" ")
    );
    for route in &delivery.profile.label_routes {
        match route {
            LabelRoute::Arguments => {
                let after = after_runtime(manifest);
                let text = format!(
                    "{comment}\n[Unit]\n{after}\n\n[Service]\n{KUBELET_SETTINGS}\n{command}\n"
                );
                files.push(drop_in(manifest, KUBELET, text));
            }
            LabelRoute::Config { directory, units } => {
                let text = format!(
                    "{comment}\n[Service]\n{command} --into={directory}/90-nodegraft-{name}.yaml\n"
                );
                files.extend(
                    units
                        .iter()
                        .map(|unit| drop_in(manifest, unit, text.clone())),
                );
            }
        }
    }
    files
}

/// EKS labels a node whatever happens on it, so kubelet does not start while the labels are untrue.
pub fn eks_guard(delivery: &Delivery<'_>) -> ProvisionedFile {
    let mut command = format!("/bin/sh {} register --required", delivery.program_path());
    if let Some(taints) = taint_flag(delivery.manifest) {
        command += &format!(" {taints}");
    }
    guard(
        delivery.manifest,
        "",
        &format!("{KUBELET_SETTINGS}\nExecStartPre={command}"),
    )
}

/// kops labels a node through the API. It must finish before the merge, and would not if kubelet
/// failed, so until then a condition skips kubelet.
pub fn kops_guard(delivery: &Delivery<'_>) -> ProvisionedFile {
    let condition = format!(
        "ConditionPathIsDirectory={DATA_ROOT}/{}\n",
        delivery.manifest.name
    );
    let command = format!("/bin/sh {} register --required", delivery.program_path());
    guard(
        delivery.manifest,
        &condition,
        &format!("{KUBELET_SETTINGS}\nExecStartPre={command}"),
    )
}

/// A baked node has no `install.sh`, so this guard makes the checks that need none.
pub fn baked_guard(manifest: &Manifest) -> ProvisionedFile {
    let name = &manifest.name;
    let mut checks = vec![format!("test -d {DATA_ROOT}/{name}")];
    if !manifest.handlers.is_empty() {
        checks.push("grep -qx status=composed /run/nodegraft/state".to_owned());
        checks.push(format!(
            "! grep -q \"^left_out={name} \" /run/nodegraft/state"
        ));
    }
    let mut devices = manifest
        .handlers
        .iter()
        .flat_map(|handler| &handler.requires.devices);
    if devices.any(|device| device.as_str() == "/dev/kvm") {
        // Distributions create the device ahead of its driver, so only opening it tells.
        checks.push("test -c /dev/kvm && : <>/dev/kvm".to_owned());
    }
    guard(
        manifest,
        "",
        &format!("ExecStartPre=/bin/sh -c '{}'", checks.join(" && ")),
    )
}

fn guard(manifest: &Manifest, condition: &str, service: &str) -> ProvisionedFile {
    let (name, after) = (&manifest.name, after_runtime(manifest));
    let text = format!(
        "# This node is labelled for the extension {name}, and does not join unless that works.
[Unit]
{after}
{condition}
[Service]
{service}
"
    );
    drop_in(manifest, KUBELET, text)
}

/// Where kubelet has a unit of its own, so has the container runtime.
fn after_runtime(manifest: &Manifest) -> String {
    let host = Host::of(Kubernetes::Kubeadm, manifest.base.runtime);
    format!("After={}", host.units.join(" "))
}

fn drop_in(manifest: &Manifest, unit: &str, text: String) -> ProvisionedFile {
    let path = format!(
        "/etc/systemd/system/{unit}.d/90-nodegraft-{}.conf",
        manifest.name
    );
    ProvisionedFile { path, text }
}
