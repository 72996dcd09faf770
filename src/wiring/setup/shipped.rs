//! What the sysusers.d, tmpfiles.d, modules-load.d, sysctl.d and udev files of an image ask for.

use super::configuration::sysctl_path;
use super::steps::{Steps, is_in_etc};
use crate::image::tree::{ImagePath, Tree, View};
use crate::support::error::Result;

/// systemd's programs look in these directories. `etc` and `host.files` can bring files to the first.
const SEARCHED: [&str; 3] = ["/etc", "/usr/local/lib", "/usr/lib"];
const MAX_FILE_SIZE: u64 = 16 << 20;
/// The types of tmpfiles.d lines that create a directory, and those that create something else.
const MAKE_A_DIRECTORY: &str = "dDvqQ";
const MAKE_A_FILE: &str = "fFLCp";

pub enum Account {
    User(String),
    Group(String),
    Member { user: String, group: String },
}

struct ShippedFile {
    path: ImagePath,
    /// The lines that are neither blank nor comments.
    lines: Vec<String>,
}

/// A link that leads out of the image, as one to `/dev/null` does, counts as an empty file.
fn files(
    root: &dyn View,
    tops: &[&'static str],
    directory: &str,
    suffix: &str,
) -> Result<Vec<ShippedFile>> {
    let mut found = Vec::new();
    for &top in tops {
        for path in root.list(&ImagePath::fixed(top).join(directory)?)? {
            let name = path.name();
            if !name.ends_with(suffix) || name.starts_with(['.', '-']) {
                continue;
            }
            let bytes = root.read(&path, MAX_FILE_SIZE)?.unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes);
            let lines = text.lines().map(str::trim);
            let lines = lines.filter(|line| !line.is_empty() && !line.starts_with(['#', ';']));
            let lines = lines.map(str::to_owned).collect();
            found.push(ShippedFile { path, lines });
        }
    }
    found.sort_by(|one, other| one.path.name().cmp(other.path.name()));
    Ok(found)
}

/// The first three fields of a line, without their quotes.
fn fields(line: &str) -> [String; 3] {
    let mut letters = line.chars().peekable();
    std::array::from_fn(|_| {
        let (mut field, mut quote) = (String::new(), None);
        while letters.next_if(char::is_ascii_whitespace).is_some() {}
        while let Some(letter) = letters.next() {
            match (letter, quote) {
                ('\\', _) => field.extend(letters.next()),
                ('"' | '\'', None) => quote = Some(letter),
                (' ' | '\t', None) => break,
                _ if quote == Some(letter) => quote = None,
                _ => field.push(letter),
            }
        }
        field
    })
}

/// The accounts that a root's sysusers.d files create.
pub fn accounts(root: &dyn View) -> Result<Vec<Account>> {
    let files = files(root, &SEARCHED, "sysusers.d", ".conf")?;
    let lines = files.iter().flat_map(|file| &file.lines);
    Ok(lines.filter_map(|line| account(line)).collect())
}

fn account(line: &str) -> Option<Account> {
    let [kind, name, group] = fields(line);
    match kind.as_str() {
        _ if name.contains('%') => None,
        "u" | "u!" => Some(Account::User(name)),
        "g" => Some(Account::Group(name)),
        "m" => Some(Account::Member { user: name, group }),
        _ => None,
    }
}

pub fn add_steps(tree: &Tree, steps: &mut Steps) -> Result<()> {
    // Files are put in /etc only once their owners exist, which is too late for one in sysusers.d.
    for file in files(tree, &SEARCHED[1..], "sysusers.d", ".conf")? {
        steps.add("sysusers", &[file.path.name()]);
        for line in &file.lines {
            add_account(line, steps);
        }
    }
    for file in files(tree, &SEARCHED, "tmpfiles.d", ".conf")? {
        steps.add("tmpfiles", &[file.path.name()]);
    }
    for line in tmpfiles_lines(tree)? {
        add_created_path(&line, steps);
    }
    for file in files(tree, &SEARCHED, "modules-load.d", ".conf")? {
        steps.add("modules-load", &[file.path.name()]);
    }
    for file in files(tree, &SEARCHED, "sysctl.d", ".conf")? {
        for (name, _) in file.lines.iter().filter_map(|line| line.split_once('=')) {
            steps.add("sets", &[&sysctl_path(name.trim_start_matches('-').trim())]);
        }
    }
    for file in files(tree, &SEARCHED, "udev/rules.d", ".rules")? {
        steps.add("rules", &[file.path.name()]);
        let rules = file.lines.iter();
        let mut matches: Vec<_> = rules.flat_map(|rule| device_matches(rule)).collect();
        if matches.is_empty() && !file.lines.is_empty() {
            matches.push(("subsystem", "*"));
        }
        for (kind, pattern) in matches {
            steps.add(kind, &[pattern]);
        }
    }
    Ok(())
}

