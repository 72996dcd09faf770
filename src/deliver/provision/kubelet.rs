//! How an extension's labels and taints reach kubelet when its node registers.

use serde_json::json;

use super::target::LabelRoute;
use super::{Delivery, NodeFile, yaml};
use crate::extension::manifest::{DATA_ROOT, Manifest};
use crate::support::error::Result;

const DROP_INS: &str = "/etc/systemd/system/kubelet.service.d";

/// `KEY=VALUE`, without those that would stop kubelet from starting.
pub fn labels(manifest: &Manifest) -> Vec<String> {
    let accepted = (manifest.labels.iter()).filter(|(key, _)| key.kubelet_accepts());
    accepted
        .map(|(key, value)| format!("{key}={value}"))
        .collect()
}

pub fn taints(manifest: &Manifest) -> Vec<String> {
    manifest.taints.iter().map(ToString::to_string).collect()
}

fn flag(name: &str, values: &[String]) -> Option<String> {
    (!values.is_empty()).then(|| format!("--{name}={}", values.join(",")))
}

pub fn label_flag(manifest: &Manifest) -> Option<String> {
    flag("node-labels", &labels(manifest))
}

pub fn taint_flag(manifest: &Manifest) -> Option<String> {
    flag("register-with-taints", &taints(manifest))
}

/// The file that carries them, where the target has one and there are any.
pub fn registration(delivery: &Delivery<'_>) -> Result<Option<NodeFile>> {
    let manifest = delivery.manifest;
    let (name, labels, taints) = (&manifest.name, labels(manifest), taints(manifest));
    Ok(match &delivery.target.labels {
        _ if labels.is_empty() && taints.is_empty() => None,
        None => None,
        Some(LabelRoute::ExtraArgs(folder)) => Some(NodeFile {
            path: format!("{folder}/90-nodegraft-{name}.conf"),
            text: extra_args(delivery),
        }),
        Some(LabelRoute::Config(folder)) => Some(NodeFile {
            path: format!("{folder}/90-nodegraft-{name}.yaml"),
            text: yaml("", &json!({"node-label+": labels, "node-taint+": taints}))?,
        }),
    })
}

/// Setting the variable would replace the node's own value, or lose to it. systemd reads an
/// `EnvironmentFile` anew for each command, so a command before kubelet can add to it instead.
/// No label or taint has a character that is special to systemd or the shell.
fn extra_args(delivery: &Delivery<'_>) -> String {
    let manifest = delivery.manifest;
    let name = &manifest.name;
    let labels = label_flag(manifest).unwrap_or_default();
    let taints = taint_flag(manifest).unwrap_or_default();
    let units = delivery.target.units();
    format!(
        "# Adds to KUBELET_EXTRA_ARGS the taints of the extension {name} and, if it is in effect, its labels.
[Unit]
After={units}

[Service]
RuntimeDirectory=nodegraft-kubelet
EnvironmentFile=-/run/nodegraft-kubelet/arguments
ExecStartPre=/bin/sh -c 'labels={labels}; \\
  [ -d {DATA_ROOT}/{name} ] && ! grep -qs -e ^status=fallback -e \"^left_out={name} \" /run/nodegraft/state || labels=; \\
  printf %%s \"KUBELET_EXTRA_ARGS=$$KUBELET_EXTRA_ARGS $$labels {taints}\" >/run/nodegraft-kubelet/arguments'
"
    )
}

/// For a node whose labels are set whatever happens: keeps it out of the cluster while they are untrue.
pub fn guard(manifest: &Manifest) -> NodeFile {
    let name = &manifest.name;
    NodeFile {
        path: format!("{DROP_INS}/90-nodegraft-{name}.conf"),
        text: format!(
            "# This node is labelled for the extension {name}, and does not join without it.
[Service]
ExecStartPre=/usr/bin/test -d {DATA_ROOT}/{name}
"
        ),
    }
}
