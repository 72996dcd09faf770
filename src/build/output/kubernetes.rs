//! `kubernetes/`: the RuntimeClasses, and the labels for kubelet.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Build;
use crate::extension::artifact::ArtifactKind;
use crate::extension::file_names;
use crate::extension::manifest::{Artifact, Handler, Manifest};
use crate::extension::staging::Staging;
use crate::support::error::Result;
use crate::support::names::{LABEL_DOMAIN, LabelKey, Quantity, Taint};

pub fn write(build: Build<'_>, directory: &Staging) -> Result<Vec<Artifact>> {
    let manifest = build.manifest;
    let labels: Vec<_> = manifest
        .labels
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    let write = |kind: ArtifactKind, path: &str, text: String| -> Result<Artifact> {
        let checksum = directory.write(path, text.as_bytes())?;
        Ok(Artifact::new(kind, path, None, checksum))
    };
    Ok(vec![
        write(
            ArtifactKind::RuntimeClasses,
            file_names::RUNTIME_CLASSES,
            cluster_classes([manifest])?,
        )?,
        write(
            ArtifactKind::NodeLabels,
            file_names::NODE_LABELS,
            labels.join(",") + "\n",
        )?,
    ])
}

/// One document for each class. A class that several pools have tolerates the taints of all.
pub fn cluster_classes<'a>(pools: impl IntoIterator<Item = &'a Manifest>) -> Result<String> {
    let mut classes: Vec<RuntimeClass<'_>> = Vec::new();
    for pool in pools {
        for handler in &pool.handlers {
            let name: &str = &handler.runtime_class;
            let known = classes.iter().position(|class| class.metadata.name == name);
            let number = known.unwrap_or_else(|| {
                classes.push(RuntimeClass::new(handler));
                classes.len() - 1
            });
            classes[number].tolerate(&pool.taints);
        }
    }
    let documents = classes
        .iter()
        .map(serde_saphyr::to_string)
        .collect::<Result<Vec<_>, _>>()?;
    Ok(documents.join("---\n"))
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RuntimeClass<'a> {
    api_version: &'static str,
    kind: &'static str,
    metadata: Metadata<'a>,
    handler: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    overhead: Option<Overhead<'a>>,
    scheduling: Scheduling<'a>,
}

#[derive(Serialize)]
struct Metadata<'a> {
    name: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Overhead<'a> {
    pod_fixed: &'a BTreeMap<LabelKey, Quantity>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Scheduling<'a> {
    node_selector: BTreeMap<String, &'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tolerations: Vec<Toleration<'a>>,
}

#[derive(Serialize, PartialEq)]
struct Toleration<'a> {
    key: &'a str,
    operator: &'static str,
    #[serde(skip_serializing_if = "str::is_empty")]
    value: &'a str,
    effect: &'static str,
}

impl<'a> RuntimeClass<'a> {
    fn new(handler: &'a Handler) -> Self {
        Self {
            api_version: "node.k8s.io/v1",
            kind: "RuntimeClass",
            metadata: Metadata {
                name: &handler.runtime_class,
            },
            handler: &handler.name,
            overhead: (!handler.overhead.is_empty()).then_some(Overhead {
                pod_fixed: &handler.overhead,
            }),
            scheduling: Scheduling {
                node_selector: BTreeMap::from([
                    ("kubernetes.io/os".to_owned(), "linux"),
                    (format!("{LABEL_DOMAIN}/{}", handler.name), "true"),
                ]),
                tolerations: Vec::new(),
            },
        }
    }

    fn tolerate(&mut self, taints: &'a [Taint]) {
        for toleration in taints.iter().map(Toleration::of) {
            if !self.scheduling.tolerations.contains(&toleration) {
                self.scheduling.tolerations.push(toleration);
            }
        }
    }
}

impl<'a> Toleration<'a> {
    fn of(taint: &'a Taint) -> Self {
        Self {
            key: &taint.key,
            operator: if taint.value.is_empty() {
                "Exists"
            } else {
                "Equal"
            },
            value: &taint.value,
            effect: taint.effect,
        }
    }
}
