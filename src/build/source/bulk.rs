//! What a source gives only to a `from` that names it: version control data, and nodegraft's own files.

use std::path::{Path, PathBuf};

use super::payload::Part;
use super::select::Selector;
use crate::build::own;
use crate::image::store::Shape;
use crate::image::tree::ImagePath;
use crate::recipe::{FileOrigin, FileRule};
use crate::support::error::Located;

/// These hold every old version of every file, and often the credentials of a remote.
const VERSION_CONTROL: [&str; 4] = [".git", ".hg", ".jj", ".svn"];

/// The rule's `from`, read as a path and not as a glob.
fn from_path(rule: &FileRule) -> Option<ImagePath> {
    match &rule.what {
        FileOrigin::Source { from, .. } => from.as_deref()?.parse().ok(),
        _ => None,
    }
}

/// Whether the rule's `from` is this very path.
pub fn names(rule: &FileRule, path: &ImagePath) -> bool {
    matches!(&rule.what, FileOrigin::Source { from: Some(from), .. } if from == path.relative())
}

/// Whether the rule's `from` spells out `top`, or something in it.
pub fn reaches_into(rule: &FileRule, top: &ImagePath) -> bool {
    from_path(rule).is_some_and(|from| from.is_within(top))
}

/// Whether the entry at `place` in a local directory is kept from rules that do not spell it out.
/// `own_paths` are the recipe's own files, and the places that this command writes to.
pub fn is_set_aside(
    path: &ImagePath,
    place: &Path,
    is_directory: bool,
    own_paths: &[PathBuf],
) -> bool {
    if VERSION_CONTROL.contains(&path.name()) || own::is_ours(place, is_directory) {
        return true;
    }
    if !is_directory {
        return own_paths.iter().any(|own| own == place);
    }
    // An empty output directory must give the same image as one that holds the last build.
    own_paths.iter().any(|own| own.starts_with(place))
        && place
            .read_dir()
            .is_ok_and(|mut entries| entries.next().is_none())
}

/// Drops the version control data of an archive that was made from a checkout, but for what one of
/// `rules` spells out. No rule can reach into an archive within the source.
pub fn leave_out_history(part: &mut Part, rules: Option<(&[Located<FileRule>], &Selector)>) {
    if part.shape != Shape::Archive {
        return;
    }
    part.entries.retain(|path, _| {
        if !path.parts().any(|name| VERSION_CONTROL.contains(&name)) {
            return true;
        }
        let Some((rules, selector)) = rules else {
            return false;
        };
        let taking = selector.rules_taking(path);
        let upwards = std::iter::once(path.clone()).chain(path.ancestors());
        let mut tops = upwards.filter(|top| VERSION_CONTROL.contains(&top.name()));
        tops.all(|top| {
            taking
                .iter()
                .any(|(rule, _)| reaches_into(&rules[*rule], &top))
        })
    });
}
