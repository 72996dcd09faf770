//! User data for EKS nodes that nodeadm starts: a script, and a NodeConfig to merge with the cluster's.

use serde_json::json;

use super::fetch::Script;
use super::{Delivery, File, Site, kubelet, yaml};
use crate::support::error::Result;

/// No part has a line that starts with `--` and this.
const BOUNDARY: &str = "==nodegraft==";
const RUNTIMES: &str = r#"plugins."io.containerd.grpc.v1.cri".containerd.runtimes"#;

pub fn published(delivery: &Delivery<'_>, site: &Site) -> Result<Vec<File>> {
    let manifest = delivery.manifest;
    delivery.for_each_image(|image| {
        let purpose = format!("Installs {} on {} nodes.", delivery.title(), image.arch);
        let mut script = Script::new(&purpose);
        script.write(&kubelet::guard(manifest));
        script.line("systemctl daemon-reload");
        script.install(delivery, site, image)?;

        let flags = [kubelet::label_flag(manifest), kubelet::taint_flag(manifest)];
        let mut spec = json!({"kubelet": {"flags": Vec::from_iter(flags.iter().flatten())}});
        let tables = (site.instructions.get(&image.arch)).map(|it| runtime_tables(it));
        if let Some(tables) = tables.filter(|tables| !tables.is_empty()) {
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
        Ok(image.file("eks-user-data.txt", text))
    })
}

/// The handlers in schema 2, which nodeadm takes for every containerd, under its systemd cgroups.
/// The composer replaces each by an equal one, so they count only where it does not run.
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
