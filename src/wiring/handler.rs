//! What the manifest says of a handler: its programs, version, labels and needs.

use std::collections::BTreeMap;

use crate::extension::manifest::{self, Requires};
use crate::image::tree::{Entry, ImagePath, Origin, Tree, TreeNode, View, view};
use crate::recipe::{ContainerRuntime, Handler, HandlerKind, Recipe, SourceKind};
use crate::support::error::{Context, Located, Result, error};
use crate::support::names::{LABEL_DOMAIN, LabelValue, Labels, SourceName};
use crate::support::text;
use crate::target::runtimes::Needs;
use crate::target::{Base, DottedVersion};

/// Describes each of the recipe's handlers, in its order. A program that is not found is `None`.
pub fn handlers(
    recipe: &Recipe,
    base: &Base,
    tree: &Tree,
    sources: &[manifest::Source],
) -> Result<Vec<manifest::Handler>> {
    let describe = |handler| {
        ProgramFinder {
            handler,
            base,
            tree,
        }
        .describe(recipe, sources)
    };
    recipe.handlers.iter().map(describe).collect()
}

/// The file that containerd runs for a runtime type: its last two parts name it.
pub fn shim_name(runtime_type: &str) -> String {
    let mut parts: Vec<_> = runtime_type.rsplit('.').take(2).collect();
    parts.reverse();
    format!("containerd-shim-{}", parts.join("-"))
}

/// Looks for one handler's programs in the image.
struct ProgramFinder<'a> {
    handler: &'a Handler,
    base: &'a Base,
    tree: &'a Tree,
}

impl<'a> ProgramFinder<'a> {
    fn describe(&self, recipe: &Recipe, sources: &[manifest::Source]) -> Result<manifest::Handler> {
        let handler = self.handler;
        let (shim, binary) = self.programs()?;
        let programs: Vec<_> = binary.iter().chain(&shim).collect();
        let source = handler
            .source
            .as_deref()
            .or_else(|| programs.iter().find_map(|path| self.source_of(path)))
            .and_then(|name| sources.iter().find(|source| source.name == *name));
        let version = source.and_then(|source| self.version(recipe, source, &programs));
        let mut requires = requires(handler, version.as_deref())?;
        if recipe.base.runtime() != ContainerRuntime::Containerd {
            (requires.containerd, requires.containerd_except) = (None, Vec::new());
        }
        let flags = handler
            .flags
            .iter()
            .map(|(name, value)| (name.clone(), value.value.clone()));
        Ok(manifest::Handler {
            name: handler.name.clone(),
            runtime_type: handler.kind.runtime_type().to_owned(),
            runtime_class: handler.runtime_class.name.clone(),
            overhead: handler.runtime_class.overhead.clone(),
            labels: labels(handler, version.as_deref())?,
            requires,
            version,
            shim,
            binary,
            flags: flags.collect(),
            options: as_json(&handler.options)?,
            containerd: as_json(&handler.containerd)?,
        })
    }

    /// The handler's shim and its binary, in that order.
    fn programs(&self) -> Result<(Option<ImagePath>, Option<ImagePath>)> {
        let handler = self.handler;
        let options = &handler.options;
        let named = |key: &Option<Located<ImagePath>>, setting: Option<&Located<toml::Value>>| {
            let absolute = setting.and_then(|value| value.as_str());
            let absolute = absolute.filter(|text| text.starts_with('/'));
            let path = key.as_deref().cloned().or_else(|| absolute?.parse().ok());
            path.map(|path| self.placed(path))
        };
        let binary_option = options.get("BinaryName").or(options.get("binary_name"));
        let mut shim = named(&handler.shim, handler.containerd.get("runtime_path"));
        let mut binary = named(&handler.binary, binary_option);

        // A runc handler takes the node's own programs, unless it names a source for them.
        let is_searched = handler.kind != HandlerKind::Runc || handler.source.is_some();
        let binary_names = match handler.kind {
            HandlerKind::Gvisor => vec!["runsc"],
            HandlerKind::Runc => vec![&*handler.name, "crun", "youki", "runc"],
            HandlerKind::Other(_) => Vec::new(),
        };
        if is_searched && shim.is_none() {
            shim = self.find(&shim_name(handler.kind.runtime_type()), binary.as_ref())?;
        }
        for name in binary_names {
            if is_searched && binary.is_none() && binary_option.is_none() {
                binary = self.find(name, shim.as_ref())?;
            }
        }
        Ok((shim, binary))
    }

    /// Where the image has a file that the recipe names through one of the base's links.
    fn placed(&self, path: ImagePath) -> ImagePath {
        let entry = |path: &ImagePath| match self.tree.entry(path)? {
            Entry::Absent => self.base.entry(path),
            entry => Ok(entry),
        };
        let through_links = |directory: String| {
            let moved = view::follow(&ImagePath::root(), &directory, entry).ok()?;
            let moved = moved.join(path.name()).ok()?;
            self.tree.get(&moved).map(|_| moved)
        };
        let directory = path.parent().unwrap_or_else(ImagePath::root);
        let moved = through_links(directory.to_string());
        let moved = moved.or_else(|| through_links(format!("/usr{directory}")));
        moved.unwrap_or(path)
    }

    /// The regular file that `path` leads to within the image.
    fn file(&self, path: &ImagePath) -> Option<(ImagePath, &'a TreeNode)> {
        let (real, _) = self.tree.locate(path).ok()?;
        let node = self.tree.get(&real)?;
        node.content().map(|_| (real, node))
    }

