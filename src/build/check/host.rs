//! Checks on what a node needs outside `/usr`: accounts, the files that maintainer scripts write, and its own `/etc`.

use std::collections::BTreeSet;

use super::units::{StartedUnit, started_units};
use super::{Findings, Merged, hints};
use crate::image::tree::{Entry, ImagePath, View};
use crate::support::error::{Location, Result, error};
use crate::support::text::yaml_word;
use crate::wiring::setup::{self, Account};

const MAX_TEXT_SIZE: u64 = 16 << 20;
/// Where distributions keep `passwd` and `group`.
const ACCOUNT_DIRECTORIES: [&str; 3] = ["/etc", "/usr/lib", "/usr/share/baselayout"];
const ON_EVERY_NODE: [&str; 3] = ["root", "nobody", "nogroup"];
const INITIATOR_NAME: &str = "/etc/iscsi/initiatorname.iscsi";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum AccountKind {
    User,
    Group,
}

/// An account that something names.
struct Need<'a> {
    kind: AccountKind,
    name: String,
    needed_by: String,
    at: &'a Location,
    /// A maintainer script would add the account, so no node can be expected to have it.
    is_a_packages_own: bool,
}

pub fn unknown_account(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    let mut needs = needs_of_paths(merged);
    for unit in started_units(merged, findings)? {
        needs.extend(needs_of_unit(merged, &unit));
    }
    needs.retain(|need| !ON_EVERY_NODE.contains(&&*need.name) && need.name.parse::<u32>().is_err());
    if needs.is_empty() {
        return Ok(());
    }
    let Some(known) = findings.attempt(known_accounts(merged)) else {
        return Ok(());
    };
    let lists_its_users = known.contains(&(AccountKind::User, "root".to_owned()));
    for need in needs {
        let (name, needed_by) = (&need.name, &need.needed_by);
        if known.contains(&(need.kind, name.clone())) {
            continue;
        }
        if !lists_its_users && !need.is_a_packages_own {
            let unlisted = || "the base does not list its users".into();
            findings.skip(merged.blind_spot().unwrap_or_else(unlisted));
            continue;
        }
        let kind = match need.kind {
            AccountKind::User => "user",
            AccountKind::Group => "group",
        };
        let finding = error!("{needed_by} needs the {kind} `{name}`, which nothing creates");
        let hint =
            format!("add `host: {{users: {{{name}: {{}}}}}}`, for a user and a group of that name");
        findings.add(finding.at(need.at).hint(hint));
    }
    Ok(())
}

fn needs_of_paths<'a>(merged: &Merged<'a>) -> Vec<Need<'a>> {
    let section = &merged.recipe.host;
    let directories = section.directories.iter();
    let directories = directories.map(|entry| (&entry.path, &entry.access, &entry.at));
    let files = section.files.iter();
    let files = files.map(|entry| (&entry.path, &entry.access, &entry.at));
    let mut needs = Vec::new();
    for (path, access, at) in directories.chain(files) {
        for (kind, name) in [
            (AccountKind::User, &access.owner),
            (AccountKind::Group, &access.group),
        ] {
            needs.extend(name.clone().map(|name| Need {
                kind,
                name,
                needed_by: path.to_string(),
                at,
                is_a_packages_own: false,
            }));
        }
    }
    needs
}

fn needs_of_unit<'a>(merged: &Merged<'a>, unit: &StartedUnit<'a>) -> Vec<Need<'a>> {
    let is_on = |word: &&str| matches!(*word, "1" | "on" | "true" | "yes");
    if unit.words_of("DynamicUser").last().is_some_and(is_on) {
        return Vec::new();
    }
    let mut packages = merged.image.debs.owners(unit.file);
    let is_a_packages_own = packages.any(|deb| deb.preparation().adds_accounts);
    let mut needs = Vec::new();
    for (key, kind) in [
        ("User", AccountKind::User),
        ("Group", AccountKind::Group),
        ("SocketUser", AccountKind::User),
        ("SocketGroup", AccountKind::Group),
    ] {
        let name = unit.words_of(key).pop().filter(|name| !name.contains('%'));
        needs.extend(name.map(|name| Need {
            kind,
            name: name.trim_matches(['"', '\'']).to_owned(),
            needed_by: format!("the unit `{}`", unit.name.value),
            at: &unit.name.at,
            is_a_packages_own,
        }));
    }
    needs
}

