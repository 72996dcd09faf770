//! A fragment of the spec of a kops instance group.

use serde_json::{Value, json};

use super::delivery::Delivery;
use super::files::{GeneratedFile, ProvisionedFile, yaml};
use super::script::Script;
use super::site::Site;
use super::{fetch, kubelet};
use crate::support::error::Result;

const USAGE: &str = "Merge it into a worker InstanceGroup, with `kops edit instancegroup`.
Leave `containerd.gvisor` off: it declares a handler of its own.";

const AWAIT_KOPS: &str = r#"# kops must write to /usr/bin before the merge. It starts this unit itself, so `After=` would hang.
while [ "$(systemctl is-active kops-configuration.service)" = activating ]; do sleep 2; done"#;

const START_KUBELET: &str =
    "# kubelet was skipped until the merge. In a warm pool, kops leaves it disabled.
! systemctl is-enabled --quiet kubelet.service || systemctl start --no-block kubelet.service";

pub fn local(delivery: &Delivery<'_>) -> Result<Vec<GeneratedFile>> {
    let title = delivery.title();
    let comment = format!(
        "For nodes whose machine image has {title}. kops writes to /usr/bin, which a merged
extension forbids, so on all but Flatcar bake it with `nodegraft node install --root DIR --copy`.
{USAGE}"
    );
    let guard = kubelet::baked_guard(delivery.manifest);
    let spec = spec(delivery, vec![file_asset(delivery, "kubelet", &guard)]);
    let text = yaml(&comment, &json!({"spec": spec}))?;
    Ok(vec![GeneratedFile::new("kops.yaml", None, text)])
}

/// A hook runs the script, since `additionalUserData` breaks Flatcar nodes.
pub fn published(delivery: &Delivery<'_>, site: &Site) -> Result<Vec<GeneratedFile>> {
    let name = &delivery.manifest.name;
    delivery.for_each_sysext(|sysext| {
        let purpose = delivery.purpose(sysext);
        let mut script = Script::new(&purpose);
        let (data, program) = (delivery.manifest.data_directory()?, delivery.program_path());
        script.line(&format!("if [ ! -d {data} ] || [ ! -f {program} ]; then"));
        fetch::download(&mut script, delivery, site, sysext)?;
        fetch::keep_installer(&mut script, delivery);
        script.line(AWAIT_KOPS);
        fetch::install(&mut script, delivery, site);
        script.line("fi");
        script.line(START_KUBELET);
        let script = ProvisionedFile {
            path: format!("/var/lib/nodegraft/nodegraft-{name}.sh"),
            text: script.finish(),
        };
        let service = format!(
            "Type=simple\nRemainAfterExit=yes\nRestart=on-failure\nRestartSec=30\nExecStart=/bin/sh {}\n",
            script.path
        );
        let assets = vec![
            file_asset(delivery, "install", &script),
            file_asset(delivery, "kubelet", &kubelet::kops_guard(delivery)),
        ];
        let mut spec = spec(delivery, assets);
        spec["hooks"] = json!([{"name": format!("nodegraft-{name}.service"), "manifest": service}]);
        let text = yaml(&format!("{purpose}\n{USAGE}"), &json!({"spec": spec}))?;
        Ok(sysext.file("kops.yaml", text))
    })
}

fn spec(delivery: &Delivery<'_>, file_assets: Vec<Value>) -> Value {
    let manifest = delivery.manifest;
    json!({"nodeLabels": manifest.labels, "taints": kubelet::taints(manifest), "fileAssets": file_assets})
}

/// kops writes its file assets before it starts any service.
fn file_asset(delivery: &Delivery<'_>, role: &str, file: &ProvisionedFile) -> Value {
    let name = format!("nodegraft-{}-{role}", delivery.manifest.name);
    json!({"name": name, "path": file.path, "content": file.text})
}
