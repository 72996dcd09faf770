//! Decodes a source's `files`.

use super::placeholders::Placeholders;
use crate::error::{Context, Located, Result, error};
use crate::recipe::findings::Findings;
use crate::recipe::model::{FileOrigin, FileRule};
use crate::recipe::node::Node;
use crate::tree::{ImagePath, Mode};

const CONFLICTS: [(&str, &str); 6] = [
    ("content", "from"),
    ("content", "link"),
    ("content", "unpack"),
    ("link", "from"),
    ("link", "unpack"),
    ("link", "mode"),
];

pub fn rule(
    table: &Node,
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
    let (to, into_folder) = findings.field(table, "to", |node| {
        let text = placeholders.fill(node)?;
        if text.is_empty() {
            return Err(error!("`to` is empty").hint("give a path in the image"));
        }
        let to: ImagePath = text.parse()?;
        let into_folder = text.ends_with('/') || text.ends_with("/.") || to.is_root();
        if into_folder && makes_file(table) {
            return Err(error!("`{text}` is a folder, but the new file needs a name")
                .hint("end `to` with the file's name"));
        }
        Ok((to, into_folder))
    })?;
    let rule = FileRule {
        what: what?,
        to,
        into_folder,
        mode,
    };
    let shown = table.get("from").or(table.get("to"))?;
    Some(shown.locate(rule))
}

/// Whether the source's own archive is opened: an entry that takes all of it may say no, too.
pub fn opens_source(source: &Node) -> Result<bool> {
    let rules = source.items_of("files");
    let keeps_whole = |rule: &Node| {
        let is_off = rule.get("unpack").is_some_and(|node| !node.is_true());
        is_off && rule.get("from").is_none() && !makes_file(rule)
    };
    let stated = source.get("unpack").map(Node::is_true);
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

fn makes_file(rule: &Node) -> bool {
    rule.get("content").or(rule.get("link")).is_some()
}

fn origin(table: &Node, placeholders: &Placeholders) -> Result<FileOrigin> {
    // Left out, these would turn the entry into one that takes the whole source.
    for key in ["from", "content", "link"] {
        if let Some(entry) = table.map().and_then(|map| map.get(key))
            && matches!(entry.node.value, crate::recipe::node::Value::Blank)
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
    let unpack = table.get("unpack").is_some_and(Node::is_true);
    Ok(FileOrigin::Source { from, unpack })
}

/// `None` for the source's root.
fn glob(node: &Node, placeholders: &Placeholders) -> Result<Option<String>> {
    let text = placeholders.fill(node)?;
    let path: ImagePath = text.parse()?;
    globset::Glob::new(path.relative()).map_err(|cause| {
        error!("`{text}` is not a valid glob: {}", cause.kind())
            .hint("put a `\\` before a `[` or `{` that is part of a name")
    })?;
    Ok((!path.is_root()).then(|| path.relative().to_owned()))
}

fn mode(node: &Node) -> Result<Mode> {
    let text = node.text();
    let digits = text.strip_prefix("0o").unwrap_or(text);
    match u32::from_str_radix(digits, 8) {
        Ok(bits) if bits <= 0o7777 && digits.len() >= 3 && super::is_number(digits) => {
            Ok(Mode::new(bits))
        }
        _ => Err(error!("`{text}` is not a mode")
            .hint("give three or four octal digits, such as `0644` or `0755`")),
    }
}
