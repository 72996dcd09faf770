//! The ordered file tree that sources fill, and that checks and writers read.
//!
//! Besides [`Tree`], this module offers the types that describe its entries (paths, modes, contents
//! and patterns), and [`View`], through which any root file system is looked into.

pub mod content;
mod member;
mod path;
mod pattern;
mod pattern_set;
mod secret;
#[cfg(test)]
mod tests;
pub mod view;

use std::collections::{BTreeMap, btree_map};
use std::fmt;
use std::sync::Arc;

pub use content::{BLOCK_SIZE, Content};
pub use member::{Member, MemberKind, Visitor};
pub use path::{ImagePath, LinkTarget};
pub use pattern::PathPattern;
pub use pattern_set::PatternSet;
pub use secret::{Secret, SecretKind, Sensitive};
pub use view::{Entry, View};

use crate::support::names::SourceName;

/// Permission bits, with setuid, setgid and sticky.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Mode(u16);

impl Mode {
    pub const FILE: Self = Self(0o644);
    pub const EXECUTABLE: Self = Self(0o755);
    pub const DIRECTORY: Self = Self(0o755);
    pub const SYMLINK: Self = Self(0o777);

    /// Drops the file type's bits.
    pub fn new(bits: u32) -> Self {
        Self((bits & 0o7777) as u16)
    }

    pub fn bits(self) -> u16 {
        self.0
    }

    pub fn is_executable(self) -> bool {
        self.0 & 0o111 != 0
    }

    /// Whether other users may not read it.
    pub fn is_private(self) -> bool {
        self.0 & 0o004 == 0
    }

    pub fn for_owner_only(self) -> Self {
        Self(self.0 & !0o077)
    }

    pub fn executable_by_its_readers(self) -> Self {
        Self(self.0 | (self.0 & 0o444) >> 2)
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04o}", self.0)
    }
}

/// Who put a node into the tree. Each origin becomes one OCI layer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    Source(SourceName),
    Wiring,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Source(name) => write!(f, "source `{name}`"),
            Self::Wiring => f.write_str("nodegraft's wiring"),
        }
    }
}

/// Extended attributes by their full names, such as `security.selinux`.
pub type Xattrs = BTreeMap<String, Vec<u8>>;

/// Every node belongs to root and has the build's time, so neither is kept here.
#[derive(Clone, Debug)]
pub struct TreeNode {
    pub kind: Kind,
    pub mode: Mode,
    pub origin: Origin,
    pub xattrs: Option<Arc<Xattrs>>,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Directory,
    File(Content),
    Symlink(LinkTarget),
}

/// A key that is equal for the names of one hard-linked file. It differs from run to run, so it must
/// never decide an order.
#[derive(PartialEq, Eq)]
pub struct InodeKey<'a>(usize, Mode, &'a Origin, Option<&'a Xattrs>);

/// The content's identity alone tells nearly all keys apart, and is much quicker to hash than the rest.
impl std::hash::Hash for InodeKey<'_> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl TreeNode {
    pub fn directory(origin: Origin) -> Self {
        Self::new(Kind::Directory, Mode::DIRECTORY, origin)
    }

    pub fn file(content: Content, mode: Mode, origin: Origin) -> Self {
        Self::new(Kind::File(content), mode, origin)
    }

    pub fn symlink(target: LinkTarget, origin: Origin) -> Self {
        Self::new(Kind::Symlink(target), Mode::SYMLINK, origin)
    }

    fn new(kind: Kind, mode: Mode, origin: Origin) -> Self {
        let xattrs = None;
        Self {
            kind,
            mode,
            origin,
            xattrs,
        }
    }

    pub fn is_directory(&self) -> bool {
        matches!(self.kind, Kind::Directory)
    }

    pub fn content(&self) -> Option<&Content> {
        match &self.kind {
            Kind::File(content) => Some(content),
            _ => None,
        }
    }

    /// `None` if the node cannot have another name.
    pub fn inode_key(&self) -> Option<InodeKey<'_>> {
        let identity = self.content()?.identity()?;
        Some(InodeKey(
            identity,
            self.mode,
            &self.origin,
            self.xattrs.as_deref(),
        ))
    }

    fn agrees_with(&self, other: &Self) -> bool {
        match (&self.kind, &other.kind) {
            (Kind::Directory, Kind::Directory) => true,
            (Kind::File(a), Kind::File(b)) => a.sha256() == b.sha256() && self.mode == other.mode,
            (Kind::Symlink(a), Kind::Symlink(b)) => a == b,
            _ => false,
        }
    }
}

/// Two origins that want different things at one path. The later one has won.
#[derive(Clone, Debug)]
pub struct Conflict {
    pub path: ImagePath,
    pub earlier: Origin,
    pub later: Origin,
}

