//! The Kubernetes objects: `overlays/rollout/daemonset.yaml`, filled in.
//!
//! Users' text goes in as JSON, which every YAML reader takes for the same strings.

use serde_json::{Value, json};

use super::Rollout;
use crate::extension::manifest::Manifest;
use crate::recipe::Role;
use crate::support::error::Result;
use crate::support::names::LABEL_DOMAIN;

const TEMPLATE: &str = include_str!("../../../overlays/rollout/daemonset.yaml");
/// A node with one of these labels is a control plane, and may have a taint of the same key.
const CONTROL_PLANE: [&str; 2] = [
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/etcd",
];

#[derive(Clone, Copy)]
pub enum Action {
    Install,
    Remove,
}

pub fn yaml(rollout: &Rollout<'_>, action: Action) -> Result<String> {
    let Rollout {
        manifest, options, ..
    } = *rollout;
    let name = &manifest.name;
    let (action, purpose) = match action {
        Action::Install => ("install", format!("Installs or upgrades {name} on nodes.")),
        Action::Remove => ("remove", format!("Removes {name} from nodes.")),
    };
    let digest = rollout.image.digest().to_string();
    let mut pool = serde_json::to_value(&options.pool)?;
    pool["kubernetes.io/os"] = "linux".into();
    let fields = [
        ("PURPOSE", purpose),
        ("OBJECT", format!("nodegraft-{name}")),
        ("NAME", json!(name).to_string()),
        ("ACTION", action.to_owned()),
        ("REVISION", format!("{action}-{digest:.12}")),
        ("IMAGE", json!(rollout.reference).to_string()),
        ("AT_ONCE", options.at_once.to_string()),
        ("LABEL_DOMAIN", LABEL_DOMAIN.to_owned()),
        ("LABEL_KEYS", own_label_keys(manifest).to_string()),
        ("POOL", pool.to_string()),
        ("TERMS", terms(rollout).to_string()),
        ("TOLERATIONS", tolerations(manifest).to_string()),
    ];
    Ok(fields
        .iter()
        .fold(TEMPLATE.to_owned(), |text, (key, value)| {
            text.replace(&format!("@{key}@"), value)
        }))
}

fn own_label_keys(manifest: &Manifest) -> Value {
    let keys = manifest.labels.keys().map(|key| &**key);
    keys.filter(|key| key.split('/').next() != Some(LABEL_DOMAIN))
        .collect()
}

/// A node must meet all of one term.
fn terms(rollout: &Rollout<'_>) -> Value {
    let built: Vec<_> = rollout.image.platforms.iter().map(|it| it.arch).collect();
    let term = |keys: &[&str], operator| {
        let arch = json!({"key": "kubernetes.io/arch", "operator": "In", "values": built});
        let roles = keys
            .iter()
            .map(|key| json!({"key": key, "operator": operator}));
        json!({"matchExpressions": Vec::from_iter([arch].into_iter().chain(roles))})
    };
    let has = |role| rollout.manifest.roles.contains(&role);
    match (has(Role::Worker), has(Role::ControlPlane)) {
        (true, true) => json!([term(&[], "Exists")]),
        (false, true) => json!(CONTROL_PLANE.map(|key| term(&[key], "Exists"))),
        (_, false) => json!([term(&CONTROL_PLANE, "DoesNotExist")]),
    }
}

fn tolerations(manifest: &Manifest) -> Value {
    let own = manifest.taints.iter().map(|taint| match &*taint.value {
        "" => json!({"key": taint.key, "operator": "Exists", "effect": taint.effect}),
        value => {
            json!({"key": taint.key, "operator": "Equal", "value": value, "effect": taint.effect})
        }
    });
    let control_plane = (CONTROL_PLANE.iter())
        .filter(|_| manifest.roles.contains(&Role::ControlPlane))
        .map(|key| json!({"key": key, "operator": "Exists"}));
    own.chain(control_plane).collect()
}
