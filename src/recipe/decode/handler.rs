//! Decodes the handlers and their RuntimeClasses.

use std::collections::BTreeMap;

use super::overhead;
use super::values::is_made_of;
use crate::image::tree::ImagePath;
use crate::recipe::findings::{Findings, suggestion};
use crate::recipe::model::{Handler, HandlerKind, RuntimeClass};
use crate::recipe::node::{Entry, Value, YamlNode};
use crate::recipe::runsc;
use crate::support::error::{Context, Located, Result, error};
use crate::support::names::{HandlerName, SourceName};

pub fn handlers(root: &YamlNode, findings: &mut Findings) -> Vec<Handler> {
    let sources: Vec<_> = root.entries_of("sources").map(|(name, _)| name).collect();
    let mut class_owners = BTreeMap::new();
    let mut handlers = Vec::new();
    for (name, entry) in root.entries_of("handlers") {
        let Some(handler) = handler(name, entry, &sources, findings) else {
            continue;
        };
        let class = &handler.runtime_class.name;
        if let Some(other) = class_owners.insert(class.clone(), name) {
            let at = class_name(&entry.node).map_or(&entry.key_at, |node| &node.at);
            findings.add(
                error!("the handlers `{other}` and `{name}` both have the RuntimeClass `{class}`")
                    .at(at)
                    .hint("give each its own `runtime_class`"),
            );
        }
        handlers.push(handler);
    }
    handlers
}

fn handler(
    name: &str,
    entry: &Entry,
    sources: &[&str],
    findings: &mut Findings,
) -> Option<Handler> {
    let table = &entry.node;
    let name: Option<HandlerName> = findings.keep(name.parse().at(&entry.key_at));
    let kind = findings.field(table, "type", kind);
    // A handler may also give options and flags where containerd's own configuration has them.
    let nested_options = table
        .get("containerd")
        .into_iter()
        .flat_map(|keys| keys.entries_of("options"));
    let mut options = unite(table.entries_of("options").chain(nested_options), findings);
    let nested_flags = match options.get("runsc_config") {
        Some(entry) if kind == Some(HandlerKind::Gvisor) && entry.node.map().is_some() => {
            options.remove("runsc_config")
        }
        _ => None,
    };
    let nested_flags = nested_flags
        .into_iter()
        .flat_map(|entry| entry.node.entries());
    let flags: BTreeMap<_, _> = unite(table.entries_of("flags").chain(nested_flags), findings)
        .into_iter()
        .map(|(flag, entry)| {
            (
                flag.to_owned(),
                entry.locate(runsc::respell(flag, entry.node.text())),
            )
        })
        .collect();
    let other_keys = table
        .entries_of("containerd")
        .filter(|(key, entry)| *key != "options" || entry.node.map().is_none());
    if !flags.is_empty() && !matches!(kind, None | Some(HandlerKind::Gvisor)) {
        findings.add(
            error!("`flags` are runsc's, so they need `type: gvisor`")
                .at(&table.entry("flags")?.key_at)
                .hint("pass settings to another shim with `options`"),
        );
    }
    let class_name = match class_name(table) {
        Some(node) => findings.keep(node.parse()),
        None => name.as_ref().and_then(|name| findings.keep(name.parse())),
    };
    let overhead = table
        .get("runtime_class")
        .map(|class| overhead::overhead(class, findings));
    Some(Handler {
        at: entry.key_at.clone(),
        source: findings.field(table, "source", |node| source(node, sources)),
        binary: findings.field(table, "binary", program),
        shim: findings.field(table, "shim", program),
        flags,
        options: toml_table(options, findings),
        containerd: toml_table(other_keys, findings),
        name: name?,
        kind: kind?,
        runtime_class: RuntimeClass {
            name: class_name?,
            overhead: overhead.unwrap_or_default(),
        },
    })
}

fn class_name(handler: &YamlNode) -> Option<&YamlNode> {
    let class = handler.get("runtime_class")?;
    class.map().map_or(Some(class), |_| class.get("name"))
}

