//! The result of a command that changes a node.

use serde::{Deserialize, Serialize};

use crate::extension::manifest::Manifest;

/// What an install, a rollback or a removal did.
#[derive(Serialize)]
pub struct Outcome {
    pub name: String,
    pub action: Action,
    /// The version that is installed now.
    pub version: Option<String>,
    pub previous_version: Option<String>,
    /// The handlers that were installed, or else those that were removed.
    pub handlers: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Installed,
    /// Another image of the same name was replaced, whichever is newer.
    Upgraded,
    Unchanged,
    RolledBack,
    Removed,
}

impl Outcome {
    pub(super) fn new(
        name: &str,
        action: Action,
        old: Option<&Manifest>,
        new: Option<&Manifest>,
    ) -> Self {
        let version = |manifest: &Manifest| manifest.version.as_deref().map(String::from);
        let handlers = new
            .or(old)
            .into_iter()
            .flat_map(|manifest| &manifest.handlers);
        Self {
            name: name.to_owned(),
            action,
            version: new.and_then(version),
            previous_version: old.and_then(version),
            handlers: handlers.map(|handler| handler.name.to_string()).collect(),
        }
    }
}
