//! For Talos: the command that makes an installer with the extension, and a machine config patch.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::delivery::Delivery;
use super::files::{GeneratedFile, yaml};
use super::site::Site;
use crate::support::error::Result;
use crate::support::text::shell_word;

const IMAGER: &str = "talos-imager.sh";
const PATCH: &str = "talos-patch.yaml";
/// From 1.14, a new machine config has documents that shut out the older keys.
const PATCH_OF_DOCUMENTS: &str = "talos-patch-1.14.yaml";

pub fn local(delivery: &Delivery<'_>) -> Result<Vec<GeneratedFile>> {
    Ok(vec![
        GeneratedFile::new(IMAGER, None, imager(delivery, None)),
        GeneratedFile::new(PATCH, None, patch(delivery)?),
        GeneratedFile::new(PATCH_OF_DOCUMENTS, None, documents(delivery)?),
    ])
}

pub fn published(delivery: &Delivery<'_>, site: &Site) -> Result<Vec<GeneratedFile>> {
    let imager = imager(delivery, site.image.as_deref());
    Ok(vec![
        GeneratedFile::new(delivery.file_name(IMAGER), None, imager),
        GeneratedFile::new(delivery.file_name(PATCH), None, patch(delivery)?),
        GeneratedFile::new(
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

/// Returns the sysctls that the handlers need raised.
fn sysctls(delivery: &Delivery<'_>) -> Value {
    let mut sysctls = BTreeMap::new();
    for handler in &delivery.manifest.handlers {
        for (key, least) in &handler.requires.sysctls {
            let usual = delivery.profile.distro.sysctls.get(key);
            let value = sysctls.entry(key).or_insert(*usual.unwrap_or(least));
            *value = *least.max(value);
        }
    }
    sysctls
        .into_iter()
        .map(|(key, value)| (key, value.to_string()))
        .collect()
}

/// Talos's own key for taints sets them after registration, when a worker may no longer do that.
fn kubelet_config(delivery: &Delivery<'_>) -> Option<Value> {
    let mut taints = Vec::new();
    for taint in &delivery.manifest.taints {
        taints.push(json!({"key": taint.key, "value": taint.value, "effect": taint.effect}));
    }
    (!taints.is_empty()).then(|| json!({"registerWithTaints": taints}))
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
