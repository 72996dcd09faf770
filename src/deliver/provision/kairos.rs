//! The files for Kairos, whose own agent keeps the extensions.

use serde_json::json;

use super::delivery::{Delivery, Sysext};
use super::files::{GeneratedFile, yaml};
use super::script::Script;
use super::site::Site;
use super::{fetch, install_script, kubelet};
use crate::recipe::Kubernetes;
use crate::support::digest::Sha256;
use crate::support::error::Result;
use crate::support::text::shell_word;
use crate::target::Host;

const ENABLE: &str = include_str!("../../../overlays/provision/kairos.sh");
const STORE: &str = "/var/lib/kairos/extensions";

pub fn local(delivery: &Delivery<'_>) -> Result<Vec<GeneratedFile>> {
    delivery.for_each_sysext(|sysext| {
        let (title, arch, name) = (delivery.title(), sysext.arch, image_name(delivery));
        let mut script = Script::new(&format!(
            "Installs {title} on an {arch} Kairos node, from the image beside it or at the path given."
        ));
        script.make_work_directory();
        let built = shell_word(&sysext.artifact.path);
        script.line(&format!(r#"built=$(dirname "$0")/../{built}"#));
        script.line(&format!(r#"cp "${{1:-$built}}" "$work/{name}""#));
        script.line(&format!(r#"echo "{}  $work/{name}" | sha256sum -c -"#, sysext.sha256()));
        if let Some(program) = registration_program(delivery, sysext)? {
            script.write_to(r#""$work/install.sh""#, &program);
        }
        enable(&mut script, delivery, sysext)?;
        Ok(GeneratedFile::new(format!("kairos-{arch}.sh"), Some(arch), script.finish()))
    })
}

pub fn published(delivery: &Delivery<'_>, site: &Site) -> Result<Vec<GeneratedFile>> {
    let mut files = Vec::new();
    for sysext in &delivery.sysexts {
        let (purpose, name, sha256) = (
            delivery.purpose(sysext),
            image_name(delivery),
            sysext.sha256(),
        );
        let mut script = Script::new(&purpose);
        script.define_fetch(site);
        script.fetch(site, &sysext.published_name(), sha256, &name);
        if let Some(program) = registration_program(delivery, sysext)? {
            let program = sysext.program(site, "kairos-register.sh", program);
            script.fetch(
                site,
                &program.name,
                Sha256::of(&program.bytes),
                "install.sh",
            );
            files.push(program);
        }
        enable(&mut script, delivery, sysext)?;
        let done = format!("{STORE}/.{name}.sha256");
        script.line(&format!("echo {sha256} >{done}"));
        let step = json!({
            "name": format!("Install the extension {}", delivery.title()),
            // The stage runs at every boot, and on the installation medium too.
            "if": format!("[ -e /run/cos/active_mode ] && ! grep -qs {sha256} {done}"),
            "commands": [script.finish()],
        });
        let text = yaml(&purpose, &json!({"stages": {"network": [step]}}))?;
        files.push(sysext.file("kairos.yaml", format!("#cloud-config\n{text}")));
    }
    Ok(files)
}

/// Kairos keeps a file under the name that it has, and knows it by this suffix.
fn image_name(delivery: &Delivery<'_>) -> String {
    format!("{}.sysext.raw", delivery.manifest.name)
}

/// Returns the installer if the node needs it, which is only for its `register` command.
fn registration_program(delivery: &Delivery<'_>, sysext: &Sysext<'_>) -> Result<Option<String>> {
    if kubelet::registration(delivery).is_empty() {
        return Ok(None);
    }
    install_script::text_for(delivery, sysext).map(Some)
}

fn enable(script: &mut Script, delivery: &Delivery<'_>, sysext: &Sysext<'_>) -> Result<()> {
    let manifest = delivery.manifest;
    let mut units = Vec::new();
    for kubernetes in [
        Kubernetes::K3s,
        Kubernetes::Rke2,
        Kubernetes::K0s,
        Kubernetes::Kubeadm,
    ] {
        units.extend_from_slice(Host::of(kubernetes, manifest.base.runtime).units);
    }
    units.dedup();
    fetch::set_up_registration(script, delivery);
    script.line(&format!("name={}", manifest.name));
    script.line(&format!(
        "manifest_sha256={}",
        Sha256::of(&delivery.contents(sysext)?.manifest)
    ));
    script.line(&format!("runtime_units={}", shell_word(&units.join(" "))));
    script.line(ENABLE.trim_end());
    Ok(())
}
