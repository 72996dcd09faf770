//! Installing, proving and removing extensions, on a running node or in a root being baked.

mod bake;
mod candidate;
mod change;
mod copy;
mod cri;
mod installed;
mod kubelet;
mod labels;
mod live;
mod needs;
mod probe;
mod process;
mod record;
mod root;
mod runtime;
mod service;
mod setup;
mod status;
mod swap;
mod systemd;

use serde::Serialize;

pub use bake::Bakery;
pub use cri::DriverSource;
pub use installed::Form;
pub use live::Node;
pub use status::{ExtensionStatus, HandlerStatus, RuntimeStatus, Status};

use crate::extension::manifest::Manifest;
use crate::support::names::{HandlerName, Version};

/// What an install or a removal did.
#[derive(Serialize)]
pub struct Outcome {
    pub name: String,
    pub action: Action,
    /// What is installed now.
    pub version: Option<Version>,
    pub previous_version: Option<Version>,
    /// Those that were installed, or else those that were removed.
    pub handlers: Vec<HandlerName>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Installed,
    /// Another image of the same name was replaced, whichever is newer.
    Upgraded,
    Unchanged,
    Removed,
}

impl Outcome {
    fn new(name: &str, action: Action, old: Option<&Manifest>, new: Option<&Manifest>) -> Self {
        let handlers = new.or(old).into_iter().flat_map(|it| &it.handlers);
        Self {
            name: name.to_owned(),
            action,
            version: new.and_then(|it| it.version.clone()),
            previous_version: old.and_then(|it| it.version.clone()),
            handlers: handlers.map(|handler| handler.name.clone()).collect(),
        }
    }
}
