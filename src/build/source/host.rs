//! Gathers all that a node gets outside `/usr`: what the sources' `etc` brings, and over that the recipe's `host`.

use std::collections::{BTreeMap, BTreeSet};

use super::etc::EtcChoice;
use crate::build::apt::dpkg::{AccessChange, Deb, Installation, Preparation};
use crate::extension::host::{HostPath, HostSettings, User};
use crate::image::tree::{Content, ImagePath, Mode, Origin, Tree, TreeNode, View};
use crate::recipe::{Access, HostContent, HostFile, Recipe};
use crate::support::arch::Arch;
use crate::support::error::{Context, Result, error};
use crate::support::names::SourceName;
use crate::support::{disk, text};
use crate::target::{Base, Packaging};

const MAX_FILE_SIZE: u64 = 64 << 20;
/// A shell script looks at each file on each boot.
const MAX_FILES: usize = 1000;
/// A package's directories here last for one boot or one upgrade, or are dpkg's own.
const PASSING_DIRECTORIES: [&str; 6] = [
    "/var/backups",
    "/var/lib/dpkg",
    "/var/lib/systemd",
    "/var/lock",
    "/var/run",
    "/var/tmp",
];

#[derive(Default)]
pub struct GatheredHost {
    pub settings: HostSettings,
    /// Whether one of `host.files` is a key or a login, or is closed to other users.
    pub holds_secrets: bool,
}

struct Gatherer<'a> {
    /// The tree has each of the node's files at its place on the node.
    tree: &'a mut Tree,
    users: BTreeMap<String, User>,
    groups: BTreeSet<String>,
    directories: BTreeMap<ImagePath, Access>,
    /// The owners of the files that have one.
    owners: BTreeMap<ImagePath, Access>,
}

/// `choices` has the sources whose `etc` applies. Their own files in `/etc` are in the tree already.
pub fn gather(
    tree: &mut Tree,
    debs: &Installation,
    choices: &BTreeMap<&SourceName, EtcChoice<'_>>,
    recipe: &Recipe,
    base: &Base,
) -> Result<GatheredHost> {
    if base.profile.packaging == Packaging::Talos {
        return Ok(GatheredHost::default());
    }
    let mut gatherer = Gatherer {
        tree,
        users: BTreeMap::new(),
        groups: BTreeSet::new(),
        directories: BTreeMap::new(),
        owners: BTreeMap::new(),
    };
    for deb in debs.installed() {
        if let Some(choice) = choices.get(&deb.source) {
            gatherer.add_package(deb, choice)?;
        }
    }
    gatherer.refuse_unused_patterns(choices)?;
    let mut holds_secrets = false;
    for file in &recipe.host.files {
        holds_secrets |= gatherer.add_file(file, base.arch).at(&file.at)?;
    }
    Ok(GatheredHost {
        settings: gatherer.finish(recipe)?,
        holds_secrets,
    })
}

