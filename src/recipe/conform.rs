//! Validates a file's values against the table of keys.

use std::mem;

use super::findings::{Findings, alternatives, suggestion};
use super::keys::RECIPE;
use super::node::{Map, Value, YamlNode};
use super::shape::{FALSE_WORDS, Key, Role, Shape, TRUE_WORDS, kinds};
use super::yaml::repeated;
use crate::support::error::{Context, Error, Location, Result, error};

impl Shape {
    /// Checks one file's value, which may be incomplete, and normalizes its spelling.
    pub fn conform(&self, node: &mut YamlNode, path: &str, findings: &mut Findings) {
        match (self, &mut node.value) {
            (_, Value::Blank | Value::Null)
            | (Self::Any, _)
            | (Self::Text(_), Value::Scalar { .. }) => {}
            (Self::Word(words), Value::Scalar { text, .. }) => {
                text_or_report(word(text, words, path).at(&node.at), text, findings);
            }
            (Self::Switch, Value::Scalar { text, .. }) => {
                text_or_report(switch(text, path).at(&node.at), text, findings);
            }
            (Self::List(shape), Value::List(items)) => {
                for item in items {
                    if !item.is_set() {
                        findings.add(error!("an item of `{path}` is empty").at(&item.at));
                    }
                    shape.conform(item, path, findings);
                }
            }
            (Self::List(shape), _) => {
                shape.conform(node, path, findings);
                node.value = Value::List(vec![node.clone()]);
            }
            (Self::Map(spell, shape), Value::Map(map)) => {
                respell_keys(map, *spell, findings);
                for (name, entry) in map {
                    shape.conform(&mut entry.node, &join(path, name), findings);
                }
            }
            (Self::Table(keys), Value::Map(map)) => {
                for (name, entry) in map {
                    match self.inner(name) {
                        _ if findings.is_cut_short() => return,
                        Some(shape) => shape.conform(&mut entry.node, &join(path, name), findings),
                        None => findings.add(unknown_key(name, path, keys).at(&entry.key_at)),
                    }
                }
            }
            (Self::Either(shape, _), Value::Scalar { .. })
            | (Self::Either(_, shape), Value::Map(_)) => shape.conform(node, path, findings),
            _ => findings.add(self.mismatch(node, path).at(&node.at)),
        }
    }

    fn mismatch(&self, node: &YamlNode, path: &str) -> Error {
        let found = match node.value {
            Value::List(_) => "a list",
            Value::Map(_) => "a map",
            _ => "a single value",
        };
        let (expected, hint) = match self {
            Self::Table(keys) => {
                let names: Vec<_> = keys.iter().map(|key| key.name).collect();
                let names = alternatives(&names);
                ("a map", format!("write `KEY: VALUE` lines with {names}"))
            }
            Self::Map(..) => ("a map", "write `NAME: VALUE` lines, with no `-`".into()),
            Self::Either(..) => ("a single value or a map", "remove the list".into()),
            _ => (
                "a single value",
                "give one value; put quotes around text that has `: ` or starts with `{` or `[`"
                    .into(),
            ),
        };
        error!("{} must be {expected}, not {found}", describe(path)).hint(hint)
    }

    /// Checks that the merged value, which was named `at`, has the keys that it needs.
    pub fn require(&self, node: &YamlNode, at: &Location, path: &str, findings: &mut Findings) {
        match (self, &node.value) {
            (Self::List(shape), Value::List(items)) => {
                for item in items {
                    shape.require(item, &item.at, path, findings);
                }
            }
            (Self::Table(keys), Value::Map(_)) => require_keys(keys, node, at, path, findings),
            (Self::Either(_, shape), _) => return shape.require(node, at, path, findings),
            _ => {}
        }
        for (name, entry) in node.map().into_iter().flatten() {
            let path = join(path, name);
            if matches!((self, &entry.node.value), (Self::Map(..), Value::Blank)) {
                let error = error!("`{path}` has no value").hint("give it one, or remove it");
                findings.add(error.at(&entry.key_at));
            } else if let Some(shape) = self.inner(name) {
                shape.require(&entry.node, &entry.key_at, &path, findings);
            }
        }
    }
}

