//! The directories in which the dynamic loader looks.

use std::collections::BTreeSet;

use globset::Glob;

use super::Merged;
use crate::image::tree::view::follow;
use crate::image::tree::{Entry, ImagePath, View};
use crate::target::Base;

pub struct LibraryPath {
    /// The directories in `ld.so.conf`, which the loader knows only through its cache.
    pub cached: Vec<ImagePath>,
    pub built_in: Vec<ImagePath>,
    /// Where a hint says to put a library.
    pub usual: &'static str,
}

impl LibraryPath {
    pub fn of(base: &Base) -> Self {
        let multiarch = multiarch_directory(base);
        let under_roots = |directory: &str| {
            let paths = [format!("/{directory}"), format!("/usr/{directory}")];
            paths
                .into_iter()
                .filter_map(|path| path.parse::<ImagePath>().ok())
        };
        let holds_libc = |directory: &&str| {
            let libc = format!("{directory}/libc.so.6");
            base.root.as_ref().is_some_and(|root| {
                under_roots(&libc).any(|path| matches!(root.locate(&path), Ok((_, Entry::File))))
            })
        };
        // A loader is built for one of two layouts. The C library shows which, or else the profile.
        let is_multiarch = if holds_libc(&multiarch.as_str()) {
            Some(true)
        } else if holds_libc(&"lib64") {
            Some(false)
        } else {
            base.profile.id.as_ref().map(|_| base.apt.is_some())
        };
        let (directories, usual) = match is_multiarch {
            Some(true) => (vec![&*multiarch, "lib"], "/usr/lib"),
            Some(false) => (vec!["lib64"], "/usr/lib64"),
            None => (
                vec![&*multiarch, "lib64", "lib"],
                "/usr/lib (/usr/lib64 for Flatcar and RPM systems)",
            ),
        };

        let mut cached = Vec::new();
        if let Some(root) = &base.root {
            let file = ImagePath::fixed("/etc/ld.so.conf");
            read_conf(&**root, &file, &mut BTreeSet::new(), &mut cached);
        }
        Self {
            cached,
            usual,
            built_in: directories.into_iter().flat_map(under_roots).collect(),
        }
    }
}

fn multiarch_directory(base: &Base) -> String {
    format!("lib/{}-linux-gnu", base.arch.kernel_name())
}

/// Collects the directories that `file` lists. Like `ldconfig`, it skips what it cannot read.
fn read_conf(
    root: &dyn View,
    file: &ImagePath,
    seen: &mut BTreeSet<ImagePath>,
    directories: &mut Vec<ImagePath>,
) {
    let Ok((real, _)) = root.locate(file) else {
        return;
    };
    let (true, Ok(Some(text))) = (seen.insert(real), root.read_text(file, 1 << 20)) else {
        return;
    };
    for line in text.lines() {
        let line = line.split('#').next().unwrap_or_default().trim();
        let mut words = line.split_whitespace();
        if words.next() == Some("include") {
            for included in
                words.flat_map(|pattern| matching(root, file, pattern).unwrap_or_default())
            {
                read_conf(root, &included, seen, directories);
            }
        } else if line.starts_with('/') {
            directories.extend(line.parse::<ImagePath>());
        }
    }
}

/// The files that an `include` line in `file` names.
fn matching(root: &dyn View, file: &ImagePath, pattern: &str) -> Option<Vec<ImagePath>> {
    let pattern = follow(&file.parent()?, pattern, |_| Ok(Entry::Absent)).ok()?;
    let glob = Glob::new(pattern.name()).ok()?.compile_matcher();
    let mut paths = root.list(&pattern.parent()?).ok()?;
    paths.retain(|path| glob.is_match(path.name()));
    Some(paths)
}

/// The paths in an `RPATH` or `RUNPATH` of the file at `owner`. Relative ones depend on the
/// working directory, so they are left out.
pub fn expand(list: Option<&str>, owner: &ImagePath, merged: &Merged<'_>) -> Vec<ImagePath> {
    let origin = owner.parent().unwrap_or_else(ImagePath::root);
    let fill = |text: &str, name: &str, value: &str| {
        let text = text.replace(&format!("${{{name}}}"), value);
        text.replace(&format!("${name}"), value)
    };
    let mut paths = Vec::new();
    for item in list.unwrap_or_default().split(':') {
        let item = fill(item, "PLATFORM", merged.base.arch.kernel_name());
        for lib in [multiarch_directory(merged.base).as_str(), "lib64", "lib"] {
            let item = fill(&fill(&item, "LIB", lib), "ORIGIN", origin.as_str());
            if item.starts_with('/') {
                paths.extend(follow(&origin, &item, |path| merged.entry(path)));
            }
        }
    }
    paths.dedup();
    paths
}
