//! The labels that are true of a node, and Node Feature Discovery's files of them.

use super::root::Root;
use super::status::{ExtensionStatus, HandlerStatus};
use crate::extension::manifest::Manifest;
use crate::image::tree::ImagePath;
use crate::support::error::Result;
use crate::support::names::{LABEL_DOMAIN, Labels};

/// nfd-worker's pod creates it.
const FEATURES_FOLDER: &str = "/etc/kubernetes/node-feature-discovery/features.d";
const FILE_PREFIX: &str = "nodegraft-";
const HEADER: &str = "# Written by `nodegraft node install`, for the handlers that worked.\n";

/// Those of the working handlers, and the recipe's own if `is_whole`.
pub fn of_extension(
    manifest: &Manifest,
    handlers: &[HandlerStatus],
    is_whole: bool,
    can_virtualize: Option<bool>,
) -> Labels {
    let mut labels = manifest.labels.clone();
    let is_handlers = |key: &_| (manifest.handlers.iter()).any(|it| it.labels.contains_key(key));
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

/// One `KEY=VALUE` on each line.
pub fn lines(labels: &Labels) -> String {
    (labels.iter().map(|(key, value)| format!("{key}={value}\n"))).collect()
}

fn feature_file(extension: &str) -> Result<ImagePath> {
    format!("{FEATURES_FOLDER}/{FILE_PREFIX}{extension}").parse()
}

/// Takes an extension's labels back.
pub fn withdraw(root: &Root, extension: &str) -> Result<()> {
    root.remove(&feature_file(extension)?)
}

/// Whether Node Feature Discovery is in use.
pub fn are_wanted(root: &Root) -> bool {
    root.has(FEATURES_FOLDER)
}

/// Leaves Node Feature Discovery a file for each extension that has labels.
pub fn publish(root: &Root, extensions: &[ExtensionStatus]) -> Result<()> {
    let read = |file: &ImagePath| root.view().read_text(file, 1 << 20).ok().flatten();
    let mut files = Vec::new();
    for extension in extensions.iter().filter(|it| !it.labels.is_empty()) {
        let file = feature_file(&extension.name)?;
        let text = format!("{HEADER}{}", lines(&extension.labels));
        if read(&file).as_ref() != Some(&text) {
            root.write(&file, text.as_bytes())?;
        }
        files.push(file);
    }
    for file in root.view().list(&ImagePath::fixed(FEATURES_FOLDER))? {
        let is_ours = match file.name().strip_prefix('.') {
            Some(hidden) => {
                hidden.starts_with(FILE_PREFIX) && hidden.ends_with(crate::support::disk::PARTIAL)
            }
            None => read(&file).is_some_and(|text| text.starts_with(HEADER)),
        };
        if is_ours && !files.contains(&file) {
            root.remove(&file)?;
        }
    }
    Ok(())
}
