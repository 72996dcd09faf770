//! Ignition's spec 3.3, and the Butane that translates to it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::{Delivery, File, Image, NodeFile, Site, kubelet, sysupdate, yaml};
use crate::extension::manifest::to_pretty_json;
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

fn data(bytes: &[u8]) -> Value {
    json!({"source": format!("data:;base64,{}", BASE64_STANDARD.encode(bytes))})
}

pub fn local_butane(delivery: &Delivery<'_>) -> Result<Vec<File>> {
    let usage = "Translate it with `butane --files-dir DIR`, where DIR holds manifest.json.";
    butane_files(delivery, None, usage, |image, variant| {
        format!("{variant}-{}.bu", image.arch)
    })
}

pub fn butane(delivery: &Delivery<'_>, site: &Site) -> Result<Vec<File>> {
    let usage = "Merge it into the node's own configuration.";
    butane_files(delivery, Some(site), usage, |image, variant| {
        image.file_name(&format!("{variant}.bu"))
    })
}

fn butane_files(
    delivery: &Delivery<'_>,
    site: Option<&Site>,
    usage: &str,
    name: fn(&Image<'_>, &str) -> String,
) -> Result<Vec<File>> {
    let mut files = Vec::new();
    for image in &delivery.images {
        let (title, arch) = (delivery.title(), image.arch);
        let body = yaml("", &config(delivery, image, site, Dialect::Butane)?)?;
        for (variant, version) in &delivery.target.distro.butane {
            let comment = format!("Installs {title} on {arch} nodes.\n{usage}");
            let head = yaml(&comment, &json!({"variant": variant, "version": version}))?;
            files.push(File::new(name(image, variant), Some(arch), head + &body));
        }
    }
    Ok(files)
}

pub fn ignition(delivery: &Delivery<'_>, site: &Site) -> Result<Vec<File>> {
    delivery.for_each_image(|image| {
        let mut config = config(delivery, image, Some(site), Dialect::Ignition)?;
        config["ignition"]["version"] = SPEC.into();
        Ok(image.file("ign", to_pretty_json(&config)?))
    })
}

fn config(
    delivery: &Delivery<'_>,
    image: &Image<'_>,
    site: Option<&Site>,
    dialect: Dialect,
) -> Result<Value> {
    let distro = &delivery.target.distro;
    let mut config = json!({});

    let mut contents = match site {
        Some(site) => json!({"source": site.url.file(&image.published_name())}),
        None => json!({"local": image.artifact.path}),
    };
    contents["verification"]["hash"] = format!("sha256-{}", image.sha256()).into();
    let mut path = sysupdate::current(delivery);
    if distro.links {
        let target = format!("{}/{}", sysupdate::store(delivery), image.published_name());
        config["storage"]["links"] = json!([{"path": path, "target": target, "overwrite": true}]);
        path = target;
    }
    // A drop-in in the image may hold registry credentials.
    let mut files =
        vec![json!({"path": path, "mode": 0o600, "overwrite": true, "contents": contents})];

    let mut texts = Vec::from_iter(kubelet::registration(delivery)?);
    if let Some(site) = site {
        if let Some(ca) = &site.ca {
            let authorities = json!([dialect.contents(ca)]);
            config["ignition"]["security"]["tls"][dialect.authorities_key()] = authorities;
        }
        let definitions = sysupdate::node_files(delivery, site);
        if !definitions.is_empty() {
            let append = |key: &Vec<u8>| json!({"path": sysupdate::KEYRING, "append": [data(key)]});
            files.extend(site.keyring.iter().map(append));
            let ca = site.ca.clone().filter(|_| !distro.anchors.is_empty());
            texts.extend(ca.map(|text| NodeFile {
                path: format!(
                    "{}/nodegraft-{}.pem",
                    distro.anchors, delivery.manifest.name
                ),
                text,
            }));
        }
        texts.extend(definitions);
    }
    files.extend(texts.iter().map(|NodeFile { path, text }| {
        json!({"path": path, "mode": 0o644, "overwrite": true, "contents": dialect.contents(text)})
    }));
    config["storage"]["files"] = files.into();

    if !distro.merges {
        config["systemd"]["units"] = json!([
            {"name": "systemd-sysext.service", "enabled": true},
            {"name": RELOAD_UNIT_NAME, "enabled": true, "contents": RELOAD_UNIT},
        ]);
    }
    Ok(config)
}
