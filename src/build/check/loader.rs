//! Follows the dynamic loader from each program to its libraries and their symbol versions.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;

use super::elf::Elf;
use super::library_path::{LibraryPath, expand};
use super::linkage::Linkage;
use super::merged::ElfFile;
use super::outcome::{Severity, Unchecked};
use super::{Findings, Merged};
use crate::image::tree::{Entry, ImagePath, View};
use crate::support::error::{Error, Result, error};
use crate::support::text;

/// Every node with glibc has libraries whose names start like these.
const C_LIBRARY: [&str; 10] = [
    "ld-linux",
    "libanl.so",
    "libc.so",
    "libdl.so",
    "libgcc_s.so",
    "libm.so",
    "libpthread.so",
    "libresolv.so",
    "librt.so",
    "libutil.so",
];

pub fn missing_library(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    let linkage = merged.linkage.get_or_init(|| Loader::link_all(merged));
    linkage.report(&linkage.libraries, findings);
    Ok(())
}

pub fn missing_symbol_version(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    let linkage = merged.linkage.get_or_init(|| Loader::link_all(merged));
    linkage.report(&linkage.versions, findings);
    Ok(())
}

#[derive(Clone)]
struct Object {
    path: ImagePath,
    elf: Rc<Elf>,
}

struct Loader<'a> {
    merged: &'a Merged<'a>,
    system: LibraryPath,
    /// What each path that was tried leads to.
    tried: BTreeMap<ImagePath, Option<Object>>,
    /// The image's files that something has loaded.
    reached: BTreeSet<ImagePath>,
    /// The image's ELF files by each of their names, links included.
    shipped: BTreeMap<&'a str, ImagePath>,
    linkage: Linkage,
}

impl<'a> Loader<'a> {
    fn link_all(merged: &'a Merged<'a>) -> Linkage {
        let is_dynamic =
            |file: &&ElfFile| file.elf.as_ref().is_ok_and(|elf| !elf.needed.is_empty());
        let mut linkage = Linkage::default();
        let unread = merged.elves.iter().find_map(|file| file.elf.as_ref().err());
        linkage.skipped = unread.map(Unchecked::from);
        if !merged.elves.iter().any(|file| is_dynamic(&file)) {
            return linkage;
        }
        let libraries = merged
            .tree()
            .iter()
            .filter(|(path, _)| path.name().contains(".so"));
        let mut loader = Self {
            merged,
            system: LibraryPath::of(merged.base),
            tried: BTreeMap::new(),
            reached: BTreeSet::new(),
            shipped: libraries
                .map(|(path, _)| (path.name(), path.clone()))
                .collect(),
            linkage,
        };
        // Programs go first, because a library may count on the search path of what loads it.
        for programs in [true, false] {
            for file in merged.elves.iter().filter(is_dynamic) {
                if let Ok(elf) = &file.elf
                    && elf.arch() == Some(merged.base.arch)
                    && elf.interpreter.is_some() == programs
                    && !loader.reached.contains(file.path)
                {
                    loader.link(file.path.clone(), elf.clone());
                }
            }
        }
        loader.linkage
    }

    /// Loads breadth first, and each name once, as the loader does. What the base's libraries need is not followed.
    fn link(&mut self, path: ImagePath, elf: Elf) {
        let interpreter = elf.interpreter.clone().unwrap_or_default();
        let is_plugin = elf.interpreter.is_none();
        let is_musl = interpreter.contains("ld-musl");
        let mut loaded = BTreeMap::new();
        if let Ok(path) = interpreter.parse::<ImagePath>()
            && !is_plugin
        {
            loaded.insert(path.name().to_owned(), self.open(&path));
        }
        let elf = Rc::new(elf);
        let mut queue = VecDeque::from([(Object { path, elf }, Vec::new())]);
        while let Some((object, inherited)) = queue.pop_front() {
            let own = |list: &Option<String>| expand(list.as_deref(), &object.path, self.merged);
            let (directories, handed_on) = match object.elf.runpath {
                Some(_) => (own(&object.elf.runpath), inherited),
                None => {
                    let all = [own(&object.elf.rpath), inherited].concat();
                    (all.clone(), all)
                }
            };
            for name in &object.elf.needed {
                // musl's loader is its C library too.
                let is_built_in = is_musl && (name == "libc.so" || name.starts_with("libc.musl"));
                if is_built_in || loaded.contains_key(name) {
                    continue;
                }
                let library = self.search(name, &object, &directories, is_plugin);
                if let Some(library) = &library
                    && self.merged.tree().get(&library.path).is_some()
                {
                    self.reached.insert(library.path.clone());
                    queue.push_back((library.clone(), handed_on.clone()));
                }
                loaded.insert(name.clone(), library);
            }
            for (name, library) in &loaded {
                if let Some(library) = library {
                    self.compare_versions(&object, name, library);
                }
            }
        }
    }