    fn source_of(&self, path: &ImagePath) -> Option<&'a SourceName> {
        match &self.file(path)?.1.origin {
            Origin::Source(name) => Some(name),
            Origin::Wiring => None,
        }
    }

    /// Finds the one program called `name`. `companion` is the handler's other program, if that is known.
    fn find(&self, name: &str, companion: Option<&ImagePath>) -> Result<Option<ImagePath>> {
        let handler = self.handler;
        let is_executable = |path: &ImagePath| {
            self.file(path)
                .is_some_and(|(_, node)| node.mode.is_executable())
        };
        let in_bin = |path: &ImagePath| {
            path.parent()
                .is_some_and(|directory| directory.name() == "bin")
        };
        let source = handler
            .source
            .as_deref()
            .or_else(|| self.source_of(companion?));
        let in_source = |path: &ImagePath| self.source_of(path) == source;
        let mut found: Vec<_> = self
            .tree
            .iter()
            .map(|(path, _)| path)
            .filter(|path| path.name() == name && self.file(path).is_some())
            .filter(|path| is_executable(path) || in_bin(path))
            .filter(|path| handler.kind != HandlerKind::Runc || in_source(path))
            .collect();
        prefer(&mut found, in_source);
        prefer(&mut found, is_executable);
        prefer(&mut found, |path| {
            companion.is_some_and(|companion| companion.parent() == path.parent())
        });

        let Some((first, others)) = found.split_first() else {
            return Ok(None);
        };
        let real = |path| self.file(path).map(|(real, _)| real);
        if others.iter().all(|other| real(other) == real(first)) {
            return Ok(Some((*first).clone()));
        }
        let same_source = |other: &&ImagePath| self.source_of(other) == self.source_of(first);
        let hint = if others.iter().all(same_source) {
            "name the one to use with the handler's `shim` or `binary`"
        } else {
            "say which source to use with the handler's `source`"
        };
        let shown = found.iter().map(|path| match self.source_of(path) {
            Some(source) => format!("{path} of source `{source}`"),
            None => path.to_string(),
        });
        let (handler_name, shown) = (&handler.name, text::list(shown));
        let error =
            error!("the handler `{handler_name}` could use more than one `{name}`: {shown}");
        Err(error.at(&handler.at).hint(hint))
    }

    /// The handler's version. An apt source has none of its own, so there it is that of the package
    /// named after a program or the handler, or else that of the first package in the recipe.
    fn version(
        &self,
        recipe: &Recipe,
        source: &manifest::Source,
        programs: &[&ImagePath],
    ) -> Option<String> {
        let definition = recipe
            .source(&source.name)
            .and_then(|source| source.definitions.get(&self.base.arch));
        let Some(SourceKind::Apt(apt)) = definition.map(|definition| &definition.kind) else {
            return source.version.clone();
        };
        let mut names = programs
            .iter()
            .map(|path| path.name())
            .chain([&*self.handler.name])
            .chain(apt.names());
        names.find_map(|name| {
            let mut packages = source
                .inputs
                .iter()
                .filter_map(|input| input.package.as_ref());
            Some(
                packages
                    .find(|package| package.name == name)?
                    .version
                    .clone(),
            )
        })
    }
}

/// Keeps only the paths that pass `test`, if any does.
fn prefer(paths: &mut Vec<&ImagePath>, test: impl Fn(&ImagePath) -> bool) {
    if paths.iter().any(|path| test(path)) {
        paths.retain(|path| test(path));
    }
}

fn as_json(
    table: &BTreeMap<String, Located<toml::Value>>,
) -> Result<BTreeMap<String, serde_json::Value>> {
    table
        .iter()
        .map(|(key, value)| Ok((key.clone(), serde_json::to_value(&value.value)?)))
        .collect()
}

fn labels(handler: &Handler, version: Option<&str>) -> Result<Labels> {
    let key = format!("{LABEL_DOMAIN}/{}", handler.name);
    let mut labels = Labels::from([(key.parse()?, "true".parse()?)]);
    // The longest names of handlers leave no room for the suffix.
    if let (Some(version), Ok(key)) = (version, format!("{key}.version").parse()) {
        labels.insert(key, LabelValue::lossy(version));
    }
    Ok(labels)
}

fn requires(handler: &Handler, version: Option<&str>) -> Result<Requires> {
    let release = version.and_then(DottedVersion::of_gvisor);
    let needs = Needs::of(&handler.kind, release.as_ref());
    let mut devices = needs.devices;
    let flag = |name| handler.flags.get(name);
    if flag("platform").is_some_and(|platform| platform.value == "kvm") {
        let device = flag("platform_device_path").filter(|path| !path.is_empty());
        let device = device.map(|path| path.parse().at(&path.at)).transpose()?;
        devices.push(device.unwrap_or_else(|| ImagePath::fixed("/dev/kvm")));
    }
    let as_text = |version: DottedVersion| version.to_string();
    let except = needs.containerd_except.into_iter();
    Ok(Requires {
        kernel: needs.kernel.map(as_text),
        devices,
        containerd: needs.containerd.map(as_text),
        containerd_except: except.map(|range| range.map(as_text)).collect(),
        sysctls: needs.sysctls,
        no_selinux_labels: needs.no_selinux_labels,
    })
}