/// The image's sysusers.d files include the one that is written for `host.users`.
fn known_accounts(merged: &Merged<'_>) -> Result<BTreeSet<(AccountKind, String)>> {
    let mut known = BTreeSet::new();
    for account in setup::accounts(merged)? {
        let (user, group) = match account {
            Account::User(name) => (Some(name.clone()), name),
            Account::Group(name) => (None, name),
            Account::Member { user, group } => (Some(user), group),
        };
        known.extend(user.map(|name| (AccountKind::User, name)));
        known.insert((AccountKind::Group, group));
    }
    for directory in ACCOUNT_DIRECTORIES.map(ImagePath::fixed) {
        for (kind, file) in [(AccountKind::User, "passwd"), (AccountKind::Group, "group")] {
            let bytes = merged.read(&directory.join(file)?, MAX_TEXT_SIZE)?;
            for line in String::from_utf8_lossy(&bytes.unwrap_or_default()).lines() {
                known.extend(
                    line.split_once(':')
                        .map(|(name, _)| (kind, name.to_owned())),
                );
            }
        }
    }
    Ok(known)
}

/// A file counts as needed if the unit, or a script that it runs, names it.
pub fn unit_needs_file(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    let directories = &merged.image.manifest.host.directories;
    let mut lines = setup::tmpfiles_lines(merged.tree())?;
    lines.retain(|line| line.creates());
    for unit in started_units(merged, findings)? {
        for deb in merged.image.debs.owners(unit.file) {
            let mut written = deb.preparation().written;
            written.retain(|path| path.is_within("/etc") || path.is_within("/var"));
            written.retain(|path| !directories.iter().any(|own| own.path.is_within(path)));
            written.retain(|path| !lines.iter().any(|line| line.path.is_within(path)));
            let named = named_paths(merged, &unit, findings);
            for path in written.iter().filter(|path| named.contains(path.as_str())) {
                let found = findings.attempt(merged.locate(path));
                if found.is_none_or(|(_, entry)| entry != Entry::Absent) {
                    continue;
                }
                let finding = error!(
                    "the unit `{}` needs {path}, which only a maintainer script of `{}` would make",
                    unit.name.value,
                    deb.name()
                );
                findings.add_for(path, finding.at(&unit.name.at).hint(lines_to_add(path)));
            }
        }
    }
    Ok(())
}

/// A unit does without a file that it marks with `-`.
fn named_paths(
    merged: &Merged<'_>,
    unit: &StartedUnit<'_>,
    findings: &mut Findings,
) -> BTreeSet<String> {
    let mut text = unit.text.clone();
    for program in unit.programs() {
        let real = findings.attempt(merged.program(program)).flatten();
        let content = real.and_then(|real| merged.tree().get(&real)?.content());
        if let Some(script) = content.filter(|content| content.magic().starts_with(b"#!")) {
            text += &String::from_utf8_lossy(&script.block(0).unwrap_or_default());
        }
    }
    let lines = text
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'));
    let is_separator = |c: char| c.is_whitespace() || "=\"';()<>".contains(c);
    let words = lines.flat_map(|line| line.split(is_separator));
    let paths = words.filter(|word| word.starts_with('/'));
    paths.map(str::to_owned).collect()
}

fn lines_to_add(path: &ImagePath) -> String {
    // Two nodes with one initiator name would corrupt each other's sessions, so it comes from the machine ID.
    if path.as_str() == INITIATOR_NAME {
        let line = format!("f {path} 0600 - - - InitiatorName=iqn.1993-08.org.debian:01:%m\\n");
        let entry = format!("{{to: /usr/lib/tmpfiles.d/iscsi-name.conf, content: '{line}'}}");
        return format!(
            "give each node a name of its own with the source `iscsi-name: {{files: [{entry}]}}`"
        );
    }
    let path = yaml_word(path.as_str());
    format!("add `host: {{files: {{{path}: {{content: TEXT}}}}}}`")
}

pub fn replaces_etc_file(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    for line in setup::tmpfiles_lines(merged.tree())? {
        let (file, kind, path) = (&line.file, &line.kind, &line.path);
        let Some(node) = merged.tree().get(file) else {
            continue;
        };
        if line.destroys() && path.is_within("/etc") {
            let finding = error!(
                "the `{kind}` line of {file} would replace or delete the node's own {path}, for good"
            );
            let hint = format!("{}, and put the file in `host.files`", hints::exclude(file));
            findings.add_for(path, merged.blame(&node.origin, finding.hint(hint)));
        }
    }
    Ok(())
}
