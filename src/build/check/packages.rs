//! Checks on the debs that an image is made of.

use std::collections::HashMap;

use super::merged::{Merged, is_inert};
use super::outcome::{Findings, Severity};
use crate::build::apt::dpkg::Deb;
use crate::build::apt::{Installed, tie};
use crate::extension::manifest::Package;
use crate::image::tree::{Entry, ImagePath, Origin, View};
use crate::support::error::{Result, error};
use crate::target::{Base, Profile};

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
    let mut unjudged = HashMap::new();
    for source in &merged.image.manifest.sources {
        for package in source
            .inputs
            .iter()
            .filter_map(|input| input.package.as_ref())
        {
            unjudged.insert((&source.name, package.name.as_str()), package);
        }
    }
    for (path, node) in merged.tree().iter() {
        if node.is_directory() || !is_system_library(path) {
            continue;
        }
        for deb in merged.image.debs.owners(path) {
            let package = unjudged.remove(&(&deb.source, deb.name()));
            let Some((distro, release)) = package.and_then(|one| foreign_release(one, base)) else {
                continue;
            };
            let finding = error!(
                "{path} is built for one release of {distro}, and would hide the library of \
                 other nodes that accept the image"
            );
            let hint = format!(
                "write `base: {{distro: {distro}, release: {release}}}`, \
                 or take the packages from the nodes' own release"
            );
            findings.add_for(path, merged.blame(&node.origin, finding.hint(hint)));
        }
    }
    Ok(())
}

/// The `distro` and `release` that a package is for, if the image is for other nodes too.
fn foreign_release(package: &Package, base: &Base) -> Option<(&'static str, &'static str)> {
    if let Some((profile, release)) = tie::release_of(&package.suite) {
        let name = release.version.as_ref().or(release.codename.as_ref());
        let is_own = profile.name == base.profile.name && name == base.release.as_ref();
        return (!is_own).then_some((&profile.name, release.codename.as_deref()?));
    }
    // The release is newer than its profile, so only the recipe can name it.
    let mut profiles = Profile::all().iter();
    let profile = profiles.find(|profile| profile.name.eq_ignore_ascii_case(&package.origin))?;
    let is_named = profile.name == base.profile.name && base.release.is_some();
    (!is_named).then_some((&profile.name, "VERSION"))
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

fn origin_of(deb: &Deb) -> Origin {
    Origin::Source(deb.source.clone())
}
