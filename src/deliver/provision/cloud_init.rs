//! cloud-init's `#cloud-config`. Its own `write_files` checks no digest, so a script fetches.

use serde_json::json;

use super::delivery::Delivery;
use super::fetch;
use super::files::{GeneratedFile, yaml};
use super::script::Script;
use super::site::Site;
use crate::support::error::Result;

pub fn published(delivery: &Delivery<'_>, site: &Site) -> Result<Vec<GeneratedFile>> {
    delivery.for_each_sysext(|sysext| {
        let purpose = delivery.purpose(sysext);
        let mut script = Script::new(&purpose);
        fetch::download(&mut script, delivery, site, sysext)?;
        // Registration comes first, so that a node whose install fails still has the taints.
        fetch::set_up_registration(&mut script, delivery);
        fetch::install(&mut script, delivery, site);
        let mut config = json!({
            // Without this key, `runcmd` would replace that of another part of the user data.
            "merge_how": [
                {"name": "list", "settings": ["append"]},
                {"name": "dict", "settings": ["no_replace", "recurse_list"]},
            ],
            "runcmd": [["sh", "-c", script.finish()]],
        });
        if let Some(ca) = &site.ca
            && delivery.serves_updates(site)
        {
            config["ca_certs"] = json!({"trusted": [ca]});
        }
        let comment = format!("{purpose} It must come before the command that joins the cluster.");
        let text = format!("#cloud-config\n{}", yaml(&comment, &config)?);
        Ok(sysext.file("cloud-init.yaml", text))
    })
}
