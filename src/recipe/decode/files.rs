//! Decodes a source's `files`, `exclude` and `modes`.

use super::placeholders::Placeholders;
use crate::image::tree::{ImagePath, Mode, PathPattern};
use crate::recipe::findings::Findings;
use crate::recipe::model::{Exclusion, FileOrigin, FileRule};
use crate::recipe::node::{Entry, Value, YamlNode};
use crate::support::error::{Context, Located, Result, error};

const CONFLICTS: [(&str, &str); 8] = [
    ("content", "from"),
    ("content", "link"),
    ("content", "unpack"),
    ("link", "from"),
    ("link", "unpack"),
    ("link", "mode"),
    ("content", "replace"),
    ("link", "replace"),
];

pub fn rule(
    table: &YamlNode,
    placeholders: &Placeholders,
    findings: &mut Findings,
) -> Option<Located<FileRule>> {
    for (one, other) in CONFLICTS {
        if let (Some(_), Some(entry)) = (table.get(one), table.entry(other)) {
            let error = error!("`{other}` does not go with `{one}`").at(&entry.key_at);
            findings.add(error.hint("remove one of the two, or start another entry with `-`"));
        }
    }
    let what = findings.keep(origin(table, placeholders));
    let mode = findings.field(table, "mode", mode);
    let (to, into_directory) = match table.get("to") {
        Some(node) => findings.keep(destination(table, node, placeholders).at(&node.at))?,
        None if table.get("unpack").is_some_and(YamlNode::is_true) => (ImagePath::root(), true),
        None => {
            let error = error!("this entry of `files` lacks the key `to`").at(&table.at);
            findings.add(error.hint("add `to`, the path in the image; a directory's ends in `/`"));
            return None;
        }
    };
    if let Some(entry) = table.entry("replace")
        && table.get("unpack").is_some_and(YamlNode::is_true)
    {
        let error = error!("`replace` does not go with `unpack: true`").at(&entry.key_at);
        findings.add(error.hint("remove one of the two"));
    }
    let pairs = table
        .get("replace")
        .and_then(YamlNode::map)
        .into_iter()
        .flatten();
    for (old, entry) in pairs.filter(|(_, entry)| matches!(entry.node.value, Value::Blank)) {
        let error = error!("`{old}` has no value").at(&entry.key_at);
        findings.add(error.hint("give the text that takes its place; `\"\"` deletes it"));
    }
    let replace = table
        .entries_of("replace")
        .map(|(old, new)| (old.to_owned(), new.node.text().to_owned()))
        .collect();
    let rule = FileRule {
        what: what?,
        to,
        into_directory,
        mode,
        replace,
    };
    let shown = table.get("from").or(table.get("to")).unwrap_or(table);
    Some(shown.locate(rule))
}

/// The path, and whether it is a directory.
fn destination(
    rule: &YamlNode,
    to: &YamlNode,
    placeholders: &Placeholders,
) -> Result<(ImagePath, bool)> {
    let text = placeholders.fill(to)?;
    if text.is_empty() {
        return Err(error!("`to` is empty").hint("give a path in the image"));
    }
    let path: ImagePath = text.parse()?;
    let is_directory = names_directory(&text) || path.is_root();
    if is_directory && makes_file(rule) {
        return Err(
            error!("`{text}` is a directory, but the new file needs a name")
                .hint("end `to` with the file's name"),
        );
    }
    Ok((path, is_directory))
}

fn names_directory(path: &str) -> bool {
    path.ends_with('/') || path.ends_with("/.")
}

/// Whether the source's own archive is unpacked. An entry of `files` that takes all of it may say no, too.
pub fn opens_source(source: &YamlNode) -> Result<bool> {
    let rules = source.items_of("files");
    let keeps_whole = |rule: &YamlNode| {
        let is_off = rule.get("unpack").is_some_and(|node| !node.is_true());
        is_off && rule.get("from").is_none() && !makes_file(rule)
    };
    let stated = source.get("unpack").map(YamlNode::is_true);
    let Some(whole) = rules.iter().find(|rule| keeps_whole(rule)) else {
        return Ok(stated.unwrap_or(true));
    };
    let picks = rules.iter().any(|rule| rule.get("from").is_some());
    if stated.unwrap_or(picks) {
        return Err(error!("one source cannot be both opened and kept whole")
            .at(&whole.at)
            .hint("give this entry a source of its own"));
    }
    Ok(false)
}

fn makes_file(rule: &YamlNode) -> bool {
    rule.get("content").or(rule.get("link")).is_some()
}

fn origin(table: &YamlNode, placeholders: &Placeholders) -> Result<FileOrigin> {
    // A blank key would count as absent, and the entry would then take the whole source.
    for key in ["from", "content", "link"] {
        if let Some(entry) = table.map().and_then(|map| map.get(key))
            && matches!(entry.node.value, Value::Blank)
        {
            return Err(error!("`{key}` has no value")
                .at(&entry.key_at)
                .hint("give it one, or remove it; an empty file is `content: \"\"`"));
        }
    }
    if let Some(node) = table.get("content") {
        return Ok(FileOrigin::Content(node.text().to_owned()));
    }
    if let Some(node) = table.get("link") {
        let target = placeholders.fill(node).and_then(|text| text.parse());
        return target.map(FileOrigin::Link).at(&node.at);
    }
    let from = match table.get("from") {
        Some(node) => glob(node, placeholders).at(&node.at)?,
        None => None,
    };
    let unpack = table.get("unpack").is_some_and(YamlNode::is_true);
    Ok(FileOrigin::Source { from, unpack })
}

/// Reads a `from` glob. `None` stands for the source's root.
fn glob(node: &YamlNode, placeholders: &Placeholders) -> Result<Option<String>> {
    let text = placeholders.fill(node)?;
    let path: ImagePath = text.parse()?;
    if path.is_root() {
        return Ok(None);
    }
    text.parse::<PathPattern>()?;
    let end = if names_directory(&text) { "/" } else { "" };
    Ok(Some(format!("{}{end}", path.relative())))
}

pub fn exclusion(node: &YamlNode, placeholders: &Placeholders) -> Result<Exclusion> {
    let text = placeholders.fill(node)?;
    if text.starts_with('!') {
        return Err(error!("`exclude` cannot take files back with `!`")
            .hint("narrow the other globs, or write `\\!` for a name that starts so"));
    }
    Ok(Exclusion {
        pattern: text.parse()?,
        names_image_path: text.starts_with('/'),
    })
}

pub fn modes(
    source: &YamlNode,
    placeholders: &Placeholders,
    findings: &mut Findings,
) -> Vec<(Located<PathPattern>, Mode)> {
    let decode = |(path, entry): (&str, &Entry)| {
        let pattern = placeholders.fill_text(path).and_then(|text| text.parse());
        let pattern = findings.keep(pattern.at(&entry.key_at));
        let mode = findings.keep(mode(&entry.node).at(&entry.node.at));
        Some((entry.locate(pattern?), mode?))
    };
    source.entries_of("modes").filter_map(decode).collect()
}

pub fn mode(node: &YamlNode) -> Result<Mode> {
    let text = node.text();
    let digits = text.strip_prefix("0o").unwrap_or(text);
    match u32::from_str_radix(digits, 8) {
        Ok(bits) if bits <= 0o7777 && digits.len() >= 3 && super::values::is_number(digits) => {
            Ok(Mode::new(bits))
        }
        _ => Err(error!("`{text}` is not a mode")
            .hint("give three or four octal digits, such as `0644` or `0755`")),
    }
}
