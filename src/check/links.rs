//! Links that lead nowhere.

use super::merged::{is_command, is_inert};
use super::{Findings, Merged};
use crate::error::{Result, error};
use crate::tree::view::follow;
use crate::tree::{Entry, Kind, View};

/// A running node has files in these that no root file system shows.
const CHANGING_FOLDERS: [&str; 8] = [
    "/boot", "/dev", "/etc", "/proc", "/run", "/sys", "/tmp", "/var",
];

pub fn dangling_link(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    for (path, node) in merged.tree().iter() {
        let (Kind::Symlink(target), Some(folder)) = (&node.kind, path.parent()) else {
            continue;
        };
        // A link to /dev/null is how a unit or a rule is switched off.
        if is_inert(path) || target.as_str() == "/dev/null" {
            continue;
        }
        let mut unknown = None;
        let end = follow(&folder, target.as_str(), |step| {
            if let Some(folder) = CHANGING_FOLDERS.iter().find(|it| step.is_within(it)) {
                unknown = Some(format!("{path} leads into the node's own {folder}"));
                return Ok(Entry::Absent);
            }
            (merged.entry(step)).inspect_err(|cause| unknown = Some(cause.to_string()))
        });
        if let Some(why) = unknown {
            findings.skip(why);
            continue;
        }
        let finding = match end {
            Err(cause) => cause.context(format!("the link {path} leads nowhere")),
            Ok(end) if findings.attempt(merged.entry(&end)) != Some(Entry::Absent) => continue,
            Ok(end) => match merged.blind_spot() {
                None => error!(
                    "the link {path} leads to {end}, which neither the image nor the base has"
                ),
                Some(why) => {
                    findings.skip(why);
                    continue;
                }
            },
        };
        let finding = finding.hint("add what it points to, or leave the link out with `files`");
        let finding = merged.blame(&node.origin, finding);
        match merged.is_package(&node.origin) && !is_command(path) {
            true => findings.warn(finding),
            false => findings.add(finding),
        }
    }
    Ok(())
}
