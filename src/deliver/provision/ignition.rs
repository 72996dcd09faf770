//! Ignition's spec 3.3, and the Butane that translates to it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::delivery::{Delivery, Sysext};
use super::files::{GeneratedFile, ProvisionedFile, yaml};
use super::site::Site;
use super::{install_script, kubelet, sysupdate};
use crate::extension::manifest::to_pretty_json;
use crate::support::digest::Sha256;
use crate::support::error::Result;
use crate::wiring::{RELOAD_UNIT, RELOAD_UNIT_NAME};

const SPEC: &str = "3.3.0";

#[derive(Clone, Copy)]
enum Dialect {
    Butane,
    Ignition,
}

impl Dialect {
    fn contents(self, text: &str) -> Value {
        match self {
            Self::Butane => json!({"inline": text}),
            Self::Ignition => data(text.as_bytes()),
        }
    }

    fn authorities_key(self) -> &'static str {
        match self {
            Self::Butane => "certificate_authorities",
            Self::Ignition => "certificateAuthorities",
        }
    }
}

pub fn local_butane(delivery: &Delivery<'_>) -> Result<Vec<GeneratedFile>> {
    let usage = "Translate it with `butane --files-dir DIR`, where DIR holds manifest.json.";
    butane_files(delivery, None, usage, |sysext, variant| {
        format!("{variant}-{}.bu", sysext.arch)
    })
}

pub fn published_butane(delivery: &Delivery<'_>, site: &Site) -> Result<Vec<GeneratedFile>> {
    let usage = "Merge it into the node's own configuration.";
    butane_files(delivery, Some(site), usage, |sysext, variant| {
        sysext.file_name(&format!("{variant}.bu"))
    })
}

pub fn published(delivery: &Delivery<'_>, site: &Site) -> Result<Vec<GeneratedFile>> {
    delivery.for_each_sysext(|sysext| {
        let mut config = config(delivery, sysext, Some(site), Dialect::Ignition)?;
        config["ignition"]["version"] = SPEC.into();
        Ok(sysext.file("ign", to_pretty_json(&config)?))
    })
}

fn butane_files(
    delivery: &Delivery<'_>,
    site: Option<&Site>,
    usage: &str,
    file_name: fn(&Sysext<'_>, &str) -> String,
) -> Result<Vec<GeneratedFile>> {
    let mut files = Vec::new();
    for sysext in &delivery.sysexts {
        let comment = format!("{}\n{usage}", delivery.purpose(sysext));
        let body = yaml("", &config(delivery, sysext, site, Dialect::Butane)?)?;
        for (name, variant) in &delivery.profile.distro.butane {
            let head = yaml(
                &comment,
                &json!({"variant": name, "version": variant.version}),
            )?;
            files.push(GeneratedFile::new(
                file_name(sysext, name),
                Some(sysext.arch),
                head + &body,
            ));
        }
    }
    Ok(files)
}

/// Without a site, the configuration takes its files from the build's output directory.
fn config(
    delivery: &Delivery<'_>,
    sysext: &Sysext<'_>,
    site: Option<&Site>,
    dialect: Dialect,
) -> Result<Value> {
    let distro = &delivery.profile.distro;
    let mut config = json!({});
    let mut units = Vec::new();
    if !distro.merges {
        units.push(json!({"name": "systemd-sysext.service", "enabled": true}));
        units.push(json!({"name": RELOAD_UNIT_NAME, "enabled": true, "contents": RELOAD_UNIT}));
    }

    let mut image_path = sysupdate::current(delivery);
    if distro.links {
        let target = format!("{}/{}", sysupdate::store(delivery), sysext.published_name());
        config["storage"]["links"] =
            json!([{"path": image_path, "target": target, "overwrite": true}]);
        image_path = target;
    }
    let image = match site {
        Some(site) => json!({"source": site.url.file(&sysext.published_name())}),
        None => json!({"local": sysext.artifact.path}),
    };
    // The image is for root alone, since a drop-in in it may hold registry credentials.
    let mut files = vec![file(&image_path, 0o600, verified(image, sysext.sha256()))];

    let mut texts = kubelet::registration(delivery);
    let key = site.and_then(|site| sysupdate::public_key(delivery, site));
    if !texts.is_empty() || key.is_some() {
        files.push(file(
            &delivery.program_path(),
            0o644,
            installer(delivery, sysext, site)?,
        ));
    }
    if let Some(key) = key {
        let path = format!("{}/{}.gpg", distro.programs, delivery.manifest.name);
        files.push(file(&path, 0o644, data(key)));
        units.push(key_unit(delivery, &path));
    }
    if let Some(site) = site {
        if let Some(ca) = &site.ca {
            let authorities = json!([dialect.contents(ca)]);
            config["ignition"]["security"]["tls"][dialect.authorities_key()] = authorities;
        }
        texts.extend(trust_anchor(delivery, site));
        texts.extend(sysupdate::node_files(delivery, site));
    }
    for ProvisionedFile { path, text } in &texts {
        files.push(file(path, 0o644, dialect.contents(text)));
    }

    config["storage"]["files"] = files.into();
    if !units.is_empty() {
        config["systemd"]["units"] = units.into();
    }
    Ok(config)
}

fn installer(delivery: &Delivery<'_>, sysext: &Sysext<'_>, site: Option<&Site>) -> Result<Value> {
    let Some(site) = site else {
        return Ok(json!({"local": format!("install/{}", install_script::NAME)}));
    };
    let installer = install_script::published_for(delivery, site, sysext)?;
    let source = json!({"source": site.url.file(&installer.name)});
    Ok(verified(source, Sha256::of(&installer.bytes)))
}

/// A keyring in /etc hides the vendor's, and Ignition cannot copy that, so the first boot adds the key.
fn key_unit(delivery: &Delivery<'_>, key_path: &str) -> Value {
    let (name, program) = (&delivery.manifest.name, delivery.program_path());
    let contents = format!(
        "[Unit]
Description=Trust the key that signs the updates of {name}
ConditionPathExists={key_path}
Before=systemd-sysupdate.service

[Service]
Type=oneshot
ExecStart=/bin/sh {program} trust-key {key_path}
ExecStart=/bin/rm {key_path}

[Install]
WantedBy=multi-user.target
"
    );
    json!({"name": format!("nodegraft-{name}.key.service"), "enabled": true, "contents": contents})
}

/// `systemd-sysupdate` trusts only the system's CAs.
fn trust_anchor(delivery: &Delivery<'_>, site: &Site) -> Option<ProvisionedFile> {
    if !delivery.serves_updates(site) {
        return None;
    }
    let anchors = delivery.profile.distro.anchors.as_ref()?;
    Some(ProvisionedFile {
        path: format!("{anchors}/nodegraft-{}.pem", delivery.manifest.name),
        text: site.ca.clone()?,
    })
}

fn file(path: &str, mode: u32, contents: Value) -> Value {
    json!({"path": path, "mode": mode, "overwrite": true, "contents": contents})
}

fn verified(mut contents: Value, digest: Sha256) -> Value {
    contents["verification"]["hash"] = format!("sha256-{digest}").into();
    contents
}

fn data(bytes: &[u8]) -> Value {
    json!({"source": format!("data:;base64,{}", BASE64_STANDARD.encode(bytes))})
}