fn add_account(line: &str, steps: &mut Steps) {
    let mut add = |fields: &[&str]| {
        // The recipe's own accounts have their steps already.
        if !steps.has("account", &[&["fault"], fields].concat()) {
            steps.add("account", &[&["warning"], fields].concat());
        }
    };
    match account(line) {
        Some(Account::User(name)) => add(&["user", &name]),
        Some(Account::Group(name)) => add(&["group", &name]),
        Some(Account::Member { user, group }) => add(&["member", &user, &group]),
        None => {}
    }
}

/// A line of a tmpfiles.d file.
pub struct TmpfilesLine {
    pub file: ImagePath,
    /// The line's type, with its modifiers.
    pub kind: String,
    pub path: ImagePath,
}

impl TmpfilesLine {
    fn is_one_of(&self, types: &str) -> bool {
        self.kind.starts_with(|first| types.contains(first))
    }

    pub fn creates(&self) -> bool {
        self.is_one_of(MAKE_A_DIRECTORY) || self.is_one_of(MAKE_A_FILE)
    }

    /// Whether the line writes over, or deletes, what is at its path. A stale lock file, such as those
    /// that Debian's `passwd` clears at boot, is no loss.
    pub fn destroys(&self) -> bool {
        if self.is_one_of("r") && self.path.name().ends_with(".lock") {
            return false;
        }
        let is_forced = self.is_one_of("fLpcb") && self.kind.contains('+');
        is_forced || self.is_one_of("DFRrw") || self.kind.contains('=')
    }
}

pub fn tmpfiles_lines(tree: &Tree) -> Result<Vec<TmpfilesLine>> {
    let mut found = Vec::new();
    for file in files(tree, &SEARCHED, "tmpfiles.d", ".conf")? {
        for [kind, path, _] in file.lines.iter().map(|line| fields(line)) {
            if let Ok(path) = path.parse() {
                let file = file.path.clone();
                found.push(TmpfilesLine { file, kind, path });
            }
        }
    }
    Ok(found)
}

/// Only the node could fill in a specifier, so what a path with one creates is not followed.
fn add_created_path(line: &TmpfilesLine, steps: &mut Steps) {
    let path = &line.path;
    if !is_in_etc(path) || path.as_str().contains('%') {
        return;
    }
    if line.is_one_of(MAKE_A_DIRECTORY) {
        steps.add_parents(path.ancestors().chain([path.clone()]));
    } else if line.is_one_of(MAKE_A_FILE) {
        steps.add_parents(path.ancestors());
        steps.add("creates", &[path.as_str()]);
    }
}

/// The subsystems and devices that a rule names, each with its kind of step. `!=` counts too, since
/// `SUBSYSTEM!="x"` usually skips the rest of a file for all but `x`.
fn device_matches(rule: &str) -> Vec<(&'static str, &str)> {
    let mut matches = Vec::new();
    for term in rule.split(',') {
        let Some((key, patterns)) = term.split_once("==").or_else(|| term.split_once("!=")) else {
            continue;
        };
        let kind = match key.trim() {
            "SUBSYSTEM" => "subsystem",
            "KERNEL" => "device",
            _ => continue,
        };
        let patterns = patterns.split('"').nth(1).unwrap_or_default();
        matches.extend(patterns.split('|').map(|pattern| (kind, pattern)));
    }
    matches
}