fn kind(node: &YamlNode) -> Result<HandlerKind> {
    let text = node.text();
    let lower = text.to_ascii_lowercase();
    for (word, kind) in [("gvisor", HandlerKind::Gvisor), ("runc", HandlerKind::Runc)] {
        if lower == word || lower == kind.runtime_type() {
            return Ok(kind);
        }
    }
    // containerd names the shim after the last two parts.
    if text.contains('.') && text.split('.').all(|part| is_made_of(part, "-_")) {
        return Ok(HandlerKind::Other(text.to_owned()));
    }
    let hint = match lower.as_str() {
        "runsc" => "did you mean `gvisor`?",
        "crun" | "youki" => "use `type: runc`, and name the runtime with `binary`",
        _ => "use `gvisor`, `runc`, or a containerd runtime type such as `io.containerd.kata.v2`",
    };
    Err(error!("`{text}` is not a type of handler").hint(hint))
}

fn source(node: &YamlNode, sources: &[&str]) -> Result<Located<SourceName>> {
    let name = node.text();
    if sources.binary_search(&name).is_err() {
        let hint = match sources {
            [] => "add it under `sources`".to_owned(),
            _ => suggestion(name, sources.get(..50).unwrap_or(sources)),
        };
        return Err(error!("the recipe has no source `{name}`").hint(hint));
    }
    Ok(node.locate(node.parse()?))
}

fn program(node: &YamlNode) -> Result<Located<ImagePath>> {
    let text = node.text();
    if !text.starts_with('/') || text.ends_with('/') {
        return Err(error!("`{text}` is not the absolute path of a program")
            .hint("give its whole path on the node, such as `/usr/bin/crun`"));
    }
    Ok(node.locate(node.parse()?))
}

/// Collects the entries by key, and refuses a key that comes twice.
fn unite<'a>(
    entries: impl Iterator<Item = (&'a str, &'a Entry)>,
    findings: &mut Findings,
) -> BTreeMap<&'a str, &'a Entry> {
    let mut united = BTreeMap::new();
    for (key, entry) in entries {
        if let Some(earlier) = united.insert(key, entry) {
            let error = error!("the handler has `{key}` twice").at(&entry.key_at);
            findings.add(error.hint(format!(
                "keep either this one or that at {}",
                earlier.key_at
            )));
        }
    }
    united
}

fn toml_table<'a>(
    entries: impl IntoIterator<Item = (&'a str, &'a Entry)>,
    findings: &mut Findings,
) -> BTreeMap<String, Located<toml::Value>> {
    let decode = |(name, entry): (&str, &Entry)| {
        let mut value = findings.keep(toml_value(&entry.node))?;
        if ["pod_annotations", "container_annotations"].contains(&name) && value.is_str() {
            value = vec![value].into();
        }
        Some((name.to_owned(), entry.locate(value)))
    };
    entries.into_iter().filter_map(decode).collect()
}

fn toml_value(node: &YamlNode) -> Result<toml::Value> {
    match &node.value {
        Value::Scalar { text, quoted: true } => Ok(text.as_str().into()),
        Value::Scalar { text, .. } => Ok(plain_scalar(text)),
        Value::List(items) => items
            .iter()
            .map(toml_value)
            .collect::<Result<_>>()
            .map(toml::Value::Array),
        Value::Map(_) => node
            .entries()
            .map(|(key, entry)| Ok((key.to_owned(), toml_value(&entry.node)?)))
            .collect::<Result<_>>()
            .map(toml::Value::Table),
        Value::Blank | Value::Null => Err(error!("containerd's configuration has no `null`")
            .at(&node.at)
            .hint("remove this item")),
    }
}

/// A scalar becomes a number only if it reads back as typed, so that `1.10` and `007` stay text.
fn plain_scalar(text: &str) -> toml::Value {
    if let Ok(switch) = text.to_ascii_lowercase().parse::<bool>() {
        return switch.into();
    }
    match (text.parse::<i64>(), text.parse::<f64>()) {
        (Ok(integer), _) if integer.to_string() == text => integer.into(),
        (_, Ok(float)) if float.is_finite() && format!("{float:?}") == text => float.into(),
        _ => text.into(),
    }
}
