//! What the installer has to know of an image that it cannot open: its manifest, and what it would hide.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{Display, Write};
use std::path::Path;

use super::daemon::Daemon;
use super::setup::is_host_path;
use super::units::UNIT_DIRECTORY;
use crate::extension::manifest::{self, DATA_ROOT};
use crate::image::format::{self, Raw};
use crate::image::tree::{
    Entry, ImagePath, Kind, Member, MemberKind, Origin, Tree, TreeNode, View,
};
use crate::recipe::Recipe;
use crate::support::digest::{Checksum, Sha256};
use crate::support::error::{Context, Result, error};
use crate::target::Base;

/// The file of a data directory that lists, one on each line, the paths that may hide a node's own.
pub const REPLACES_FILE: &str = "replaces";
const SHADOW_CHECK: &str = "shadows-base-file";
const TEXT_LIMIT: u64 = 64 << 20;

/// No program reads what is in these directories.
const INERT_DIRECTORIES: [&str; 10] = [
    "/usr/lib/.build-id",
    "/usr/lib/debug",
    "/usr/local/share/doc",
    "/usr/local/share/man",
    "/usr/share/bug",
    "/usr/share/doc",
    "/usr/share/info",
    "/usr/share/licenses",
    "/usr/share/lintian",
    "/usr/share/man",
];

pub fn is_inert(path: &ImagePath) -> bool {
    INERT_DIRECTORIES
        .iter()
        .any(|directory| path.is_within(directory))
}

#[derive(Debug, PartialEq)]
pub struct Contents {
    /// The image's own `manifest.json`.
    pub manifest: String,
    /// `KIND<tab>DETAIL<tab>PATH` on each line, a directory before what it holds. The detail is a
    /// file's digest, a link's target, or `meant` where the recipe means to hide the node's own.
    pub listing: String,
}

enum Item {
    Directory,
    File(Sha256),
    Link(String),
}

impl Contents {
    pub fn of_tree(tree: &Tree, name: &str) -> Result<Self> {
        let items = tree.iter().map(|(path, node)| {
            let item = match &node.kind {
                Kind::Directory => Item::Directory,
                Kind::File(content) => Item::File(content.sha256()),
                Kind::Symlink(target) => Item::Link(target.to_string()),
            };
            (path.clone(), item)
        });
        Self::new(tree, name, items)
    }

    /// Decompresses the whole image.
    pub fn of_image(image: &Path, name: &str) -> Result<Self> {
        let mut items = BTreeMap::new();
        format::walk(image, &mut |Member { path, kind, .. }| {
            let item = match kind {
                MemberKind::Directory => Item::Directory,
                MemberKind::File(reader) => {
                    let checksum = Checksum::of_reader(reader);
                    Item::File(checksum.context(|| format!("cannot read {path}"))?.sha256)
                }
                MemberKind::Symlink(target) => Item::Link(target.to_string()),
                MemberKind::HardLink(first) => match items.get(&first) {
                    Some(Item::File(digest)) => Item::File(*digest),
                    _ => return Err(error!("{path} is a hard link to no earlier file")),
                },
                MemberKind::Special => return Err(error!("{path} is a device, pipe or socket")),
            };
            items.insert(path, item);
            Ok(())
        })?;
        Self::new(Raw::open(image)?.view(), name, items.into_iter())
    }

    fn new(
        view: &dyn View,
        name: &str,
        items: impl Iterator<Item = (ImagePath, Item)>,
    ) -> Result<Self> {
        let data = ImagePath::fixed(DATA_ROOT).join(name)?;
        let read = |file| view.read_text(&data.join(file)?, TEXT_LIMIT);
        let manifest =
            read(manifest::FILE_NAME)?.ok_or_else(|| error!("the image has no manifest"))?;
        let replaces = read(REPLACES_FILE)?.unwrap_or_default();
        let meant: BTreeSet<_> = replaces.lines().collect();

        let mut listing = String::new();
        for (path, item) in items {
            let (kind, detail): (_, &dyn Display) = match &item {
                Item::Directory => ("directory", &"-"),
                Item::File(digest) => ("file", digest),
                Item::Link(target) => ("link", target),
            };
            let is_meant = meant.contains(path.as_str());
            let detail = if is_meant { &"meant" } else { detail };
            let breaks_the_line = path.as_str().contains(char::is_control)
                || matches!(&item, Item::Link(target) if !is_meant && target.contains(char::is_control));
            if !breaks_the_line && !path.is_root() && !is_inert(&path) && !is_wiring(&path) {
                writeln!(listing, "{kind}\t{detail}\t{path}")?;
            }
        }
        Ok(Self { manifest, listing })
    }
}

/// Extensions share these files, or each has its own under its name.
fn is_wiring(path: &ImagePath) -> bool {
    path.is_within("/usr/lib/nodegraft")
        || path.is_within("/usr/lib/extension-release.d")
        || (path.is_within(UNIT_DIRECTORY) && path.name().contains("nodegraft"))
}

/// The text of [`REPLACES_FILE`]: what the recipe's waivers cover, the image's containerd, and what hides
/// another file of a base whose files are known. A build refuses the latter unless the recipe has asked for it.
pub(super) fn replaced_paths(
    tree: &Tree,
    recipe: &Recipe,
    base: &Base,
    daemon: Option<&Daemon>,
) -> String {
    let is_waived = |path| {
        let mut waivers = recipe.allow.iter();
        waivers.any(|waiver| {
            waiver.check == SHADOW_CHECK
                && waiver.paths.as_ref().is_none_or(|paths| paths.covers(path))
        })
    };
    let root = base.root.as_deref().filter(|_| !base.root_is_foreign);
    let mut text = String::new();
    let mut new_directory: Option<&ImagePath> = None;
    for (path, node) in tree.iter().skip(1) {
        let is_new = new_directory.is_some_and(|directory| path.is_within(directory));
        let root = root.filter(|_| !is_new);
        let entry = root.and_then(|root| root.entry(path).ok());
        if node.is_directory() && !is_new && entry != Some(Entry::Directory) {
            new_directory = Some(path);
        }
        let differs = || {
            root.zip(entry)
                .is_some_and(|(root, own)| hides(root, path, node, &own))
        };
        let is_listed = node.origin != Origin::Wiring
            && !is_host_path(path, base)
            && !path.as_str().contains('\n');
        let is_containerds = daemon.is_some_and(|daemon| daemon.replaces(path, node));
        if is_listed && (is_containerds || is_waived(path) || differs()) {
            text += &format!("{path}\n");
        }
    }
    text
}

fn hides(root: &dyn View, path: &ImagePath, node: &TreeNode, own: &Entry) -> bool {
    match (&node.kind, own) {
        (Kind::Directory, _) | (_, Entry::Absent | Entry::Directory) => false,
        (Kind::Symlink(target), Entry::Symlink(own)) => target != own,
        (Kind::File(content), Entry::File) => {
            let own = root.open_file(path).map(Checksum::of_reader);
            own.is_ok_and(|own| own.is_ok_and(|own| own != content.checksum()))
        }
        _ => true,
    }
}
