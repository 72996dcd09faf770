//! User data for EKS nodes that nodeadm starts: a script, and a NodeConfig to merge with the cluster's.

use serde_json::json;

use super::delivery::Delivery;
use super::files::{GeneratedFile, yaml};
use super::script::Script;
use super::site::Site;
use super::{fetch, kubelet};
use crate::support::error::Result;

/// No part has a line that starts with `--` and this boundary.
const BOUNDARY: &str = "==nodegraft==";
const RUNTIMES: &str = r#"plugins."io.containerd.grpc.v1.cri".containerd.runtimes"#;

/// The taints are not in the NodeConfig, where they would replace the node's own, such as Karpenter's.
pub fn published(delivery: &Delivery<'_>, site: &Site) -> Result<Vec<GeneratedFile>> {
    delivery.for_each_sysext(|sysext| {
        let mut script = Script::new(&delivery.purpose(sysext));
        // The guard comes first, so that a failed download keeps the node out too.
        script.write(&kubelet::eks_guard(delivery));
        script.line("systemctl daemon-reload");
        fetch::download(&mut script, delivery, site, sysext)?;
        fetch::keep_installer(&mut script, delivery);
        script.line("# install.sh waits for nvidia-kmod-load.service and neuron-package-install.service, which write to /usr.");
        fetch::install(&mut script, delivery, site);

        let flags = Vec::from_iter(kubelet::label_flag(delivery.manifest));
        let mut spec = json!({"kubelet": {"flags": flags}});
        let instructions = site.instructions.get(&sysext.arch);
        let tables = instructions.map(|text| runtime_tables(text)).unwrap_or_default();
        if !tables.is_empty() {
            spec["containerd"]["config"] = tables.into();
        }
        let config =
            json!({"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec});

        let (script, config) = (script.finish(), yaml("", &config)?);
        let text = format!(
            "MIME-Version: 1.0
Content-Type: multipart/mixed; boundary=\"{BOUNDARY}\"

--{BOUNDARY}
Content-Type: text/x-shellscript; charset=\"utf-8\"

{script}
--{BOUNDARY}
Content-Type: application/node.eks.aws

---
{config}
--{BOUNDARY}--
"
        );
        Ok(sysext.file("eks-user-data.txt", text))
    })
}

/// Writes the handlers in schema 2, which nodeadm takes for every containerd, with its systemd cgroups.
/// The composer replaces each table by an equal one, so these count only where it does not run.
fn runtime_tables(instructions: &str) -> String {
    let (mut tables, mut driver) = (String::new(), "");
    for line in instructions.lines() {
        match *Vec::from_iter(line.splitn(4, ' ')) {
            ["handler", name, forced] => {
                driver = if forced == "auto" { "systemd" } else { forced };
                tables += &format!("[{RUNTIMES}.{name}]\n");
            }
            ["runtime", _, when, pair] if when == "always" || when == driver => {
                tables += &format!("{pair}\n");
            }
            _ => {}
        }
    }
    tables
}
