//! What an extension does to a node outside `/usr`, as its manifest records it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::image::tree::ImagePath;
use crate::support::text;

/// The recipe's `host` section, together with what its sources' `etc` brings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostSettings {
    pub sysctls: BTreeMap<String, String>,
    pub modules: BTreeSet<String>,
    pub users: BTreeSet<User>,
    /// The groups beside those that are named after the users.
    pub groups: BTreeSet<String>,
    pub directories: BTreeSet<HostPath>,
    /// Files and links. A file may be a secret, so not even its digest is here.
    pub files: BTreeSet<HostPath>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct User {
    pub name: String,
    pub uid: Option<u32>,
    pub home: Option<ImagePath>,
    pub groups: BTreeSet<String>,
}

/// What is `None` gets systemd-tmpfiles' default, or stays as the node has it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HostPath {
    pub path: ImagePath,
    pub owner: Option<String>,
    pub group: Option<String>,
    /// The permissions, in octal.
    pub mode: Option<String>,
    /// A directory that comes from a source never changes one that the node has.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_if_absent: bool,
}

/// One setting, in words.
pub struct Setting {
    pub kind: &'static str,
    pub name: String,
    pub detail: String,
}

impl HostSettings {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Adds the settings of another architecture, whose packages may bring other files.
    pub fn combine(&mut self, other: Self) {
        self.users.extend(other.users);
        self.groups.extend(other.groups);
        self.directories.extend(other.directories);
        self.files.extend(other.files);
    }

    pub fn settings(&self) -> Vec<Setting> {
        let mut all = Vec::new();
        let mut add = |kind, name: &str, detail: String| {
            let name = name.to_owned();
            all.push(Setting { kind, name, detail });
        };
        for (name, value) in &self.sysctls {
            add("sysctl", name, value.clone());
        }
        for name in &self.modules {
            add("module", name, "loaded".to_owned());
        }
        for user in &self.users {
            add("user", &user.name, user.detail());
        }
        for name in &self.groups {
            add("group", name, "system group".to_owned());
        }
        for (kind, paths) in [("directory", &self.directories), ("file", &self.files)] {
            for entry in paths {
                add(kind, entry.path.as_str(), entry.detail());
            }
        }
        all
    }
}

impl User {
    fn detail(&self) -> String {
        let mut parts = vec!["system user".to_owned()];
        parts.extend(self.uid.map(|uid| format!("uid {uid}")));
        parts.extend(self.home.as_ref().map(|home| format!("home {home}")));
        parts.extend(self.groups.iter().map(|group| format!("in {group}")));
        text::list(parts)
    }
}

impl HostPath {
    pub fn new(path: ImagePath) -> Self {
        Self {
            path,
            owner: None,
            group: None,
            mode: None,
            only_if_absent: false,
        }
    }

    fn detail(&self) -> String {
        let owner = self.owner.as_deref().unwrap_or("root");
        let group = self.group.as_deref().unwrap_or("root");
        match &self.mode {
            Some(mode) => format!("{owner}:{group} {mode}"),
            None => format!("{owner}:{group}"),
        }
    }
}