    fn search(
        &mut self,
        name: &str,
        needer: &Object,
        own_directories: &[ImagePath],
        is_plugin: bool,
    ) -> Option<Object> {
        let within = |directories: &[ImagePath]| -> Vec<_> {
            directories
                .iter()
                .filter_map(|directory| directory.join(name).ok())
                .collect()
        };
        let (tree, system) = (self.merged.tree(), &self.system);
        let (own, cached, built_in) = if name.contains('/') {
            (
                expand(Some(name), &needer.path, self.merged),
                vec![],
                vec![],
            )
        } else {
            (
                within(own_directories),
                within(&system.cached),
                within(&system.built_in),
            )
        };
        // The loader's cache was made from the base alone.
        let (listed, unlisted): (Vec<_>, Vec<_>) = cached.into_iter().partition(|path| {
            self.merged.base.root.as_ref().is_some_and(|root| {
                root.locate(path)
                    .is_ok_and(|(_, entry)| entry == Entry::File)
            })
        });
        if let Some(found) = self.open_first([own, listed, built_in].concat()) {
            return Some(found);
        }
        let elsewhere = self
            .open_first(unlisted)
            .or_else(|| self.open_first(self.shipped.get(name).cloned()));
        // Whatever opens a plug-in may have loaded the library already.
        if is_plugin && elsewhere.is_some() {
            return elsewhere;
        }
        let (path, directory) = (&needer.path, &self.system.usual);
        let elsewhere = elsewhere
            .map(|found| found.path)
            .or_else(|| self.shipped.get(name).cloned());
        let finding = match (elsewhere, self.merged.blind_spot()) {
            (Some(found), _) => error!(
                "{path} needs {name}, and the loader would not use {found}: \
                 a merge does not add it to the node's ld.so.cache"
            )
            .hint(format!(
                "put it in {directory} with `files`, in a build for this architecture"
            )),
            (None, None) => error!("{path} needs {name}, which neither the image nor the base has")
                .hint("add a source that has the library, or use a static build"),
            (None, Some(why)) => {
                let is_usual = C_LIBRARY.iter().any(|usual| name.starts_with(usual));
                let dropped =
                    (!is_usual).then(|| self.merged.dropped(name, |held| held.name() == name));
                let Some(fault) = dropped.flatten() else {
                    self.linkage.skipped.get_or_insert(why);
                    return None;
                };
                fault.context(format!("{path} needs {name} in {directory}"))
            }
        };
        let origin = tree.get(path).map(|node| &node.origin);
        let severity = if is_plugin && origin.is_some_and(|origin| self.merged.is_package(origin)) {
            Severity::Warning
        } else {
            Severity::Error
        };
        self.add_missing(needer, name, severity, finding);
        None
    }

    fn add_missing(&mut self, needer: &Object, name: &str, severity: Severity, finding: Error) {
        let finding = self.blame(needer, finding);
        let key = (needer.path.clone(), name.to_owned());
        self.linkage
            .libraries
            .entry(key)
            .or_insert((severity, finding));
    }

    fn compare_versions(&mut self, needer: &Object, name: &str, library: &Object) {
        let defined = &library.elf.defined_versions;
        let lacking: Vec<_> = needer
            .elf
            .needed_versions
            .iter()
            .filter(|(file, version)| file == name && !defined.contains(version))
            .map(|(_, version)| version)
            .collect();
        // The loader lets a library with no versions at all pass.
        if lacking.is_empty() || defined.is_empty() {
            return;
        }
        let finding = error!(
            "{} needs {} of {name}, which {} lacks",
            needer.path,
            text::list(lacking),
            library.path
        )
        .hint("use a build for the base's release, or a static one");
        let finding = (Severity::Error, self.blame(needer, finding));
        let key = (needer.path.clone(), name.to_owned());
        self.linkage.versions.insert(key, finding);
    }

    fn blame(&self, needer: &Object, finding: Error) -> Error {
        match self.merged.tree().get(&needer.path) {
            Some(node) => self.merged.blame(&node.origin, finding),
            None => finding,
        }
    }

    fn open_first(&mut self, paths: impl IntoIterator<Item = ImagePath>) -> Option<Object> {
        paths.into_iter().find_map(|path| self.open(&path))
    }

    /// Passes over a library of another architecture, as the loader does.
    fn open(&mut self, path: &ImagePath) -> Option<Object> {
        if let Some(known) = self.tried.get(path) {
            return known.clone();
        }
        let merged = self.merged;
        let object = merged.file(path).ok().flatten().and_then(|path| {
            let elf = match merged.open_file(&path).and_then(Elf::read) {
                Ok(elf) if elf.arch() != Some(merged.base.arch) => return None,
                Ok(elf) => elf,
                Err(cause) => {
                    let why = || format!("cannot read {path} as an ELF file: {cause}").into();
                    self.linkage.skipped.get_or_insert_with(why);
                    Elf::default()
                }
            };
            let elf = Rc::new(elf);
            Some(Object { path, elf })
        });
        self.tried.insert(path.clone(), object.clone());
        object
    }
}
