//! Checks on the image's paths and modes.

use std::collections::BTreeSet;

use super::merged::is_inert;
use super::{Findings, Merged, hints};
use crate::image::tree::{Content, ImagePath, Kind, Mode, Origin, StrayReason};
use crate::support::error::{Result, error};
use crate::support::text;

pub fn stray_file(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    for stray in merged.image.strays {
        let why = match stray.reason {
            StrayReason::NotMerged => {
                "is outside /usr and /opt, which are all that a sysext merges"
            }
            StrayReason::OsRelease => "would make systemd refuse the image",
            StrayReason::Special => "is a device, a pipe or a socket",
            StrayReason::Whiteout => "has a name that marks a deletion in a layer",
        };
        let mut hint = hints::exclude(&stray.path);
        if stray.path.is_within("/etc/containerd/certs.d") {
            hint += ", and name its mirrors and CAs in `containerd.registries`";
        } else if stray.reason == StrayReason::NotMerged && stray.path.is_within("/etc") {
            hint += ", or have the node get it with the source's `etc`, as in `etc: true`";
        } else if stray.reason == StrayReason::NotMerged {
            hint +=
                ", or give it a place under /usr in `files`, as in `{from: NAME, to: /usr/bin/}`";
        }
        let origin = Origin::Source(stray.source.clone());
        let finding = error!("{} of {origin} {why}", stray.path).hint(hint);
        findings.add_for(&stray.path, merged.blame(&origin, finding));
    }
    Ok(())
}

pub fn conflicting_files(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    for conflict in merged.tree().conflicts() {
        let (path, earlier, later) = (&conflict.path, &conflict.earlier, &conflict.later);
        // Packages share directories of documentation through links, and nothing reads them on a node.
        if is_inert(path) && merged.is_package(earlier) && merged.is_package(later) {
            continue;
        }
        let owners = merged.image.debs.owners(path);
        let packages: BTreeSet<_> = owners.map(|deb| format!("`{}`", deb.name())).collect();
        let finding = if packages.len() > 1 {
            let packages = text::list(packages);
            error!("the packages {packages} give {path} different contents or modes")
        } else if earlier == later {
            error!("{earlier} gives {path} twice, with different contents or modes")
        } else {
            error!("{earlier} and {later} give {path} different contents or modes")
        };
        let finding = finding.hint(format!(
            "move one of them with `files`, or {}",
            hints::exclude(path)
        ));
        findings.add_for(path, merged.blame(earlier, merged.blame(later, finding)));
    }
    Ok(())
}

pub fn reserved_path(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    for directory in ["/usr/lib/extension-release.d", "/usr/lib/nodegraft"] {
        for (path, node) in merged.tree().descendants(&ImagePath::fixed(directory)) {
            if !node.is_directory() && node.origin != Origin::Wiring {
                let finding = error!(
                    "{} has {path}, and nodegraft fills {directory}",
                    node.origin
                )
                .hint(hints::exclude(path));
                findings.add_for(path, merged.blame(&node.origin, finding));
            }
        }
    }
    Ok(())
}

pub fn setuid_file(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    for (path, node) in merged.tree().iter() {
        let bit = match node.mode.bits() {
            _ if node.content().is_none() => continue,
            bits if bits & 0o4000 != 0 => "setuid",
            bits if bits & 0o2000 != 0 => "setgid",
            _ => continue,
        };
        let plain = Mode::new(u32::from(node.mode.bits()) & 0o777);
        let mut hint = match node.origin {
            Origin::Source(_) => hints::mode(path, plain),
            Origin::Wiring => format!("give its entry in `host.files` the mode \"{plain}\""),
        };
        // A copy without the bit would hide the node's own `passwd`, so `without` comes first.
        if let Some(package) = hints::dependency_at(merged.image.debs, path) {
            hint = format!(
                "it belongs to a dependency: if the nodes have that or do not need it, \
                 give the source `without: [{package}]`; or else {hint}"
            );
        }
        let finding = error!("{path} is {bit} root (mode {})", node.mode).hint(hint);
        findings.add_for(path, merged.blame(&node.origin, finding));
    }
    Ok(())
}

pub fn dropped_capabilities(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    for (path, node) in merged.tree().iter() {
        if node.content().is_some_and(Content::had_capabilities) {
            let origin = &node.origin;
            let finding = error!("{path} has file capabilities in {origin}, which the image drops")
                .hint(format!(
                    "if only root runs it, waive this check; or {}",
                    hints::exclude(path)
                ));
            findings.add_for(path, merged.blame(origin, finding));
        }
    }
    Ok(())
}

pub fn world_writable(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    for (path, node) in merged.tree().iter() {
        let is_open = match node.kind {
            Kind::File(_) => node.mode.bits() & 0o002 != 0,
            Kind::Directory => node.mode.bits() & 0o1002 == 0o002,
            Kind::Symlink(_) => false,
        };
        if is_open {
            let finding = error!("{path} is writable by everyone (mode {})", node.mode).hint(
                hints::mode(path, Mode::new(u32::from(node.mode.bits()) & !0o022)),
            );
            findings.add_for(path, merged.blame(&node.origin, finding));
        }
    }
    Ok(())
}

pub fn read_only_opt(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    let opt = ImagePath::fixed("/opt");
    if merged.recipe.outputs.sysext.is_some()
        && let Some(node) = merged.tree().get(&opt)
    {
        let finding = error!(
            "{} has files in /opt, so merging makes all of /opt read-only",
            node.origin
        )
        .hint(
            "network plug-ins write to /opt/cni/bin; move the files under /usr with `files`, \
             as in `{from: opt/, to: /usr/lib/}`, or leave them out with `exclude: [/opt]`",
        );
        findings.add_for(&opt, merged.blame(&node.origin, finding));
    }
    Ok(())
}
