//! A recipe's `host` section: what a node gets outside `/usr`.

use std::collections::BTreeMap;

use super::local::{LocalPath, PerArch};
use crate::image::tree::{ImagePath, Mode, PathPattern};
use crate::support::arch::Arch;
use crate::support::error::Located;

/// Each list is sorted, so that the order of keys never changes a build.
#[derive(Clone, Debug, Default)]
pub struct HostSection {
    pub sysctls: Vec<Located<Sysctl>>,
    pub modules: Vec<Located<String>>,
    pub users: Vec<Located<HostUser>>,
    pub directories: Vec<Located<HostDirectory>>,
    pub files: Vec<Located<HostFile>>,
    /// The `etc` of each source that has the key, by the source's name.
    pub etc: BTreeMap<String, Located<Etc>>,
}

impl HostSection {
    /// The entries of `files` that are read from this machine, each with its file for `arch`.
    pub fn local_files(&self, arch: Arch) -> impl Iterator<Item = (&HostFile, &LocalPath)> {
        self.files
            .iter()
            .filter_map(move |file| match &file.content {
                HostContent::Local(paths) => Some((&file.value, paths.get(&arch)?)),
                HostContent::Text(_) => None,
            })
    }

    pub fn is_empty(&self) -> bool {
        self.sysctls.is_empty()
            && self.modules.is_empty()
            && self.users.is_empty()
            && self.directories.is_empty()
            && self.files.is_empty()
    }
}

#[derive(Clone, Debug)]
pub struct Sysctl {
    /// The name as written, with `.` or `/` between its parts.
    pub name: String,
    pub setting: String,
}

/// A system user. systemd-sysusers chooses whatever is `None`.
#[derive(Clone, Debug)]
pub struct HostUser {
    pub name: String,
    pub uid: Option<u32>,
    pub home: Option<ImagePath>,
    /// The groups that the user joins, beside the one of its own name.
    pub groups: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct HostDirectory {
    pub path: ImagePath,
    pub access: Access,
}

#[derive(Clone, Debug)]
pub struct HostFile {
    pub path: ImagePath,
    pub content: HostContent,
    pub access: Access,
}

#[derive(Clone, Debug)]
pub enum HostContent {
    Text(String),
    Local(PerArch<LocalPath>),
}

/// Who owns a file or directory, by name or number, and its permissions.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Access {
    pub owner: Option<String>,
    pub group: Option<String>,
    pub mode: Option<Mode>,
}

impl Access {
    /// Whether systemd-sysusers accepts this name for a user or a group.
    pub fn is_account_name(name: &str) -> bool {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
            && name.chars().all(is_allowed)
            && name.len() <= 31
    }

    /// Takes over whatever `later` gives.
    pub fn lay_over(&mut self, later: &Self) {
        self.owner = later.owner.clone().or(self.owner.take());
        self.group = later.group.clone().or(self.group.take());
        self.mode = later.mode.or(self.mode);
    }
}

/// A source's `etc`: which of its files in `/etc` go to the node.
#[derive(Clone, Debug)]
pub enum Etc {
    All,
    Nothing,
    /// The list is never empty.
    Matching(Vec<Located<PathPattern>>),
}
