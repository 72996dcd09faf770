//! For Talos: the command that makes an installer with the extension, and a machine config patch.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Delivery, File, Site, yaml};
use crate::support::error::Result;
use crate::support::text::shell_word;

const IMAGER: &str = "talos-imager.sh";
const PATCH: &str = "talos-patch.yaml";
/// From 1.14, a new machine config has documents that shut out the older keys.
const PATCH_OF_DOCUMENTS: &str = "talos-patch-1.14.yaml";

pub fn local(delivery: &Delivery<'_>) -> Result<Vec<File>> {
    Ok(vec![
        File::new(IMAGER, None, imager(delivery, None)),
        File::new(PATCH, None, patch(delivery)?),
        File::new(PATCH_OF_DOCUMENTS, None, documents(delivery)?),
    ])
}

pub fn published(delivery: &Delivery<'_>, site: &Site) -> Result<Vec<File>> {
    let imager = imager(delivery, site.image.as_deref());
    Ok(vec![
        File::new(delivery.file_name(IMAGER), None, imager),
        File::new(delivery.file_name(PATCH), None, patch(delivery)?),
        File::new(
            delivery.file_name(PATCH_OF_DOCUMENTS),
            None,
            documents(delivery)?,
        ),
    ])
}

fn imager(delivery: &Delivery<'_>, image: Option<&str>) -> String {
    let (usage, extension) = match image {
        Some(image) => ("TALOS_VERSION", shell_word(image)),
        None => (
            "TALOS_VERSION EXTENSION_IMAGE",
            "${2:?name the image as pushed with nodegraft push}".to_owned(),
        ),
    };
    let mut text = format!(
        "#!/bin/sh
# Makes Talos installers with {title} in _out/. Push one, then name it in `machine.install.image`
# or in `talosctl upgrade --image`. IMAGER names a mirror of Talos's imager.
# usage: sh {IMAGER} {usage}
set -eu
imager=${{IMAGER:-ghcr.io/siderolabs/imager}}:${{1:?name the version of Talos, such as v1.12.0}}
extension={extension}
",
        title = delivery.title()
    );
    for arch in &delivery.manifest.architectures {
        text += &format!(
            "docker run --rm -v \"$PWD/_out:/out\" \"$imager\" installer --arch {arch} --system-extension-image \"$extension\"\n"
        );
    }
    text
}

fn sysctls(delivery: &Delivery<'_>) -> Value {
    let mut sysctls = BTreeMap::new();
    for (key, least) in (delivery.manifest.handlers.iter()).flat_map(|it| &it.requires.sysctls) {
        let usual = delivery.target.distro.sysctls.get(key);
        let value = sysctls.entry(key).or_insert(*usual.unwrap_or(least));
        *value = *least.max(value);
    }
    (sysctls.into_iter().map(|(key, it)| (key, it.to_string()))).collect()
}

/// A worker may not taint itself once it has registered, as Talos's own key for taints would.
fn kubelet_config(delivery: &Delivery<'_>) -> Option<Value> {
    let taints = (delivery.manifest.taints.iter())
        .map(|it| json!({"key": it.key, "value": it.value, "effect": it.effect}));
    (taints.len() > 0).then(|| json!({"registerWithTaints": Vec::from_iter(taints)}))
}

fn usage(delivery: &Delivery<'_>, config: &str) -> String {
    let title = delivery.title();
    format!(
        "For machines whose installer has {title}, and whose config {config} a KubeNodeConfig:\n\
         `talosctl machineconfig patch --patch @FILE`."
    )
}

fn patch(delivery: &Delivery<'_>) -> Result<String> {
    let mut machine = json!({"sysctls": sysctls(delivery), "nodeLabels": delivery.manifest.labels});
    if let Some(config) = kubelet_config(delivery) {
        machine["kubelet"]["extraConfig"] = config;
    }
    yaml(&usage(delivery, "lacks"), &json!({"machine": machine}))
}

fn documents(delivery: &Delivery<'_>) -> Result<String> {
    let document = |kind: &str, key: &str, value: Value| {
        yaml(
            "",
            &json!({"apiVersion": "v1alpha1", "kind": kind, key: value}),
        )
    };
    let machine = json!({"machine": {"sysctls": sysctls(delivery)}});
    let mut documents = vec![
        yaml(&usage(delivery, "has"), &machine)?,
        document("KubeNodeConfig", "labels", json!(delivery.manifest.labels))?,
    ];
    if let Some(config) = kubelet_config(delivery) {
        documents.push(document("KubeletConfig", "config", config)?);
    }
    Ok(documents.join("---\n"))
}
