//! Decodes the `host` section, and a source's `etc`.

use std::collections::{BTreeMap, BTreeSet};

use super::files::mode;
use super::placeholders::Placeholders;
use super::values::{is_made_of, is_number};
use crate::image::tree::{ImagePath, PathPattern};
use crate::recipe::findings::{Findings, alternatives};
use crate::recipe::host::{
    Access, Etc, HostContent, HostDirectory, HostFile, HostSection, HostUser, Sysctl,
};
use crate::recipe::model::PerArch;
use crate::recipe::node::{Entry, YamlNode};
use crate::recipe::shape::{FALSE_WORDS, TRUE_WORDS};
use crate::support::error::{Context, Located, Result, error};

const FILE_ROOTS: [&str; 2] = ["/etc", "/var"];
const DIRECTORY_ROOTS: [&str; 3] = ["/etc", "/var", "/run"];
/// The installer keeps its records and the images here.
const RESERVED: [&str; 3] = [
    "/etc/extensions",
    "/var/lib/extensions",
    "/var/lib/nodegraft",
];

pub fn host(
    root: &YamlNode,
    placeholders: &PerArch<Placeholders>,
    findings: &mut Findings,
) -> HostSection {
    let table = root.get("host");
    let section = table.map(|table| section(table, placeholders, findings));
    let mut section = section.unwrap_or_default();
    for (name, source) in root.entries_of("sources") {
        if let Some(etc) = etc(&source.node, findings) {
            section.etc.insert(name.to_owned(), etc);
        }
    }
    section
}

fn section(
    table: &YamlNode,
    placeholders: &PerArch<Placeholders>,
    findings: &mut Findings,
) -> HostSection {
    let mut modules = findings.items(table, "modules", module);
    modules.sort_by(|one, other| one.value.cmp(&other.value));
    modules.dedup_by(|one, other| one.value == other.value);
    let section = HostSection {
        sysctls: entries(table, "sysctls", findings, sysctl),
        modules,
        users: entries(table, "users", findings, user),
        directories: entries(table, "directories", findings, directory),
        files: entries(table, "files", findings, |path, entry, findings| {
            file(path, entry, placeholders, findings)
        }),
        etc: BTreeMap::new(),
    };
    refuse_overlaps(&section, findings);
    section
}

fn etc(source: &YamlNode, findings: &mut Findings) -> Option<Located<Etc>> {
    let entry = source.entry("etc")?;
    let is_one_of =
        |node: &YamlNode, words: [&str; 3]| words.contains(&&*node.text().to_ascii_lowercase());
    let etc = match source.items_of("etc") {
        [] => Etc::Nothing,
        [only] if is_one_of(only, FALSE_WORDS) => Etc::Nothing,
        [only] if is_one_of(only, TRUE_WORDS) => Etc::All,
        _ => Etc::Matching(findings.items(source, "etc", etc_pattern)),
    };
    Some(entry.locate(etc))
}

fn etc_pattern(node: &YamlNode) -> Result<Located<PathPattern>> {
    let text = node.text();
    if !text.parse::<ImagePath>()?.is_within("/etc") {
        return Err(error!("`{text}` is not in /etc")
            .hint("write `true`, `false`, or whole paths such as `/etc/iscsi/**`"));
    }
    Ok(node.locate(text.parse()?))
}

fn entries<T>(
    table: &YamlNode,
    key: &str,
    findings: &mut Findings,
    decode: impl Fn(&str, &Entry, &mut Findings) -> Option<T>,
) -> Vec<Located<T>> {
    table
        .entries_of(key)
        .filter_map(|(name, entry)| Some(entry.locate(decode(name, entry, findings)?)))
        .collect()
}

fn sysctl(name: &str, entry: &Entry, findings: &mut Findings) -> Option<Sysctl> {
    let is_part = |part: &str| is_made_of(part, "-_:@");
    let is_name = name.contains(['.', '/'])
        && name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.split(['.', '/']).all(is_part);
    if !is_name {
        let error = error!("`{name}` is not the name of a sysctl")
            .hint("name one setting as `sysctl -a` prints it, such as `vm.max_map_count`");
        findings.add(error.at(&entry.key_at));
    }
    let value = entry.node.text().trim();
    if value.is_empty() || value.contains(|c: char| c.is_control() && c != '\t') {
        let error = error!("the sysctl `{name}` needs a value on one line");
        findings.add(error.at(&entry.node.at));
    } else if matches!(value, "true" | "false") {
        let error = error!("the kernel does not read `{value}`").hint("write `1` or `0`");
        findings.add(error.at(&entry.node.at));
    }
    Some(Sysctl {
        name: name.to_owned(),
        setting: value.to_owned(),
    })
}

/// The kernel reads `-` in a module's name as `_`.
fn module(node: &YamlNode) -> Result<Located<String>> {
    let name = node.text();
    if !is_made_of(name, "-_") || name.starts_with('-') {
        return Err(error!("`{name}` is not the name of a kernel module").hint(
            "give the name alone, such as `br_netfilter`; options go in a file of /usr/lib/modprobe.d",
        ));
    }
    Ok(node.locate(name.replace('-', "_")))
}

