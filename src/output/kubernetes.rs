//! `kubernetes/`: the RuntimeClasses, and the labels for kubelet.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Build, Staging};
use crate::error::Result;
use crate::manifest::{Artifact, Handler, Manifest};
use crate::names::{LABEL_DOMAIN, LabelKey, Quantity, Taint};

pub const RUNTIME_CLASSES: &str = "kubernetes/runtimeclasses.yaml";
const NODE_LABELS: &str = "kubernetes/node-labels";

pub fn write(build: Build<'_>, folder: &Staging) -> Result<Vec<Artifact>> {
    let manifest = build.manifest;
    let classes: Vec<_> = manifest
        .handlers
        .iter()
        .map(|handler| RuntimeClass::new(handler, manifest))
        .collect();
    let labels: Vec<_> = manifest
        .labels
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    [
        ("runtimeclasses", RUNTIME_CLASSES, to_yaml(&classes)?),
        ("node-labels", NODE_LABELS, labels.join(",") + "\n"),
    ]
    .into_iter()
    .map(|(kind, path, text)| {
        Ok(Artifact::new(
            kind,
            path,
            None,
            folder.write(path, text.as_bytes())?,
        ))
    })
    .collect()
}

/// One document for each class.
pub fn to_yaml(classes: &[RuntimeClass<'_>]) -> Result<String> {
    let documents = classes
        .iter()
        .map(serde_saphyr::to_string)
        .collect::<Result<Vec<_>, _>>()?;
    Ok(documents.join("---\n"))
}

#[derive(Serialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct RuntimeClass<'a> {
    api_version: &'static str,
    kind: &'static str,
    metadata: Metadata<'a>,
    handler: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    overhead: Option<Overhead<'a>>,
    scheduling: Scheduling<'a>,
}

#[derive(Serialize, PartialEq)]
struct Metadata<'a> {
    name: &'a str,
}

#[derive(Serialize, PartialEq)]
#[serde(rename_all = "camelCase")]
struct Overhead<'a> {
    pod_fixed: &'a BTreeMap<LabelKey, Quantity>,
}

#[derive(Serialize, PartialEq)]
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
    pub fn new(handler: &'a Handler, manifest: &'a Manifest) -> Self {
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
                tolerations: manifest.taints.iter().map(Toleration::of).collect(),
            },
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
