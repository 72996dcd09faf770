//! Comparing a new DaemonSet with the published one that it would replace in a cluster.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::objects::{self, ARCH_LABEL, DaemonSetFacts, OS_LABEL};
use crate::support::error::{Result, error};
use crate::support::text;

const TERMS: &str =
    "/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";

/// The nodes that a DaemonSet runs on.
struct Reach {
    node_selector: BTreeMap<String, String>,
    architectures: BTreeSet<String>,
}

impl Reach {
    fn parse(yaml: &[u8]) -> Option<Self> {
        let objects: Vec<Value> = serde_saphyr::from_multiple(str::from_utf8(yaml).ok()?).ok()?;
        let daemonset = objects
            .iter()
            .find(|object| object["kind"] == "DaemonSet")?;
        let pod = daemonset.pointer("/spec/template/spec")?;
        // Every term names the same architectures.
        let expressions = pod.pointer(TERMS)?[0]["matchExpressions"].as_array()?;
        let arch = expressions.iter().find(|rule| rule["key"] == ARCH_LABEL)?;
        Some(Self {
            node_selector: serde_json::from_value(pod["nodeSelector"].clone()).ok()?,
            architectures: serde_json::from_value(arch["values"].clone()).ok()?,
        })
    }
}

pub fn check_reach(file_name: &str, yaml: &[u8], new: DaemonSetFacts<'_>) -> Result<()> {
    let Some(mut published) = Reach::parse(yaml) else {
        return Err(
            error!("cannot tell which nodes the published {file_name} is for")
                .hint("restore the file as it was published, or pass `--force`"),
        );
    };
    let node_selector = objects::node_selector(new.options);
    if published.node_selector != node_selector {
        let (old, new) = (describe(&published.node_selector), describe(&node_selector));
        return Err(error!(
            "{file_name} is for {old}, and a DaemonSet for {new} would take its place"
        )
        .hint("give each pool its own `--instance NAME`, or pass `--force` to change the pool"));
    }
    for arch in new.image.architectures() {
        published.architectures.remove(arch.name());
    }
    if !published.architectures.is_empty() {
        let lost = text::list(&published.architectures);
        return Err(
            error!("the DaemonSet would lose {lost}, which {file_name} has")
                .hint("build for every architecture, or pass `--force`"),
        );
    }
    Ok(())
}

fn describe(node_selector: &BTreeMap<String, String>) -> String {
    let pool = node_selector.iter().filter(|(key, _)| *key != OS_LABEL);
    let labels: Vec<_> = pool.map(|(key, value)| format!("{key}={value}")).collect();
    if labels.is_empty() {
        "all nodes".to_owned()
    } else {
        format!("the pool `{}`", labels.join(","))
    }
}
