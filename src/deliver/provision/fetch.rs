//! The steps by which a script brings a published image to a node. They are short enough for any user data.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::delivery::{Delivery, Sysext};
use super::script::Script;
use super::site::Site;
use super::{install_script, kubelet, sysupdate};
use crate::support::digest::Sha256;
use crate::support::error::Result;

/// Fetches and verifies `$work/install.sh` and `$work/image.raw`.
pub fn download(
    script: &mut Script,
    delivery: &Delivery<'_>,
    site: &Site,
    sysext: &Sysext<'_>,
) -> Result<()> {
    let installer = install_script::published_for(delivery, site, sysext)?;
    script.define_fetch(site);
    script.fetch(
        site,
        &installer.name,
        Sha256::of(&installer.bytes),
        "install.sh",
    );
    script.fetch(site, &sysext.published_name(), sysext.sha256(), "image.raw");
    Ok(())
}

/// Copies `$work/install.sh` to where the node's units call it.
pub fn keep_installer(script: &mut Script, delivery: &Delivery<'_>) {
    let path = delivery.program_path();
    script.line(&format!(r#"install -D -m 644 "$work/install.sh" {path}"#));
}

/// Has kubelet register with the taints and the true labels, where the target has a way to.
pub fn set_up_registration(script: &mut Script, delivery: &Delivery<'_>) {
    let drop_ins = kubelet::registration(delivery);
    if drop_ins.is_empty() {
        return;
    }
    keep_installer(script, delivery);
    for drop_in in &drop_ins {
        script.write(drop_in);
    }
    script.line("systemctl daemon-reload");
}

/// Runs the installer, and then tells `systemd-sysupdate` of the site.
pub fn install(script: &mut Script, delivery: &Delivery<'_>, site: &Site) {
    script.line(r#"sh "$work/install.sh" install "$work/image.raw""#);
    if let Some(key) = sysupdate::public_key(delivery, site) {
        let key = BASE64_STANDARD.encode(key);
        script.line(&format!(r#"echo {key} | base64 -d >"$work/key.gpg""#));
        script.line(r#"sh "$work/install.sh" trust-key "$work/key.gpg""#);
    }
    for definition in sysupdate::node_files(delivery, site) {
        script.write(&definition);
    }
}
