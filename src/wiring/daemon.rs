//! An image that brings containerd itself: its program, its unit, or both.

use crate::image::tree::{ImagePath, Origin, Tree, TreeNode, View};
use crate::recipe::{Recipe, SourceKind};
use crate::support::digest::Sha256;
use crate::target::{Base, Mechanism};

/// The file of a data directory that marks such an image. It holds the program's path and SHA-256,
/// with a tab between them, or an empty line.
pub const FILE_NAME: &str = "daemon";
pub const UNIT: &str = "containerd.service";

/// The paths are in the order of a service's `PATH`.
const PROGRAMS: [&str; 4] = [
    "/usr/local/sbin/containerd",
    "/usr/local/bin/containerd",
    "/usr/sbin/containerd",
    "/usr/bin/containerd",
];
const UNIT_FILES: [&str; 2] = [
    "/usr/local/lib/systemd/system/containerd.service",
    "/usr/lib/systemd/system/containerd.service",
];

pub struct Daemon {
    /// A script of this name is not recorded, because it cannot be recognised in a running process.
    program: Option<(ImagePath, Sha256)>,
    has_unit: bool,
    /// The sources that bring containerd because the recipe asks for it, and not as a dependency.
    asked_for: Vec<Origin>,
}

impl Daemon {
    /// k3s and the like run a containerd of their own, so an image has none for them.
    pub fn find(tree: &Tree, recipe: &Recipe, base: &Base) -> Option<Self> {
        let hosts = base.hosts(recipe);
        if hosts
            .iter()
            .any(|host| host.mechanism != Mechanism::Composer)
        {
            return None;
        }
        let program = first_file(tree, &PROGRAMS);
        let unit = first_file(tree, &UNIT_FILES);
        let origins = program.iter().chain(&unit).map(|(_, node)| &node.origin);
        let asked_for = origins
            .filter(|origin| is_asked_for(origin, recipe))
            .cloned()
            .collect();
        let has_unit = unit.is_some();
        (has_unit || program.is_some()).then(|| Self {
            program: program.and_then(|(path, node)| Some((path, elf_digest(node)?))),
            has_unit,
            asked_for,
        })
    }

    pub fn has_unit(&self) -> bool {
        self.has_unit
    }

    /// Whether the file is one of containerd's, and so is meant to take the place of the node's.
    pub fn replaces(&self, path: &ImagePath, node: &TreeNode) -> bool {
        let name = path.name();
        let is_containerds = name.starts_with("containerd") || matches!(name, "ctr" | "_ctr");
        is_containerds && !node.is_directory() && self.asked_for.contains(&node.origin)
    }

    /// The text of [`FILE_NAME`].
    pub fn describe(&self) -> String {
        match &self.program {
            Some((path, digest)) => format!("{path}\t{digest}\n"),
            None => "\n".to_owned(),
        }
    }
}

/// The first of the paths that leads to a file of the image, and that file.
fn first_file<'t>(tree: &'t Tree, paths: &[&'static str]) -> Option<(ImagePath, &'t TreeNode)> {
    paths
        .iter()
        .copied()
        .map(ImagePath::fixed)
        .find_map(|path| {
            let (real, _) = tree.locate(&path).ok()?;
            let node = tree.get(&real).filter(|node| node.content().is_some())?;
            Some((path, node))
        })
}

fn elf_digest(node: &TreeNode) -> Option<Sha256> {
    let content = node.content()?;
    (content.magic() == *b"\x7fELF").then(|| content.sha256())
}

/// Vendors name the package `containerd`, `containerd.io` or `moby-containerd`.
fn is_asked_for(origin: &Origin, recipe: &Recipe) -> bool {
    let Origin::Source(name) = origin else {
        return false;
    };
    let sources = recipe.source(name).into_iter();
    let mut definitions = sources.flat_map(|source| source.definitions.values());
    definitions.all(|definition| match &definition.kind {
        SourceKind::Apt(apt) => apt.names().any(|package| package.contains("containerd")),
        _ => true,
    })
}
