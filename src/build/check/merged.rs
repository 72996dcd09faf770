//! The node as it will be: the image laid over the base.

use std::collections::HashMap;
use std::sync::OnceLock;

use rayon::prelude::*;

use super::elf::Elf;
use super::linkage::Linkage;
use super::outcome::Unchecked;
use super::{CheckedImage, Findings, Subject};
use crate::build::credentials::Credential;
use crate::image::tree::view::{ReadSeek, follow};
use crate::image::tree::{Entry, Holdings, ImagePath, Origin, Tree, TreeNode, View};
use crate::recipe::{Recipe, SourceKind};
use crate::support::error::{Error, Result, error};
use crate::target::Base;
pub use crate::wiring::is_inert;

/// The directories that hold commands, in the order of a service's `PATH`.
pub const COMMAND_DIRECTORIES: [&str; 6] = [
    "/usr/local/sbin",
    "/usr/local/bin",
    "/usr/sbin",
    "/usr/bin",
    "/sbin",
    "/bin",
];

pub struct Merged<'a> {
    pub recipe: &'a Recipe,
    pub base: &'a Base,
    credentials: &'a [Credential],
    pub image: CheckedImage<'a>,
    /// Every ELF file in the image, in order.
    pub elves: Vec<ElfFile<'a>>,
    /// The first check that needs the linkage computes it.
    pub linkage: OnceLock<Linkage>,
    /// For each file name, the positions of the sources that hold it, and of their paths.
    held: OnceLock<HashMap<String, Vec<(usize, usize)>>>,
}

pub struct ElfFile<'a> {
    pub path: &'a ImagePath,
    pub node: &'a TreeNode,
    pub elf: Result<Elf>,
}

impl<'a> Merged<'a> {
    pub fn new(subject: &Subject<'a>, image: CheckedImage<'a>) -> Self {
        let elves: Vec<_> = image
            .tree
            .iter()
            .filter_map(|(path, node)| Some((path, node, node.content()?)))
            .filter(|(path, _, content)| content.magic() == *b"\x7fELF" && !is_inert(path))
            .collect();
        let elves = elves.into_par_iter().map(|(path, node, content)| ElfFile {
            path,
            node,
            elf: Elf::read(content.reader())
                .map_err(|cause| cause.context(format!("cannot read {path} as an ELF file"))),
        });
        Self {
            recipe: subject.recipe,
            base: subject.base,
            credentials: subject.credentials,
            image,
            elves: elves.collect(),
            linkage: OnceLock::new(),
            held: OnceLock::new(),
        }
    }

