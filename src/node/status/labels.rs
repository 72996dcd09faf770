//! The labels that are true of a node.

use super::model::HandlerStatus;
use crate::extension::manifest::Manifest;
use crate::node::root::Root;
use crate::support::error::Result;
use crate::support::names::{LABEL_DOMAIN, Labels};

/// Node Feature Discovery reads labels from the files in this directory.
const FEATURES_DIRECTORY: &str = "/etc/kubernetes/node-feature-discovery/features.d";

/// The labels of the working handlers, and the recipe's own if `is_whole`.
pub fn of_extension(
    manifest: &Manifest,
    handlers: &[HandlerStatus],
    is_whole: bool,
    can_virtualize: Option<bool>,
) -> Labels {
    let mut labels = manifest.labels.clone();
    let is_handlers = |key: &_| {
        manifest
            .handlers
            .iter()
            .any(|handler| handler.labels.contains_key(key))
    };
    labels.retain(|key, _| is_whole && !is_handlers(key));
    let pairs = manifest.handlers.iter().zip(handlers);
    for (handler, status) in pairs.filter(|(_, status)| status.works == Some(true)) {
        labels.extend(handler.labels.clone());
        let (name, features) = (&*handler.name, &status.features);
        let facts = [
            (name, "user-namespaces", features.user_namespaces),
            (
                name,
                "recursive-read-only-mounts",
                features.recursive_read_only_mounts,
            ),
            ("node", "virtualization", can_virtualize),
        ];
        // What is unknown has no label, nor has a name that leaves no room for the suffix.
        labels.extend(facts.into_iter().filter_map(|(subject, fact, value)| {
            let key = format!("{LABEL_DOMAIN}/{subject}.{fact}").parse().ok()?;
            Some((key, value?.to_string().parse().ok()?))
        }));
    }
    labels
}

/// Takes an extension's labels back from Node Feature Discovery.
pub fn withdraw(root: &Root, extension: &str) -> Result<()> {
    root.remove(&format!("{FEATURES_DIRECTORY}/nodegraft-{extension}").parse()?)
}
