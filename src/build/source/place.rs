//! Where an entry really lands: under /usr, through the base's links, or nowhere.

use std::collections::{BTreeMap, HashSet};

use super::etc::EtcChoice;
use super::filter::PlacementFilter;
use super::payload::Part;
use crate::image::store::{Limits, PreparedEntry, PreparedKind};
use crate::image::tree::view::{DirectoryResolver, follow};
use crate::image::tree::{
    Content, Entry, ImagePath, Kind, LinkTarget, Mode, Origin, Secret, Sensitive, Stray,
    StrayReason, Tree, TreeNode, View,
};
use crate::recipe::SourceDefinition;
use crate::support::error::{Result, error};
use crate::support::names::SourceName;
use crate::target::Base;

/// The top-level directories that are links into /usr on every system that merges extensions.
const MOVED: [&str; 7] = [
    "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/libexec",
];

/// How firmly the recipe asks for a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wish {
    /// The entry is part of a package, and is left out if a sysext cannot hold it.
    IfPossible,
    Bulk,
    /// The entry is named in full, so it may replace what the same source placed in bulk.
    Exact,
}

/// What decides who may read an entry in the image.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    /// The entry's path in the source, unless the recipe asks for this very file.
    pub bulk_path: Option<&'a ImagePath>,
    /// The source keeps it from other users, and its mode in the image would not.
    pub was_private: bool,
    /// The entry's rule has a `mode`.
    pub has_mode: bool,
}

/// Places the entries of one source.
pub struct Placer<'a> {
    tree: &'a mut Tree,
    base: &'a Base,
    source: &'a SourceName,
    origin: Origin,
    filter: PlacementFilter<'a>,
    /// What this takes goes into the tree at its place on the node.
    etc: Option<EtcChoice<'a>>,
    limits: Limits,
    /// The count of entries and of bytes so far, those of inner archives included.
    unpacked: (usize, u64),
    exact: HashSet<ImagePath>,
    directories: DirectoryResolver,
    /// What should be in the image and cannot be.
    pub strays: Vec<Stray>,
    /// The strays, and what packages hold that a sysext cannot.
    pub left_out: Vec<ImagePath>,
    /// For each link that was placed, where it pointed in the source.
    pub link_targets: BTreeMap<ImagePath, ImagePath>,
    pub sensitive: Sensitive,
}

impl<'a> Placer<'a> {
    pub fn new(
        tree: &'a mut Tree,
        base: &'a Base,
        source: &'a SourceName,
        definition: &'a SourceDefinition,
        etc: Option<EtcChoice<'a>>,
        limits: Limits,
    ) -> Result<Self> {
        let resolve = |directory: &ImagePath| {
            follow(&ImagePath::root(), directory.as_str(), |path| {
                entry_on_node(tree, base, path)
            })
        };
        Ok(Self {
            filter: PlacementFilter::new(definition, resolve)?,
            etc,
            tree,
            base,
            source,
            origin: Origin::Source(source.clone()),
            limits,
            unpacked: (0, 0),
            exact: HashSet::new(),
            directories: DirectoryResolver::default(),
            strays: Vec::new(),
            left_out: Vec::new(),
            link_targets: BTreeMap::new(),
            sensitive: Sensitive::default(),
        })
    }

    /// Counts a part against the source's limits.
    pub fn admit(&mut self, part: &Part) -> Result<()> {
        self.unpacked.0 += part.entries.len();
        self.unpacked.1 += part.unpacked_bytes();
        self.limits.admit(self.unpacked.0, self.unpacked.1)
    }

    /// Like [`Self::place`], for an entry that the source has at `from`.
    pub fn place_from(
        &mut self,
        from: &ImagePath,
        asked: &ImagePath,
        entry: &PreparedEntry,
        wish: Wish,
    ) -> Result<()> {
        if let PreparedKind::Symlink(target) = &entry.kind {
            let path = self.leaf(asked)?;
            self.link_targets.insert(path, as_written(from, target)?);
        }
        self.place(asked, entry, wish)
    }

    pub fn place(&mut self, asked: &ImagePath, entry: &PreparedEntry, wish: Wish) -> Result<()> {
        let is_directory = matches!(entry.kind, PreparedKind::Directory);
        let path = if is_directory {
            self.directory(asked)?
        } else {
            self.leaf(asked)?
        };
        if self.filter.excludes(&path) {
            return Ok(());
        }
        let node = entry.to_node(&self.origin).ok_or(StrayReason::Special);
        let is_for_the_node = self.etc.is_some_and(|etc| etc.takes(&path));
        let obstacle = obstacle(&path).filter(|_| !is_for_the_node);
        let mut node = match obstacle.map_or(node, Err) {
            Ok(node) => node,
            Err(_) if is_directory => return Ok(()),
            Err(reason) => {
                if wish != Wish::IfPossible {
                    let (path, source) = (path.clone(), self.source.clone());
                    self.strays.push(Stray {
                        path,
                        source,
                        reason,
                    });
                }
                self.left_out.push(path);
                return Ok(());
            }
        };
        if let Kind::Symlink(target) = &mut node.kind {
            let Some(adjusted) = self.adjust_link(asked, &path, target)? else {
                return Ok(());
            };
            *target = adjusted;
        }
        if node.content().is_some() {
            node.mode = self.filter.file_mode(&path).unwrap_or(node.mode);
        }
        if wish == Wish::Exact
            && self.exact.insert(path.clone())
            && self
                .tree
                .get(&path)
                .is_some_and(|earlier| earlier.origin == self.origin)
        {
            self.tree.remove_leaf(&path);
        }
        if !is_directory {
            self.directories.note_change(&path);
        }
        self.tree.insert(path, node);
        Ok(())
    }

