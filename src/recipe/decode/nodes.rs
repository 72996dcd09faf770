//! Decodes the nodes' roles, labels and taints.

use std::collections::BTreeMap;

use super::values::{set_of, word};
use crate::recipe::findings::Findings;
use crate::recipe::model::{Nodes, Role};
use crate::recipe::node::{Entry, YamlNode};
use crate::support::error::{Context, Result, error};
use crate::support::names::{LABEL_DOMAIN, LabelKey, LabelValue, Labels, Taint};

pub fn nodes(root: &YamlNode, findings: &mut Findings) -> Nodes {
    let mut nodes = Nodes {
        roles: vec![Role::Worker],
        labels: Labels::new(),
        taints: Vec::new(),
    };
    let Some(table) = root.get("nodes") else {
        return nodes;
    };
    if table.get("roles").is_some() {
        nodes.roles = set_of(table, "roles", word, findings);
    }
    nodes.labels = table
        .entries_of("labels")
        .filter_map(|(key, entry)| findings.keep(label(root, key, entry).at(&entry.key_at)))
        .collect();
    nodes.taints = taints(table, findings);
    nodes
}

fn label(root: &YamlNode, key: &str, entry: &Entry) -> Result<(LabelKey, LabelValue)> {
    let (key, value): (LabelKey, LabelValue) = (key.parse()?, entry.node.parse()?);
    if !key.kubelet_accepts() {
        return Err(error!("kubelet would not start with the label `{key}`").hint(
            "`kubernetes.io` and `k8s.io` are reserved; use a domain of your own, or `node.kubernetes.io/`",
        ));
    }
    if let Some((LABEL_DOMAIN, name)) = key.split_once('/') {
        let handler = name.strip_suffix(".version").unwrap_or(name);
        let is_handler = root
            .get("handlers")
            .and_then(|all| all.get(handler))
            .is_some();
        let agrees = name == handler && &*value == "true";
        if is_handler && !agrees {
            return Err(error!(
                "the label `{key}={value}` contradicts that of the handler `{handler}`"
            )
            .hint("remove it: nodegraft sets a handler's own label and that of its version"));
        }
    }
    Ok((key, value))
}

/// A node has one taint at most for each key and effect.
fn taints(table: &YamlNode, findings: &mut Findings) -> Vec<Taint> {
    let mut values = BTreeMap::new();
    let taints = findings.items(table, "taints", |item| {
        let taint: Taint = item.parse()?;
        match values.insert((taint.key.clone(), taint.effect), taint.value.clone()) {
            None => Ok(Some(taint)),
            Some(value) if value == taint.value => Ok(None),
            Some(_) => Err(
                error!("the taint `{taint}` has the key and effect of another")
                    .hint("keep one of the two"),
            ),
        }
    });
    taints.into_iter().flatten().collect()
}
