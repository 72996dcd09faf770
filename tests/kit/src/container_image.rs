//! A container image of one layer, as a registry serves it and as `docker save` writes it.

use serde_json::{Value, json};

use crate::mock_registry::{INDEX, MANIFEST, Registry};
use crate::{Item, gzip, sha256, tar};

pub struct ContainerImage {
    layer: Vec<u8>,
}

impl ContainerImage {
    /// Its command is `/bin/sleep`, which suits a pause image too.
    pub fn new(files: &[Item]) -> Self {
        Self { layer: tar(files) }
    }

    /// An image that no pod could run, and that `text` tells from others.
    pub fn marked(text: &str) -> Self {
        Self::new(&[Item::file("mark", text)])
    }

    pub fn config(&self, arch: &str) -> Vec<u8> {
        let config = json!({
            "os": "linux",
            "architecture": arch,
            "config": {"Env": ["PATH=/bin"], "Cmd": ["/bin/sleep", "2147483647"]},
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", sha256(&self.layer))]},
        });
        config.to_string().into()
    }

    /// Docker's older format, for amd64.
    pub fn saved(&self, names: &[&str]) -> Vec<u8> {
        let list = json!([{"Config": "c.json", "RepoTags": names, "Layers": ["1/layer.tar"]}]);
        tar(&[
            Item::file("manifest.json", list.to_string()),
            Item::file("c.json", self.config("amd64")),
            Item::file("1/layer.tar", &self.layer),
        ])
    }

    /// Pushes an index, and returns its digest. Like upstream's pause image, it has platforms that no
    /// extension is built for.
    pub fn push(&self, registry: &Registry, repository: &str, tag: &str) -> String {
        const TYPES: &str = "application/vnd.oci.image";
        let manifest = |arch: &str| -> Value {
            let add = |kind: &str, bytes: &[u8]| {
                registry.add_blob(repository, &format!("{TYPES}.{kind}"), bytes)
            };
            let manifest = json!({
                "schemaVersion": 2,
                "mediaType": MANIFEST,
                "config": add("config.v1+json", &self.config(arch)),
                "layers": [add("layer.v1.tar+gzip", &gzip(&self.layer))],
            });
            let mut descriptor = registry.add_manifest(repository, None, &manifest);
            descriptor["platform"] = json!({"os": "linux", "architecture": arch});
            descriptor
        };
        let manifests = ["386", "amd64", "arm64"].map(manifest);
        let index = json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": manifests});
        let descriptor = registry.add_manifest(repository, Some(tag), &index);
        descriptor["digest"].as_str().unwrap().to_owned()
    }
}

impl Registry {
    /// The value for `--mirror` that makes this registry stand for `registry.k8s.io`.
    pub fn as_kubernetes_mirror(&self) -> String {
        let host = self.reference("");
        format!("registry.k8s.io={}", host.trim_end_matches('/'))
    }

    /// Has `image` under the names of the pause images of containerd 1.6 to 2.3.
    pub fn with_pause_images(image: &ContainerImage) -> Self {
        let registry = Self::start();
        for tag in ["3.6", "3.8", "3.10", "3.10.1", "3.10.2"] {
            image.push(&registry, "pause", tag);
        }
        registry
    }
}
