//! For Talos: the command that makes an installer with the extension, and a machine config patch.

use std::collections::BTreeMap;

use serde_json::json;

use super::{Delivery, File, Site, yaml};
use crate::error::Result;
use crate::text::shell_word;

const IMAGER: &str = "talos-imager.sh";
const PATCH: &str = "talos-patch.yaml";

pub fn local(delivery: &Delivery<'_>) -> Result<Vec<File>> {
    Ok(vec![
        File::new(IMAGER, None, imager(delivery, None)),
        File::new(PATCH, None, patch(delivery)?),
    ])
}

pub fn published(delivery: &Delivery<'_>, site: &Site) -> Result<Vec<File>> {
    let imager = imager(delivery, site.image.as_deref());
    Ok(vec![
        File::new(delivery.file_name(IMAGER), None, imager),
        File::new(delivery.file_name(PATCH), None, patch(delivery)?),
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

fn patch(delivery: &Delivery<'_>) -> Result<String> {
    let manifest = delivery.manifest;
    let mut sysctls = BTreeMap::new();
    for (key, least) in manifest.handlers.iter().flat_map(|it| &it.requires.sysctls) {
        let usual = delivery.target.distro.sysctls.get(key);
        let value = sysctls.entry(key).or_insert(*usual.unwrap_or(least));
        *value = *least.max(value);
    }
    let sysctls: BTreeMap<_, _> = (sysctls.iter().map(|(key, it)| (key, it.to_string()))).collect();
    let mut machine = json!({"sysctls": sysctls, "nodeLabels": manifest.labels});
    if !manifest.taints.is_empty() {
        // A worker may not taint itself once it has registered, as `nodeTaints` would.
        let taints = (manifest.taints.iter())
            .map(|it| json!({"key": it.key, "value": it.value, "effect": it.effect}));
        machine["kubelet"]["extraConfig"]["registerWithTaints"] = taints.collect();
    }
    let comment = format!(
        "For machines whose installer has {}: `talosctl machineconfig patch --patch @FILE`.",
        delivery.title()
    );
    yaml(&comment, &json!({"machine": machine}))
}