fn user(name: &str, entry: &Entry, findings: &mut Findings) -> Option<HostUser> {
    let table = &entry.node;
    let groups = findings.items(table, "groups", |node| account_name(node.text()));
    Some(HostUser {
        uid: findings.field(table, "uid", |node| account_number(node.text())),
        home: findings.field(table, "home", |node| home(node.text())),
        groups: Vec::from_iter(BTreeSet::from_iter(groups)),
        name: findings.keep(account_name(name).at(&entry.key_at))?,
    })
}

fn account_name(name: &str) -> Result<String> {
    if !Access::is_account_name(name) {
        return Err(error!("`{name}` is not the name of a user or group")
            .hint("use at most 31 letters, digits, `-` and `_`, with a letter or `_` first"));
    }
    Ok(name.to_owned())
}

/// The kernel keeps the highest number of 16 bits, and that of 32, to mean "none".
fn account_number(text: &str) -> Result<u32> {
    match text.parse::<u32>() {
        Ok(number) if is_number(text) && number != 0xffff && number != u32::MAX => Ok(number),
        _ => Err(error!("`{text}` is not the number of a user or group")),
    }
}

fn account(node: &YamlNode) -> Result<String> {
    if is_number(node.text()) {
        return Ok(account_number(node.text())?.to_string());
    }
    account_name(node.text())
}

fn home(text: &str) -> Result<ImagePath> {
    if text.contains(':') {
        return Err(error!("/etc/passwd cannot hold a home with a `:`"));
    }
    absolute_path(text)
}

fn absolute_path(text: &str) -> Result<ImagePath> {
    if !text.starts_with('/') || text.contains(char::is_control) {
        return Err(error!("`{}` is not a path on a node", text.escape_debug())
            .hint("start it with `/`, and use no control characters"));
    }
    text.parse()
}

fn path_below(text: &str, roots: &[&str]) -> Result<ImagePath> {
    let path = absolute_path(text)?;
    let is_below = |root: &&str| path.below(root).is_some_and(|rest| !rest.is_empty());
    if !roots.iter().any(is_below) {
        return Err(error!("`{path}` is not below {}", alternatives(roots))
            .hint("what belongs in /usr or /opt goes in a source's `files`"));
    }
    if RESERVED.iter().any(|reserved| path.is_within(reserved)) {
        return Err(error!(
            "`{path}` is in a directory that the installer manages"
        ));
    }
    Ok(path)
}

fn access(table: &YamlNode, findings: &mut Findings) -> Access {
    Access {
        owner: findings.field(table, "owner", account),
        group: findings.field(table, "group", account),
        mode: findings.field(table, "mode", mode),
    }
}

fn directory(path: &str, entry: &Entry, findings: &mut Findings) -> Option<HostDirectory> {
    Some(HostDirectory {
        access: access(&entry.node, findings),
        path: findings.keep(path_below(path, &DIRECTORY_ROOTS).at(&entry.key_at))?,
    })
}

fn file(
    path: &str,
    entry: &Entry,
    placeholders: &PerArch<Placeholders>,
    findings: &mut Findings,
) -> Option<HostFile> {
    let table = &entry.node;
    if path.ends_with('/') {
        let error = error!("`{path}` is a directory, but the file needs a name");
        findings.add(error.at(&entry.key_at));
    }
    let local = findings.field(table, "path", |node| {
        let paths = placeholders
            .iter()
            .map(|(&arch, placeholders)| Ok((arch, placeholders.local_path(node)?)));
        Ok(HostContent::Local(paths.collect::<Result<_>>()?))
    });
    let text = table
        .get("content")
        .map(|node| HostContent::Text(node.text().to_owned()));
    Some(HostFile {
        access: access(table, findings),
        path: findings.keep(path_below(path, &FILE_ROOTS).at(&entry.key_at))?,
        content: local.or(text)?,
    })
}

/// Two keys may spell one path, and nothing can lie in a file.
fn refuse_overlaps(section: &HostSection, findings: &mut Findings) {
    let directories = section.directories.iter();
    let files = section.files.iter();
    let all = directories
        .map(|directory| (&directory.path, &directory.at, false))
        .chain(files.map(|file| (&file.path, &file.at, true)));
    let mut is_file_at = BTreeMap::new();
    for (path, at, is_file) in all.clone() {
        if is_file_at.insert(path, is_file).is_some() {
            findings.add(error!("`host` names `{path}` twice").at(at));
        }
    }
    for (path, at, _) in all {
        let is_file = |above: &ImagePath| is_file_at.get(above) == Some(&true);
        if let Some(file) = path.ancestors().find(is_file) {
            findings.add(error!("`{path}` lies in `{file}`, which is a file").at(at));
        }
    }
}
