//! A recipe's `host` section: what a node gets outside `/usr`.

use super::local::{LocalPath, PerArch};
use crate::image::tree::{ImagePath, Mode};
use crate::support::error::Located;

/// Each list is sorted, so that the order of keys never changes a build.
#[derive(Clone, Debug, Default)]
pub struct HostSection {
    pub sysctls: Vec<Located<Sysctl>>,
    pub modules: Vec<Located<String>>,
    pub users: Vec<Located<HostUser>>,
    pub directories: Vec<Located<HostDirectory>>,
    pub files: Vec<Located<HostFile>>,
}

impl HostSection {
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
#[derive(Clone, Debug, Default)]
pub struct Access {
    pub owner: Option<String>,
    pub group: Option<String>,
    pub mode: Option<Mode>,
}
