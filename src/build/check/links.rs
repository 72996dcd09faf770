//! Links that lead nowhere.

use super::merged::is_inert;
use super::outcome::{Severity, Unchecked};
use super::{Findings, Merged, hints};
use crate::image::tree::view::follow;
use crate::image::tree::{Entry, ImagePath, Kind, LinkTarget, TreeNode, View};
use crate::support::error::{Error, Result, error};

/// A running node has files in these that no root file system shows.
const CHANGING_DIRECTORIES: [&str; 8] = [
    "/boot", "/dev", "/etc", "/proc", "/run", "/sys", "/tmp", "/var",
];

/// Where a link ends on the node.
enum End {
    Present,
    Broken(Error),
    Absent(ImagePath),
    /// Nothing known is at the path, for the reason given, and the node may yet have it.
    Unknown(ImagePath, Unchecked),
}

pub fn dangling_link(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    for (path, node) in merged.tree().iter() {
        let Kind::Symlink(target) = &node.kind else {
            continue;
        };
        // A link to /dev/null is how a unit or a rule is switched off.
        if is_inert(path) || target.as_str() == "/dev/null" {
            continue;
        }
        let finding = match end_of(merged, path, target) {
            End::Present => continue,
            End::Broken(cause) => cause.context(format!("the link {path} leads nowhere")),
            End::Absent(end) => dropped_target(merged, path, node).unwrap_or_else(|| {
                error!("the link {path} leads to {end}, which neither the image nor the base has")
            }),
            End::Unknown(end, why) => {
                let finding = dropped_target(merged, path, node)
                    .or_else(|| in_own_directory(merged, path, node, &end));
                let Some(finding) = finding else {
                    findings.skip(why);
                    continue;
                };
                finding
            }
        };
        let hint = format!("add what it points to, or {}", hints::exclude(path));
        let severity = if merged.is_package(&node.origin) && !path.is_command() {
            Severity::Warning
        } else {
            Severity::Error
        };
        let finding = merged.blame(&node.origin, finding.hint(hint));
        findings.add_as(severity, Some(path), finding);
    }
    Ok(())
}

fn end_of(merged: &Merged<'_>, link: &ImagePath, target: &LinkTarget) -> End {
    let directory = link.parent().unwrap_or_else(ImagePath::root);
    let mut unknown = None;
    let end = follow(&directory, target.as_str(), |step| {
        if let Some(own) = CHANGING_DIRECTORIES.iter().find(|own| step.is_within(own)) {
            unknown = Some(format!("{link} leads into the node's own {own}").into());
            return Ok(Entry::Absent);
        }
        // Reading the base can fail, for example without root.
        Ok(merged.entry(step).unwrap_or_else(|cause| {
            unknown = Some(Unchecked::from(&cause));
            Entry::Absent
        }))
    });
    let end = match end {
        Ok(end) => end,
        Err(cause) => return End::Broken(cause),
    };
    if let Some(why) = unknown {
        return End::Unknown(end, why);
    }
    match (merged.entry(&end), merged.blind_spot()) {
        (Ok(Entry::Absent), None) => End::Absent(end),
        (Ok(Entry::Absent), Some(why)) => End::Unknown(end, why),
        (Ok(_), _) => End::Present,
        (Err(cause), _) => End::Unknown(end, Unchecked::from(&cause)),
    }
}

/// The link's own source had its target, which the recipe leaves out or moves away from it.
fn dropped_target(merged: &Merged<'_>, link: &ImagePath, node: &TreeNode) -> Option<Error> {
    let holdings = merged.holdings_of(&node.origin)?;
    let target = holdings
        .link_targets
        .get(link)
        .filter(|target| holdings.has(target))?;
    // A package's files in /etc and /var are the node's to provide.
    let is_the_nodes = CHANGING_DIRECTORIES.iter().any(|own| target.is_within(own));
    if is_the_nodes && merged.is_package(&node.origin) && !link.is_command() {
        return None;
    }
    let finding = error!(
        "the link {link} leads to `{}` of {}, which the image leaves out or has elsewhere",
        target.relative(),
        node.origin
    );
    Some(finding.hint(format!(
        "take that file too with `from`, and keep it where the link expects it; or {}",
        hints::exclude(link)
    )))
}

/// No node has files in a directory that the recipe has made up, such as `/usr/lib/kata`.
fn in_own_directory(
    merged: &Merged<'_>,
    link: &ImagePath,
    node: &TreeNode,
    end: &ImagePath,
) -> Option<Error> {
    let directory = end.parent()?;
    let is_own = !merged.is_package(&node.origin)
        && !directory.is_root()
        && merged.tree().get(&directory).is_some()
        && merged.base.has_directory(&directory).is_ok_and(|has| !has);
    is_own.then(|| error!("the link {link} leads to {end}, which the image lacks"))
}