    /// Notes what a placed entry would give away, and keeps a secret that has no mode for root.
    pub fn guard(
        &mut self,
        asked: &ImagePath,
        entry: &PreparedEntry,
        access: Access<'_>,
    ) -> Result<()> {
        let has_secret = entry.content().and_then(Content::secret).is_some();
        if !has_secret && !access.was_private && self.sensitive.is_empty() {
            return Ok(());
        }
        let is_directory = matches!(entry.kind, PreparedKind::Directory);
        let path = if is_directory {
            self.directory(asked)?
        } else {
            self.leaf(asked)?
        };
        let Some(node) = self
            .tree
            .get(&path)
            .filter(|_| !self.filter.excludes(&path))
        else {
            return Ok(());
        };
        let (mode, secret) = (node.mode, node.content().and_then(Content::secret));
        let has_mode = access.has_mode || self.filter.gives_mode(&path, is_directory);
        let Sensitive { secrets, opened } = &mut self.sensitive;
        // A file may replace one that was placed in bulk.
        secrets.remove(&path);
        if !is_directory {
            opened.remove(&path);
        }
        if let Some(kind) = secret {
            if !has_mode {
                self.tree.set_mode(&path, mode.for_owner_only());
            }
            let taken_in_bulk_from = access.bulk_path.cloned();
            secrets.insert(
                path,
                Secret {
                    kind,
                    taken_in_bulk_from,
                },
            );
        } else if access.was_private && !has_mode {
            opened.insert(path);
        }
        Ok(())
    }

    /// Gives directories their `modes`, and refuses an item there that has matched nothing.
    pub fn finish(&mut self) -> Result<()> {
        let is_directory =
            |path: &ImagePath| self.tree.get(path).is_some_and(TreeNode::is_directory);
        for named in self.filter.directory_modes(is_directory)? {
            let (path, mode) = &named.value;
            // A merged directory takes its mode from the image, for the node's files in it too.
            if *mode != Mode::DIRECTORY && self.base.has_directory(path)? {
                return Err(error!(
                    "{path} is the node's own directory, and would get the mode {mode}"
                )
                .at(&named.at)
                .hint("give the mode to the files in it, or to a directory of their own"));
            }
            self.tree.set_mode(path, *mode);
        }
        Ok(())
    }

    /// Where a directory leads on the node.
    fn directory(&mut self, directory: &ImagePath) -> Result<ImagePath> {
        let entry = |path: &ImagePath| entry_on_node(self.tree, self.base, path);
        self.directories.resolve(directory, entry)
    }

    /// Where a path lies on the node. A link in its last part is not followed.
    fn leaf(&mut self, path: &ImagePath) -> Result<ImagePath> {
        let Some(parent) = path.parent() else {
            return Ok(path.clone());
        };
        let directory = self.directory(&parent)?;
        let real = if directory == parent {
            path.clone()
        } else {
            directory.join(path.name())?
        };
        if MOVED.contains(&real.as_str()) {
            return ImagePath::fixed("/usr").join(real.name());
        }
        Ok(real)
    }

    /// The target that keeps a link's meaning at its real place, or `None` if the link is not needed there.
    fn adjust_link(
        &mut self,
        asked: &ImagePath,
        path: &ImagePath,
        target: &LinkTarget,
    ) -> Result<Option<LinkTarget>> {
        let written = as_written(asked, target)?;
        // A target that leads through a loop stays as it is, for the check of dangling links.
        let Ok(meant) = self.leaf(&written) else {
            return Ok(Some(target.clone()));
        };
        let is_same_directory = match self.base.entry(path)? {
            Entry::Symlink(_) if self.tree.get(path).is_none() => self
                .directory(path)
                .ok()
                .is_some_and(|real| self.directory(&meant).ok() == Some(real)),
            _ => false,
        };
        if is_same_directory || (meant == *path && written != *asked) {
            return Ok(None);
        }
        let reached = self.leaf(&as_written(path, target)?);
        if reached.is_ok_and(|reached| reached == meant) {
            return Ok(Some(target.clone()));
        }
        meant.as_str().parse().map(Some)
    }
}

/// What stands at a path on the node: the image's entry, or else the base's.
fn entry_on_node(tree: &Tree, base: &Base, path: &ImagePath) -> Result<Entry> {
    if MOVED.contains(&path.as_str()) {
        return Ok(Entry::Symlink(format!("/usr{path}").parse()?));
    }
    match tree.entry(path)? {
        Entry::Absent => base.entry(path),
        own => Ok(own),
    }
}

/// The path that a link's target spells, with no other link followed.
fn as_written(link: &ImagePath, target: &LinkTarget) -> Result<ImagePath> {
    let directory = link.parent().unwrap_or_else(ImagePath::root);
    follow(&directory, target.as_str(), |_| Ok(Entry::Absent))
}

/// Why a sysext cannot hold anything at `path`.
fn obstacle(path: &ImagePath) -> Option<StrayReason> {
    let is_inside = |top| path.below(top).is_some_and(|rest| !rest.is_empty());
    if !is_inside("/usr") && !is_inside("/opt") {
        Some(StrayReason::NotMerged)
    } else if path.is_within("/usr/lib/os-release") {
        Some(StrayReason::OsRelease)
    } else {
        path.parts()
            .any(|part| part.starts_with(".wh."))
            .then_some(StrayReason::Whiteout)
    }
}
