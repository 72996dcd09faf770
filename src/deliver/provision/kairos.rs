//! For Kairos, whose own agent keeps the extensions.

use serde_json::json;

use super::fetch::Script;
use super::{Delivery, File, Site, kubelet, yaml};
use crate::support::error::Result;
use crate::support::text::shell_word;

const STORE: &str = "/var/lib/kairos/extensions";

/// Kairos keeps a file under the name that it has, and knows it by this suffix.
fn file_name(delivery: &Delivery<'_>) -> String {
    format!("{}.sysext.raw", delivery.manifest.name)
}

pub fn local(delivery: &Delivery<'_>) -> Result<Vec<File>> {
    delivery.for_each_image(|image| {
        let (title, arch, name) = (delivery.title(), image.arch, file_name(delivery));
        let mut script = Script::new(&format!(
            "Installs {title} on an {arch} Kairos node, from the image beside it or at the path given."
        ));
        script.make_work_folder();
        let built = shell_word(&image.artifact.path);
        script.line(&format!("built=$(dirname \"$0\")/../{built}"));
        script.line(&format!("cp \"${{1:-$built}}\" \"$work/{name}\""));
        script.line(&format!("echo \"{}  $work/{name}\" | sha256sum -c -", image.sha256()));
        enable(delivery, &mut script)?;
        Ok(File::new(format!("kairos-{arch}.sh"), Some(arch), script.finish()))
    })
}

pub fn published(delivery: &Delivery<'_>, site: &Site) -> Result<Vec<File>> {
    delivery.for_each_image(|image| {
        let purpose = format!("Installs {} on {} nodes.", delivery.title(), image.arch);
        let name = file_name(delivery);
        let mut script = Script::new(&purpose);
        script.define_fetch(site);
        script.fetch(site, &image.published_name(), image.sha256(), &name);
        enable(delivery, &mut script)?;
        let (done, sha256) = (format!("{STORE}/.{name}.sha256"), image.sha256());
        script.line(&format!("echo {sha256} >{done}"));
        let step = json!({
            "name": format!("Install the extension {}", delivery.title()),
            // The stage runs at every boot, and on the installation medium too.
            "if": format!("[ -e /run/cos/active_mode ] && ! grep -qs {sha256} {done}"),
            "commands": [script.finish()],
        });
        let text = yaml(&purpose, &json!({"stages": {"network": [step]}}))?;
        Ok(image.file("kairos.yaml", format!("#cloud-config\n{text}")))
    })
}

fn enable(delivery: &Delivery<'_>, script: &mut Script) -> Result<()> {
    let name = file_name(delivery);
    // A version that is merged must not be written over.
    script.line(&format!("rm -f {STORE}/{name}"));
    script.line(&format!(
        "kairos-agent sysext install \"file:$work/{name}\""
    ));
    // The agent takes a regular expression, and would also enable an extension with a longer name.
    let pattern = shell_word(&format!("^{}$", name.replace('.', "[.]")));
    script.line(&format!(
        "kairos-agent sysext enable --common --now {pattern}"
    ));
    (kubelet::registration(delivery)?.iter()).for_each(|file| script.write(file));
    script.line("systemctl daemon-reload");
    script.line(&format!(
        "for unit in {}; do\n  ! systemctl is-active --quiet \"$unit\" || systemctl restart --no-block \"$unit\"\ndone",
        delivery.target.units()
    ));
    Ok(())
}