impl Gatherer<'_> {
    fn add_package(&mut self, deb: &Deb, choice: &EtcChoice<'_>) -> Result<()> {
        let preparation = deb.preparation();
        self.add_accounts(&preparation);
        let is_wanted = |path: &ImagePath| {
            (choice.takes(path) || is_lasting_data(path)) && !choice.excludes(path)
        };
        for (from, to) in &preparation.copies {
            let (real, _) = self.tree.locate(from)?;
            let original = self.tree.get(&real).filter(|node| node.content().is_some());
            if let Some(copy) = original.cloned()
                && choice.takes(to)
                && !choice.excludes(to)
                && self.tree.get(to).is_none()
            {
                self.tree.insert(to.clone(), copy);
            }
        }
        for (path, mode) in deb.directories.iter().filter(|(path, _)| is_wanted(path)) {
            let access = self.directories.entry(path.clone()).or_default();
            access.mode = Some(*mode).filter(|mode| *mode != Mode::DIRECTORY);
        }
        let made = preparation.directories.iter();
        for path in made.filter(|path| is_wanted(path)) {
            self.directories.entry(path.clone()).or_default();
        }
        for change in &preparation.changes {
            self.change_access(change, choice);
        }
        Ok(())
    }

    /// A script may add any user to a group, and only the package's own are followed.
    fn add_accounts(&mut self, preparation: &Preparation) {
        for (name, home) in &preparation.users {
            self.users.entry(name.clone()).or_insert_with(|| User {
                name: name.clone(),
                uid: None,
                home: home.clone(),
                groups: BTreeSet::new(),
            });
        }
        self.groups.extend(preparation.groups.iter().cloned());
        for (name, group) in &preparation.members {
            // Debian's system users are in `nogroup` for want of a group of their own, which these have.
            let is_needed = group != name && group != "nogroup";
            if let Some(user) = self.users.get_mut(name).filter(|_| is_needed) {
                user.groups.insert(group.clone());
            }
        }
    }

    fn change_access(&mut self, change: &AccessChange, choice: &EtcChoice<'_>) {
        let is_reached = |path: &ImagePath| {
            *path == change.path || (change.is_recursive && path.is_within(&change.path))
        };
        let directories = self.directories.range_mut(&change.path..);
        for (_, access) in directories.take_while(|(path, _)| is_reached(path)) {
            access.lay_over(&change.access);
        }
        if !change.path.is_within("/etc") {
            return;
        }
        let inside = self.tree.descendants(&change.path).map(|(path, _)| path);
        let mut files: Vec<_> = inside.chain([&change.path]).cloned().collect();
        files.retain(|path| is_reached(path) && choice.takes(path));
        files.retain(|path| self.tree.get(path).and_then(TreeNode::content).is_some());
        for path in files {
            let mut modes = choice.definition.modes.iter();
            if let Some(mode) = change.access.mode
                && !modes.any(|(pattern, _)| pattern.matches(&path))
            {
                self.tree.set_mode(&path, mode);
            }
            self.owners
                .entry(path)
                .or_default()
                .lay_over(&change.access);
        }
    }

    fn refuse_unused_patterns(&self, choices: &BTreeMap<&SourceName, EtcChoice<'_>>) -> Result<()> {
        let etc = ImagePath::fixed("/etc");
        for pattern in choices.values().flat_map(|choice| choice.patterns) {
            let mut paths = self.tree.descendants(&etc);
            if !paths.any(|(path, _)| pattern.covers(path)) {
                return Err(error!("`{}` matches no file of this source", pattern.value)
                    .at(&pattern.at)
                    .hint("give the file's path on the node, such as `/etc/iscsi/**`"));
            }
        }
        Ok(())
    }

    /// Puts one of `host.files` in place of any that a source has. Returns whether it is a secret.
    fn add_file(&mut self, file: &HostFile, arch: Arch) -> Result<bool> {
        let content = match &file.content {
            HostContent::Text(text) => Content::from_bytes(text.as_str()),
            HostContent::Local(paths) => {
                let local = paths.get(&arch);
                let path = &local.ok_or_else(|| error!("no file for {arch}"))?.resolved;
                if !path.is_file() {
                    return Err(error!("{} is not a regular file", path.display())
                        .hint("give each file an entry of its own in `host.files`"));
                }
                let bytes = text::read_limited(disk::open(path)?, MAX_FILE_SIZE);
                Content::from_bytes(bytes.context(|| format!("cannot read {}", path.display()))?)
            }
        };
        let is_secret = content.secret().is_some();
        let usual = if is_secret {
            Mode::FILE.for_owner_only()
        } else {
            Mode::FILE
        };
        let mode = file.access.mode.unwrap_or(usual);
        self.tree.remove_leaf(&file.path);
        let node = TreeNode::file(content, mode, Origin::Wiring);
        self.tree.insert(file.path.clone(), node);
        self.owners.insert(file.path.clone(), file.access.clone());
        Ok(is_secret || mode.is_private())
    }

    fn finish(mut self, recipe: &Recipe) -> Result<HostSettings> {
        let section = &recipe.host;
        let files = self.files();
        if files.len() > MAX_FILES {
            let count = files.len();
            return Err(error!(
                "the node would get {count} files outside /usr, and the limit is {MAX_FILES}"
            )
            .hint("choose fewer with the source's `etc`, as in `etc: [/etc/iscsi/**]`"));
        }
        let mut directories = self.directories();
        for directory in &section.directories {
            let path = &directory.path;
            directories.insert(path.clone(), host_path(path, &directory.access));
        }
        for user in &section.users {
            let own = User {
                name: user.name.clone(),
                uid: user.uid,
                home: user.home.clone(),
                groups: user.groups.iter().cloned().collect(),
            };
            self.users.insert(user.name.clone(), own);
        }
        self.groups.retain(|name| !self.users.contains_key(name));
        let sysctls = section.sysctls.iter();
        Ok(HostSettings {
            sysctls: sysctls
                .map(|sysctl| (sysctl.name.clone(), sysctl.setting.clone()))
                .collect(),
            modules: section
                .modules
                .iter()
                .map(|name| name.to_string())
                .collect(),
            users: self.users.into_values().collect(),
            groups: self.groups,
            directories: directories.into_values().collect(),
            files,
        })
    }

    fn files(&self) -> BTreeSet<HostPath> {
        let mut files = BTreeSet::new();
        for top in ["/etc", "/var"].map(ImagePath::fixed) {
            let nodes = self.tree.descendants(&top);
            for (path, node) in nodes.filter(|(_, node)| !node.is_directory()) {
                let access = Access {
                    mode: node.content().map(|_| node.mode),
                    ..self.owners.get(path).cloned().unwrap_or_default()
                };
                files.insert(host_path(path, &access));
            }
        }
        files
    }

    /// The sources' directories, but for the plain ones that their files bring about anyway.
    fn directories(&mut self) -> BTreeMap<ImagePath, HostPath> {
        let etc = ImagePath::fixed("/etc");
        let nodes = self.tree.descendants(&etc);
        for (path, node) in nodes.filter(|(_, node)| node.is_directory()) {
            let access = self.directories.entry(path.clone()).or_default();
            if node.mode != Mode::DIRECTORY {
                access.mode = Some(node.mode);
            }
        }
        let mut needed = BTreeMap::new();
        for (path, access) in &self.directories {
            let is_file = self.tree.get(path).is_some_and(|node| !node.is_directory());
            let has_files = self.tree.descendants(path).next().is_some();
            if !is_file && (!has_files || *access != Access::default()) {
                let directory = HostPath {
                    only_if_absent: true,
                    ..host_path(path, access)
                };
                needed.insert(path.clone(), directory);
            }
        }
        needed
    }
}

/// Whether the path is a package's own directory in `/var`, such as `/var/lib/nfs`.
fn is_lasting_data(path: &ImagePath) -> bool {
    path.is_within("/var")
        && path.parts().count() > 2
        && !path.as_str().contains(char::is_control)
        && !PASSING_DIRECTORIES.iter().any(|top| path.is_within(top))
}

fn host_path(path: &ImagePath, access: &Access) -> HostPath {
    HostPath {
        owner: access.owner.clone(),
        group: access.group.clone(),
        mode: access.mode.map(|mode| mode.to_string()),
        ..HostPath::new(path.clone())
    }
}
