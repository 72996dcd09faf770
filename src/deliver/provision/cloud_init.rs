//! cloud-init's `#cloud-config`. Its own `write_files` checks no digest, so a script fetches.

use serde_json::json;

use super::fetch::Script;
use super::{Delivery, File, Site, kubelet, sysupdate, yaml};
use crate::support::error::Result;

pub fn published(delivery: &Delivery<'_>, site: &Site) -> Result<Vec<File>> {
    delivery.for_each_image(|image| {
        let purpose = format!("Installs {} on {} nodes.", delivery.title(), image.arch);
        let mut script = Script::new(&purpose);
        script.install(delivery, site, image)?;
        if let Some(file) = kubelet::registration(delivery)? {
            script.write(&file);
            script.line("systemctl daemon-reload");
        }
        let mut config = json!({
            // Without it, this list would replace that of another part of the user data.
            "merge_how": [
                {"name": "list", "settings": ["append"]},
                {"name": "dict", "settings": ["no_replace", "recurse_list"]},
            ],
            "runcmd": [["sh", "-c", script.finish()]],
        });
        let follows_site = !sysupdate::node_files(delivery, site).is_empty();
        if let Some(ca) = site.ca.as_ref().filter(|_| follows_site) {
            config["ca_certs"] = json!({"trusted": [ca]});
        }
        let comment = format!("{purpose} It must come before the command that joins the cluster.");
        let text = format!("#cloud-config\n{}", yaml(&comment, &config)?);
        Ok(image.file("cloud-init.yaml", text))
    })
}
