//! A fragment of the spec of a kops instance group.

use serde_json::{Value, json};

use super::fetch::Script;
use super::{Delivery, File, Site, kubelet, yaml};
use crate::support::error::Result;

const USAGE: &str = "Merge it into a worker InstanceGroup, with `kops edit instancegroup`.
Leave `containerd.gvisor` off: it declares a handler of its own.";

fn fragment(delivery: &Delivery<'_>) -> Value {
    let manifest = delivery.manifest;
    json!({"spec": {"nodeLabels": manifest.labels, "taints": kubelet::taints(manifest)}})
}

pub fn local(delivery: &Delivery<'_>) -> Result<Vec<File>> {
    let title = delivery.title();
    let comment = format!(
        "For nodes whose machine image has {title}. kops writes to /usr/bin, which a merged
extension forbids, so on all but Flatcar bake it with `nodegraft node install --root DIR --copy`.
{USAGE}"
    );
    let text = yaml(&comment, &fragment(delivery))?;
    Ok(vec![File::new("kops.yaml", None, text)])
}

/// A hook, since `additionalUserData` breaks Flatcar nodes.
pub fn published(delivery: &Delivery<'_>, site: &Site) -> Result<Vec<File>> {
    delivery.for_each_image(|image| {
        let name = format!("nodegraft-{}", delivery.manifest.name);
        let path = format!("/var/lib/nodegraft/{name}.sh");
        let purpose = format!("Installs {} on {} nodes.", delivery.title(), image.arch);
        let mut script = Script::new(&purpose);
        script.line(&format!(
            "[ ! -d {} ] || exit 0
# kops must write to /usr/bin before the merge. It starts this unit itself, so `After=` would hang.
while [ \"$(systemctl is-active kops-configuration.service)\" = activating ]; do sleep 2; done",
            delivery.manifest.data_folder()?
        ));
        script.install(delivery, site, image)?;

        let service = format!(
            "Type=simple\nRemainAfterExit=yes\nRestart=on-failure\nRestartSec=30\nExecStart=/bin/sh {path}\n"
        );
        let mut fragment = fragment(delivery);
        fragment["spec"]["fileAssets"] = json!([{"name": name, "path": path, "content": script.finish()}]);
        fragment["spec"]["hooks"] = json!([{"name": format!("{name}.service"), "manifest": service}]);
        let text = yaml(&format!("{purpose}\n{USAGE}"), &fragment)?;
        Ok(image.file("kops.yaml", text))
    })
}