fn require_keys(
    keys: &[Key],
    table: &YamlNode,
    at: &Location,
    path: &str,
    findings: &mut Findings,
) {
    let subject = describe(path);
    let kinds = kinds(keys);
    let one_of = alternatives(&kinds);
    let mut given = kinds
        .iter()
        .filter_map(|kind| Some((*kind, table.entry(kind)?)));
    let kind = match (given.next(), given.next()) {
        (Some((kind, _)), None) => Some(kind),
        (Some((first, _)), Some((second, entry))) => {
            let error = error!("{subject} has both `{first}` and `{second}`");
            findings.add(
                error
                    .at(&entry.key_at)
                    .hint(format!("give only one of {one_of}")),
            );
            None
        }
        _ if kinds.is_empty() => None,
        _ if gives_all_its_files(table) => Some("files"),
        _ => {
            findings.add(error!("{subject} needs one of {one_of}").at(at));
            None
        }
    };
    for key in keys {
        let name = key.name;
        match (key.role, table.entry(name), kind) {
            (Role::Required, None, _) => findings.add(
                error!("{subject} lacks the key `{name}`")
                    .at(at)
                    .hint(format!("add `{name}`. {}", key.doc)),
            ),
            (Role::With(kinds), Some(entry), Some(kind)) if !kinds.contains(&kind) => findings.add(
                error!("`{name}` does not go with `{kind}`")
                    .at(&entry.key_at)
                    .hint(format!("remove it: it is for {}", alternatives(kinds))),
            ),
            _ => {}
        }
    }
}

/// A source whose `files` all have `content` or `link` reads nothing, and so needs no kind.
fn gives_all_its_files(table: &YamlNode) -> bool {
    let is_given = |rule: &YamlNode| rule.get("content").or(rule.get("link")).is_some();
    let rules = table.items_of("files");
    !rules.is_empty() && rules.iter().all(is_given)
}

fn respell_keys(map: &mut Map, spell: fn(&str) -> Result<String>, findings: &mut Findings) {
    for (written, entry) in mem::take(map) {
        let Some(name) = findings.keep(spell(&written).at(&entry.key_at)) else {
            continue;
        };
        if let Some(other) = map.get(&name) {
            findings.add(repeated(&name, &other.key_at, &entry.key_at));
        }
        map.insert(name, entry);
    }
}

fn text_or_report(spelling: Result<&str>, text: &mut String, findings: &mut Findings) {
    if let Some(spelling) = findings.keep(spelling) {
        *text = spelling.to_owned();
    }
}

fn word(text: &str, words: &[&'static str], path: &str) -> Result<&'static str> {
    let found = words.iter().find(|word| word.eq_ignore_ascii_case(text));
    found
        .copied()
        .ok_or_else(|| error!("`{path}` cannot be `{text}`").hint(suggestion(text, words)))
}

fn switch(text: &str, path: &str) -> Result<&'static str> {
    match text.to_ascii_lowercase().as_str() {
        lower if TRUE_WORDS.contains(&lower) => Ok("true"),
        lower if FALSE_WORDS.contains(&lower) => Ok("false"),
        _ => Err(error!("`{path}` cannot be `{text}`").hint("use `true` or `false`")),
    }
}

fn unknown_key(name: &str, path: &str, keys: &[Key]) -> Error {
    let names: Vec<_> = keys.iter().map(|key| key.name).collect();
    let is_top_level = || RECIPE.inner(name).is_some();
    let hint = match name.split_once([':', '=']) {
        Some((key, _)) if names.contains(&key.trim()) => {
            "write `KEY: VALUE`, with a space after the colon".to_owned()
        }
        _ if is_top_level() => format!("`{name}` belongs at the top level, with no indentation"),
        _ => suggestion(name, &names),
    };
    error!("unknown key `{name}` in {}", describe(path)).hint(hint)
}

fn join(path: &str, name: &str) -> String {
    match path {
        "" => name.to_owned(),
        _ => format!("{path}.{name}"),
    }
}

fn describe(path: &str) -> String {
    match path {
        "" => "the recipe".to_owned(),
        _ => format!("`{path}`"),
    }
}
