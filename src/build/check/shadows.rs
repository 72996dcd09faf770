//! What the image hides of the base. overlayfs does so without a word.

use std::collections::{BTreeMap, BTreeSet};

use super::merged::is_inert;
use super::{Findings, Merged, hints};
use crate::image::tree::{Content, Entry, ImagePath, Kind, Origin, TreeNode, View};
use crate::recipe::{AptSource, SourceKind};
use crate::support::digest::Checksum;
use crate::support::error::{Error, Located, Result, error};
use crate::wiring::daemon::Daemon;
use crate::wiring::setup::is_host_path;

pub fn shadows_base_file(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    let base = merged.base;
    if let Some(why) = merged.blind_spot() {
        findings.skip(why);
    }
    let daemon = Daemon::find(merged.tree(), merged.recipe, base);
    let mut owners = Owners::default();
    let mut replaced = BTreeMap::new();
    // A directory that the base lacks, so that nothing in it needs a look.
    let mut new_directory: Option<&ImagePath> = None;
    for (path, node) in merged.tree().iter().skip(1) {
        let is_new = new_directory.is_some_and(|directory| path.is_within(directory));
        // A file that the node has in /etc is never replaced.
        if is_new || is_host_path(path, base) {
            continue;
        }
        let is_on_a_directory =
            || node.content().is_some() && base.has_directory(path).unwrap_or(false);
        let hidden = match findings.attempt(base.entry(path)) {
            Some(Entry::Absent) if base.root.is_none() && is_on_a_directory() => Entry::Directory,
            Some(entry) => entry,
            None => continue,
        };
        if node.is_directory() && hidden != Entry::Directory && base.root.is_some() {
            new_directory = Some(path);
        }
        let is_meant = daemon
            .as_ref()
            .is_some_and(|daemon| daemon.replaces(path, node));
        if (is_meant && hidden != Entry::Directory) || hides_nothing(merged, path, node, &hidden) {
            continue;
        }
        match owners.of(merged, path, &node.origin) {
            Some(package) if !node.is_directory() && hidden != Entry::Directory => {
                replaced.entry(&package.value).or_insert((package, path));
            }
            _ => {
                let mut finding = describe(path, node, &hidden);
                if let Some(package) = hints::dependency_at(merged.image.debs, path) {
                    finding = finding.replace_hint(format!(
                        "it belongs to the dependency `{package}`: bring the base's packages up to \
                         date or, if the base's own will do, give the source `without: [{package}]`"
                    ));
                }
                findings.add_for(path, merged.blame(&node.origin, finding));
            }
        }
    }
    for (package, path) in replaced.into_values() {
        let finding = error!(
            "the base has another build of `{}`; the image's hides {path} while it is merged",
            package.value
        );
        findings.warn(
            finding
                .at(&package.at)
                .hint("to use the base's, take the package out of `apt`"),
        );
    }
    Ok(())
}

fn hides_nothing(merged: &Merged<'_>, path: &ImagePath, node: &TreeNode, hidden: &Entry) -> bool {
    let base = merged.base;
    match (&node.kind, hidden) {
        (_, Entry::Absent) | (Kind::Directory, Entry::Directory) => true,
        _ if is_inert(path) && merged.is_package(&node.origin) => true,
        (Kind::Directory, _) | (_, Entry::Directory) => false,
        // The base is of another architecture, or a node on which an earlier build is merged.
        _ if base.root_is_foreign || node.origin == Origin::Wiring => true,
        (Kind::File(content), _) => base
            .root
            .as_ref()
            .is_some_and(|root| *hidden == Entry::File && has_content(&**root, path, content)),
        (Kind::Symlink(own), Entry::Symlink(target)) => {
            let end = |target: &str| {
                let directory = path.parent()?;
                crate::image::tree::view::follow(&directory, target, |step| merged.entry(step)).ok()
            };
            own == target || end(own.as_str()).is_some_and(|own| Some(own) == end(target.as_str()))
        }
        (Kind::Symlink(_), Entry::File) => false,
    }
}

/// A file that cannot be read counts as different.
fn has_content(root: &dyn View, path: &ImagePath, content: &Content) -> bool {
    let compare = || -> Result<bool> {
        let mut file = root.open_file(path)?;
        if file.seek(std::io::SeekFrom::End(0))? != content.size() {
            return Ok(false);
        }
        file.rewind()?;
        Ok(Checksum::of_reader(file)? == content.checksum())
    };
    compare().unwrap_or(false)
}

fn describe(path: &ImagePath, node: &TreeNode, hidden: &Entry) -> Error {
    let origin = &node.origin;
    let finding = match hidden {
        Entry::Symlink(target) => error!("{path} of {origin} hides the base's link to {target}"),
        Entry::Directory => error!("{path} of {origin} hides the base's directory, and all in it"),
        Entry::File | Entry::Absent => {
            error!("{path} of {origin} hides a different file of the base")
        }
    };
    finding.hint(match (node.content(), hidden) {
        (Some(_), Entry::Directory) => "to put a file into a directory, end its `to` with `/`",
        _ => "put it elsewhere with `files`, or leave it out with `exclude`",
    })
}

/// The files that the base has of the packages that `apt` sources name, read when first asked for.
#[derive(Default)]
struct Owners(BTreeMap<String, BTreeSet<ImagePath>>);

impl Owners {
    /// Whoever names a package wants that version of it and of its siblings, such as its library.
    /// Nobody asked for a newer version of any other dependency.
    fn of<'a>(
        &mut self,
        merged: &Merged<'a>,
        path: &ImagePath,
        origin: &Origin,
    ) -> Option<&'a Located<String>> {
        let (SourceKind::Apt(source), Some(root)) =
            (merged.source_kind(origin)?, &merged.base.root)
        else {
            return None;
        };
        source.packages.iter().find(|written| {
            let name = AptSource::name_in(written);
            let files = self.0.entry(name.to_owned()).or_insert_with(|| {
                let lists = siblings(&**root, name)
                    .into_iter()
                    .flat_map(|name| [format!("{name}:{}", merged.base.arch), name]);
                let lists = lists.filter_map(|list| installed_files(&**root, &list));
                lists.flatten().collect()
            });
            files.contains(path)
        })
    }
}

/// The base's packages that are built from the same source package as `name`, itself included.
fn siblings(root: &dyn View, name: &str) -> Vec<String> {
    let status = root.read(&ImagePath::fixed("/var/lib/dpkg/status"), 256 << 20);
    let status = status.ok().flatten().unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let sources: BTreeMap<_, _> = status
        .split("\n\n")
        .filter_map(|stanza| {
            let field = |key| {
                let value = stanza.lines().find_map(|line| line.strip_prefix(key))?;
                value.split_whitespace().next()
            };
            let package = field("Package:")?;
            Some((package, field("Source:").unwrap_or(package)))
        })
        .collect();
    let own = sources.get(name).unwrap_or(&name);
    let siblings = sources.iter().filter(|(_, source)| *source == own);
    siblings.map(|(package, _)| package.to_string()).collect()
}

/// dpkg's list of a package's files, at the paths where they really are.
fn installed_files(root: &dyn View, package: &str) -> Option<Vec<ImagePath>> {
    let list = format!("/var/lib/dpkg/info/{package}.list").parse().ok()?;
    let list = root.read(&list, 64 << 20).ok()??;
    let real = |line: &[u8]| {
        let path = ImagePath::from_bytes(line).ok()?;
        root.locate(&path.parent()?).ok()?.0.join(path.name()).ok()
    };
    Some(list.split(|&byte| byte == b'\n').filter_map(real).collect())
}
