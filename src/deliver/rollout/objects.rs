//! The Kubernetes objects: `overlays/rollout/daemonset.yaml`, filled in.
//!
//! Users' text goes in as JSON, which every YAML reader takes for the same strings.

use std::collections::BTreeMap;
use std::num::NonZeroU16;

use serde_json::{Value, json};

use super::image::PodImage;
use crate::extension::manifest::Manifest;
use crate::recipe::Role;
use crate::remote::registry::Reference;
use crate::support::error::{Result, error};
use crate::support::names::{InstanceName, LABEL_DOMAIN, LabelValue, Labels, Namespace};

const TEMPLATE: &str = include_str!("../../../overlays/rollout/daemonset.yaml");
/// A node with one of these labels is a control plane, and may have a taint of the same key.
const CONTROL_PLANE: [&str; 2] = [
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/etcd",
];
pub const ARCH_LABEL: &str = "kubernetes.io/arch";
pub const OS_LABEL: &str = "kubernetes.io/os";

pub struct Options {
    /// Only nodes with all of these labels take part.
    pub pool: Labels,
    pub instance: Option<InstanceName>,
    pub namespace: Namespace,
    /// Whether to evict the pods that `kubectl drain` would refuse to.
    pub evict_all: bool,
    pub at_once: NonZeroU16,
}

#[derive(Clone, Copy)]
pub enum Action {
    Install,
    Remove,
}

/// What the objects are made from.
#[derive(Clone, Copy)]
pub struct DaemonSetFacts<'a> {
    pub manifest: &'a Manifest,
    pub options: &'a Options,
    pub image: &'a PodImage,
    pub reference: &'a Reference,
}

pub fn yaml(facts: DaemonSetFacts<'_>, action: Action) -> Result<String> {
    let DaemonSetFacts {
        manifest, options, ..
    } = facts;
    let name = &manifest.name;
    let instance = instance_label(facts)?;
    let (action, purpose) = match action {
        Action::Install => ("install", format!("Installs or upgrades {name} on nodes.")),
        Action::Remove => ("remove", format!("Removes {name} from nodes.")),
    };
    let digest = facts.image.digest().to_string();
    let fields = [
        ("PURPOSE", purpose),
        ("OBJECT", format!("nodegraft-{instance}")),
        ("NAMESPACE", json!(options.namespace).to_string()),
        ("NAME", json!(name).to_string()),
        ("INSTANCE", json!(instance).to_string()),
        ("ACTION", action.to_owned()),
        ("REVISION", format!("{action}-{digest:.12}")),
        ("IMAGE", json!(facts.reference).to_string()),
        ("AT_ONCE", options.at_once.to_string()),
        ("EVICT_ALL", options.evict_all.to_string()),
        ("LABEL_DOMAIN", LABEL_DOMAIN.to_owned()),
        ("LABEL_KEYS", own_label_keys(manifest).to_string()),
        ("POOL", json!(node_selector(options)).to_string()),
        ("TERMS", terms(facts).to_string()),
        ("TOLERATIONS", tolerations(manifest).to_string()),
    ];
    let mut text = TEMPLATE.to_owned();
    for (key, value) in fields {
        text = text.replace(&format!("@{key}@"), &value);
    }
    Ok(text)
}

/// No extension has a dot in its name, so an instance's objects are never another extension's.
fn instance_label(facts: DaemonSetFacts<'_>) -> Result<LabelValue> {
    let name = &facts.manifest.name;
    let Some(instance) = &facts.options.instance else {
        return name.parse();
    };
    let label = format!("{name}.{instance}");
    label.parse().map_err(|_| {
        error!("`{label}` is too long for the DaemonSet's label, which has at most 63 characters")
            .hint("choose a shorter `--instance`")
    })
}

pub fn node_selector(options: &Options) -> BTreeMap<String, String> {
    let pool = options.pool.iter();
    pool.map(|(key, value)| (key.to_string(), value.to_string()))
        .chain([(OS_LABEL.to_owned(), "linux".to_owned())])
        .collect()
}

/// Returns the keys of the recipe's own labels, which the policy has to name one by one.
fn own_label_keys(manifest: &Manifest) -> Value {
    let keys = manifest.labels.keys().map(|key| &**key);
    keys.filter(|key| key.split('/').next() != Some(LABEL_DOMAIN))
        .collect()
}

/// Returns the terms of the node affinity. A node must meet every expression of one term.
fn terms(facts: DaemonSetFacts<'_>) -> Value {
    let built = facts.image.architectures();
    let term = |role_keys: &[&str], operator| {
        let mut expressions = vec![json!({"key": ARCH_LABEL, "operator": "In", "values": built})];
        for key in role_keys {
            expressions.push(json!({"key": key, "operator": operator}));
        }
        json!({"matchExpressions": expressions})
    };
    let roles = &facts.manifest.roles;
    if !roles.contains(&Role::ControlPlane) {
        json!([term(&CONTROL_PLANE, "DoesNotExist")])
    } else if roles.contains(&Role::Worker) {
        json!([term(&[], "Exists")])
    } else {
        json!(CONTROL_PLANE.map(|key| term(&[key], "Exists")))
    }
}

fn tolerations(manifest: &Manifest) -> Value {
    let mut tolerations = Vec::new();
    for taint in &manifest.taints {
        tolerations.push(if taint.value.is_empty() {
            json!({"key": taint.key, "operator": "Exists", "effect": taint.effect})
        } else {
            json!({"key": taint.key, "operator": "Equal", "value": taint.value, "effect": taint.effect})
        });
    }
    if manifest.roles.contains(&Role::ControlPlane) {
        tolerations.extend(CONTROL_PLANE.map(|key| json!({"key": key, "operator": "Exists"})));
    }
    tolerations.into()
}
