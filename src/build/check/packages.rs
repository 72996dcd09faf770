//! Checks on the debs that an image is made of.

use std::collections::BTreeSet;

use super::merged::{Merged, is_inert};
use super::outcome::{Findings, Severity};
use crate::build::apt::dpkg::Deb;
use crate::build::apt::{Installed, tie};
use crate::image::tree::{Entry, ImagePath, Origin, View};
use crate::support::error::{Result, error};
use crate::target::{Profile, Release};

/// How much of a script's line a finding quotes.
const QUOTED_LETTERS: usize = 80;

pub fn package_conflict(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    let (base, debs) = (merged.base, merged.image.debs);
    if debs.is_empty() {
        return Ok(());
    }
    let listed = base
        .root
        .as_ref()
        .map(|root| Installed::read(&**root, base.arch));
    let listed = findings.attempt(listed.transpose()).flatten().flatten();
    let containerd = merged.recipe.base.containerd.as_ref();
    let containerd = containerd.map(|version| version.as_str());
    let installed = listed
        .unwrap_or_default()
        .with_containerd(containerd, base.arch)?;
    for (deb, conflict) in debs.conflicts(&installed) {
        let finding = error!("{conflict}").hint(
            "take one of the two out of the recipe or of the base; \
             if the lock is older than the base, run `nodegraft lock --update`",
        );
        findings.add(merged.blame(&origin_of(deb), finding));
    }
    Ok(())
}

pub fn unreadable_script(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    for (deb, script, line) in merged.image.debs.unreadable_lines() {
        let link = line.link.parse::<ImagePath>().ok();
        let link = link.filter(|_| line.link.starts_with('/'));
        if link.as_ref().is_some_and(|link| is_settled(merged, link)) {
            continue;
        }
        let name = deb.name();
        let file: ImagePath = format!("/var/lib/dpkg/info/{name}.{script}").parse()?;
        let words: Vec<_> = line.link.split_whitespace().collect();
        let quoted: String = words.join(" ").chars().take(QUOTED_LETTERS).collect();
        let finding = error!(
            "line {} of the {script} of `{name}` makes a link that only running it would tell: {quoted}",
            line.line
        );
        let waiver = format!("`allow: [unreadable-script={file}]`");
        let mut hint = match link.filter(|link| !link.as_str().contains(['$', '`'])) {
            Some(link) => format!(
                "make it yourself with the source's `files: [{{link: TARGET, to: {link}}}]`, \
                 or do without it: {waiver}"
            ),
            None => format!(
                "make the links that you need with `link` in the source's `files`, and add {waiver}"
            ),
        };
        if deb.is_dependency {
            hint += &format!("; or leave the dependency out with `without: [{name}]`");
        }
        // Nobody asked for the further names of a dependency's command.
        let severity = if deb.is_dependency && line.is_follower {
            Severity::Warning
        } else {
            Severity::Error
        };
        let finding = merged.blame(&origin_of(deb), finding.hint(hint));
        findings.add_as(severity, Some(&file), finding);
    }
    Ok(())
}

/// Whether a link is of no use on a node, cannot be in an image, or is there already.
fn is_settled(merged: &Merged<'_>, link: &ImagePath) -> bool {
    let is_there = merged
        .locate(link)
        .is_ok_and(|(_, entry)| entry != Entry::Absent);
    is_there || is_inert(link) || link.is_within("/etc") || link.is_within("/var")
}

/// Where the base's files are known, `shadows-base-file` compares the libraries themselves.
pub fn foreign_library(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    let base = merged.base;
    if base.root.is_some() || merged.recipe.outputs.sysext.is_none() {
        return Ok(());
    }
    let is_own = |profile: &Profile, release: &Release| {
        let name = release.version.as_ref().or(release.codename.as_ref());
        profile.name == base.profile.name && name == base.release.as_ref()
    };
    let mut judged = BTreeSet::new();
    for (path, node) in merged.tree().iter() {
        if node.is_directory() || !is_system_library(path) {
            continue;
        }
        for deb in merged.image.debs.owners(path) {
            if judged.insert((&deb.source, deb.name()))
                && let Some((profile, release)) = release_of(deb, merged)
                && !is_own(profile, release)
            {
                let distro = &profile.name;
                let release = release.codename.as_deref().unwrap_or_default();
                let finding = error!(
                    "{path} is built for {distro} {release}, and the image is for other nodes, \
                     whose own library it would hide"
                );
                let hint = format!(
                    "write `base: {{distro: {distro}, release: {release}}}`, \
                     or take the packages from the nodes' own release"
                );
                findings.add_for(path, merged.blame(&node.origin, finding.hint(hint)));
            }
        }
    }
    Ok(())
}

/// Whether the dynamic loader finds a file for every program of the node.
fn is_system_library(path: &ImagePath) -> bool {
    let parts: Vec<_> = path.parts().collect();
    let is_searched = match parts[..] {
        ["usr", "lib" | "lib64", _] => true,
        ["usr", "lib", directory, _] => directory.ends_with("-linux-gnu"),
        _ => false,
    };
    is_searched && path.name().contains(".so.")
}

fn release_of(deb: &Deb, merged: &Merged<'_>) -> Option<(&'static Profile, &'static Release)> {
    let mut sources = merged.image.manifest.sources.iter();
    let source = sources.find(|source| source.name == deb.source)?;
    let mut packages = source
        .inputs
        .iter()
        .filter_map(|input| input.package.as_ref());
    tie::release_of(&packages.find(|package| package.name == deb.name())?.suite)
}

fn origin_of(deb: &Deb) -> Origin {
    Origin::Source(deb.source.clone())
}