/// Something that a source holds and a sysext cannot. It is not in the tree.
#[derive(Clone, Debug)]
pub struct Stray {
    pub path: ImagePath,
    pub source: SourceName,
    pub reason: StrayReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StrayReason {
    /// The path is neither under `/usr` nor under `/opt`.
    NotMerged,
    /// `/usr/lib/os-release`, for which systemd refuses an image.
    OsRelease,
    /// A device, a pipe or a socket.
    Special,
    /// A name that overlayfs or an OCI runtime would take for a deletion.
    Whiteout,
}

/// All that a source had, so that a check can tell what the image needs of it and leaves out.
#[derive(Clone, Debug)]
pub struct Holdings {
    pub source: SourceName,
    /// The source's paths under their own names, placed or not, in order.
    pub paths: Vec<ImagePath>,
    /// For each of its links, by its path in the image, where it pointed in the source.
    pub link_targets: BTreeMap<ImagePath, ImagePath>,
    pub sensitive: Sensitive,
}

impl Holdings {
    /// Whether the source had a file or a directory at `path`.
    pub fn has(&self, path: &ImagePath) -> bool {
        let next = self.paths.partition_point(|own| own < path);
        self.paths.get(next).is_some_and(|own| own.is_within(path))
    }
}

/// A tree always holds the root, and a directory for each node's parent.
#[derive(Clone, Debug)]
pub struct Tree {
    nodes: BTreeMap<ImagePath, TreeNode>,
    conflicts: Vec<Conflict>,
    /// The directory that took the last node, and is likely to take the next.
    last_parent: ImagePath,
}

impl Tree {
    pub fn new() -> Self {
        Self {
            nodes: BTreeMap::from([(ImagePath::root(), TreeNode::directory(Origin::Wiring))]),
            conflicts: Vec::new(),
            last_parent: ImagePath::root(),
        }
    }

    /// Adds `node` and its missing parents. An equal node that is there already stays;
    /// anything else in the way is replaced, and recorded as a [`Conflict`].
    pub fn insert(&mut self, path: ImagePath, node: TreeNode) {
        let is_beside_the_last = path.below(&self.last_parent) == Some(path.name());
        if !is_beside_the_last {
            let is_missing =
                |parent: &ImagePath| !self.get(parent).is_some_and(TreeNode::is_directory);
            let missing: Vec<_> = path.ancestors().take_while(is_missing).collect();
            for parent in missing.into_iter().rev() {
                self.put(parent, TreeNode::directory(node.origin.clone()));
            }
            self.last_parent = path.parent().unwrap_or_else(ImagePath::root);
        }
        self.put(path, node);
    }

    fn put(&mut self, path: ImagePath, node: TreeNode) {
        let earlier = match self.nodes.entry(path.clone()) {
            btree_map::Entry::Occupied(place) => place.into_mut(),
            btree_map::Entry::Vacant(place) => {
                place.insert(node);
                return;
            }
        };
        if earlier.agrees_with(&node) {
            return;
        }
        self.conflicts.push(Conflict {
            path: path.clone(),
            earlier: earlier.origin.clone(),
            later: node.origin.clone(),
        });
        if path.is_root() {
            return;
        }
        *earlier = node;
        let inside: Vec<_> = self
            .descendants(&path)
            .map(|(path, _)| path.clone())
            .collect();
        for path in inside {
            self.nodes.remove(&path);
        }
    }

    /// Takes out a file or a link, so that another may stand there without a conflict.
    pub fn remove_leaf(&mut self, path: &ImagePath) {
        if self.get(path).is_some_and(|node| !node.is_directory()) {
            self.nodes.remove(path);
        }
    }

    /// Takes out a node with all that it holds.
    pub fn remove(&mut self, path: &ImagePath) {
        let inside = self.descendants(path).map(|(path, _)| path.clone());
        for path in Vec::from_iter(inside.chain([path.clone()])) {
            self.nodes.remove(&path);
        }
    }

    pub fn set_mode(&mut self, path: &ImagePath, mode: Mode) {
        if let Some(node) = self.nodes.get_mut(path) {
            node.mode = mode;
        }
    }

    pub fn conflicts(&self) -> &[Conflict] {
        &self.conflicts
    }

    pub fn get(&self, path: &ImagePath) -> Option<&TreeNode> {
        self.nodes.get(path)
    }

    /// Every node: the root first, and each directory just before what it holds.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&ImagePath, &TreeNode)> {
        self.nodes.iter()
    }

    /// Every node below `directory`, in order.
    pub fn descendants(
        &self,
        directory: &ImagePath,
    ) -> impl Iterator<Item = (&ImagePath, &TreeNode)> {
        let after = (
            std::ops::Bound::Excluded(directory),
            std::ops::Bound::Unbounded,
        );
        self.nodes
            .range(after)
            .take_while(move |(path, _)| path.is_within(directory))
    }

    /// What `directory` holds directly, in bytewise order of names.
    pub fn children(&self, directory: &ImagePath) -> impl Iterator<Item = (&ImagePath, &TreeNode)> {
        let is_child = move |path: &ImagePath| {
            path.below(directory)
                .is_some_and(|rest| !rest.contains('/'))
        };
        self.descendants(directory)
            .filter(move |(path, _)| is_child(path))
    }

    /// Gives each node the extended attributes that `choose` returns for it.
    pub fn set_xattrs(
        &mut self,
        mut choose: impl FnMut(&ImagePath, &TreeNode) -> Option<Arc<Xattrs>>,
    ) {
        for (path, node) in &mut self.nodes {
            node.xattrs = choose(path, node);
        }
    }
}