    pub fn subject(&self) -> Subject<'a> {
        Subject {
            recipe: self.recipe,
            base: self.base,
            credentials: self.credentials,
            image: Some(self.image),
        }
    }

    pub fn tree(&self) -> &'a Tree {
        self.image.tree
    }

    /// Why a file that is absent here may still be on the node. `None` if all of the base's files are known.
    pub fn blind_spot(&self) -> Option<Unchecked> {
        let Base { distro, arch, .. } = self.base;
        match &self.base.root {
            None => Some(Unchecked::with_remedy(
                format!("the files of the base `{distro}` are not known"),
                "name a copy of a node's root in `base.rootfs`",
            )),
            Some(_) if self.base.root_is_foreign => Some(Unchecked::with_remedy(
                format!("the base's root file system is not for {arch}"),
                "give each architecture its own, with `{arch}` in `base.rootfs`",
            )),
            Some(_) => None,
        }
    }

    /// The file that `path` leads to, if there is one.
    pub fn file(&self, path: &ImagePath) -> Result<Option<ImagePath>> {
        let (real, entry) = self.locate(path)?;
        Ok((entry == Entry::File).then_some(real))
    }

    /// The file that a service would run for a bare name.
    pub fn command(&self, name: &str) -> Result<Option<ImagePath>> {
        let in_directory = |directory| self.file(&ImagePath::fixed(directory).join(name)?);
        let mut found = COMMAND_DIRECTORIES.into_iter().map(in_directory);
        found.find_map(Result::transpose).transpose()
    }

    /// The file that a service would run for a path or a bare name.
    pub fn program(&self, written: &str) -> Result<Option<ImagePath>> {
        if !written.contains('/') {
            return self.command(written);
        }
        let real = follow(&ImagePath::root(), written, |path| self.entry(path))?;
        Ok((self.entry(&real)? == Entry::File).then_some(real))
    }

    /// Why the node will lack the file that a path or a command's name stands for, if that is certain.
    pub fn lacks(&self, written: &str, findings: &mut Findings) -> Option<Error> {
        if findings.attempt(self.program(written))?.is_some() {
            return None;
        }
        let path: ImagePath = written.parse().ok()?;
        let is_wanted = |held: &ImagePath| {
            let is_same_command =
                held.is_command() && (path.is_command() || !written.contains('/'));
            *held == path || (is_same_command && held.name() == path.name())
        };
        if let Some(fault) = self.dropped(written, is_wanted) {
            return Some(fault);
        }
        // No root file system shows what is provisioned later, or made while the node runs.
        let is_made_later = ["/etc", "/opt", "/run", "/var"]
            .iter()
            .any(|own| path.is_within(own));
        if let Some(why) = self.blind_spot() {
            findings.skip(why);
            return None;
        } else if is_made_later {
            findings.skip(format!("{written} is the node's to provide"));
            return None;
        }
        let fault = error!("neither the image nor the base has {written}");
        Some(fault.hint("add a source that has it, or correct the path"))
    }

    /// The fault of needing a file that some source has, and that is not where `needed` says.
    pub fn dropped(&self, needed: &str, is_wanted: impl Fn(&ImagePath) -> bool) -> Option<Error> {
        let holdings = self.image.holdings;
        let by_name = self.held.get_or_init(|| {
            let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
            for (source, Holdings { paths, .. }) in holdings.iter().enumerate() {
                for (position, path) in paths.iter().enumerate() {
                    let namesakes = by_name.entry(path.name().to_owned()).or_default();
                    namesakes.push((source, position));
                }
            }
            by_name
        });
        let namesakes = by_name.get(needed.rsplit('/').next()?)?;
        let (source, held) = namesakes.iter().find_map(|&(source, position)| {
            let Holdings { source, paths, .. } = &holdings[source];
            is_wanted(&paths[position]).then_some((source, &paths[position]))
        })?;
        let held = held.relative();
        let fault = error!("the image has no {needed}, though source `{source}` has `{held}`");
        if needed.starts_with("/etc/") {
            return Some(fault.hint(
                "have the node get it with the source's `etc`, as in `etc: true`; \
                 if the nodes have their own, give their files in `base.rootfs`",
            ));
        }
        Some(fault.hint(format!(
            "take `{held}` with the source's `files`, to a place under /usr where it is looked for; \
             if the nodes have their own, give their files in `base.rootfs`"
        )))
    }

    /// Points a finding at the source that it is about.
    pub fn blame(&self, origin: &Origin, finding: Error) -> Error {
        let source = match origin {
            Origin::Source(name) => self.recipe.source(name),
            Origin::Wiring => None,
        };
        match source {
            Some(source) => finding.at(&source.at),
            None => finding,
        }
    }

    /// Distributions' packages have optional parts, whose needs they leave unmet on purpose.
    pub fn is_package(&self, origin: &Origin) -> bool {
        let Origin::Source(name) = origin else {
            return false;
        };
        let sources = self.image.manifest.sources.iter();
        let mut inputs = sources
            .filter(|source| source.name == *name)
            .flat_map(|source| &source.inputs);
        matches!(self.source_kind(origin), Some(SourceKind::Apt(_)))
            || inputs
                .any(|input| input.address.ends_with(".deb") || input.address.ends_with(".rpm"))
    }

    pub fn holdings_of(&self, origin: &Origin) -> Option<&'a Holdings> {
        let has_this_origin = |holdings: &&Holdings| matches!(origin, Origin::Source(name) if *name == holdings.source);
        self.image.holdings.iter().find(has_this_origin)
    }

    pub fn source_kind(&self, origin: &Origin) -> Option<&'a SourceKind> {
        let Origin::Source(name) = origin else {
            return None;
        };
        let definition = self.recipe.source(name)?.definitions.get(&self.base.arch)?;
        Some(&definition.kind)
    }

    /// Whether the file at `real` is some handler's shim or binary.
    pub fn is_run_by_handler(&self, real: &ImagePath) -> bool {
        self.image
            .manifest
            .handlers
            .iter()
            .flat_map(|handler| handler.shim.iter().chain(&handler.binary))
            .any(|path| {
                self.file(path)
                    .is_ok_and(|file| file.as_ref() == Some(real))
            })
    }
}

impl View for Merged<'_> {
    fn entry(&self, path: &ImagePath) -> Result<Entry> {
        match self.tree().entry(path)? {
            Entry::Absent => {}
            entry => return Ok(entry),
        }
        if self.base.root.is_none() && matches!(path.as_str(), "/bin" | "/sbin" | "/lib" | "/lib64")
        {
            return Ok(Entry::Symlink(format!("usr{path}").parse()?));
        }
        self.base.entry(path)
    }

    fn names(&self, directory: &ImagePath) -> Result<Vec<String>> {
        let mut names = self.tree().names(directory)?;
        if let Some(root) = &self.base.root
            && root.entry(directory)? == Entry::Directory
        {
            names.extend(root.names(directory)?);
        }
        names.sort();
        names.dedup();
        Ok(names)
    }

    fn open_file(&self, file: &ImagePath) -> Result<Box<dyn ReadSeek>> {
        match (self.tree().get(file), &self.base.root) {
            (Some(_), _) => self.tree().open_file(file),
            (None, Some(root)) => root.open_file(file),
            (None, None) => Err(error!("{file} is not in the image")),
        }
    }
}
