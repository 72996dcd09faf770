//! Reads a chain of recipe files, and lays each over the one that it extends.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::findings::{Findings, fit_to_show};
use super::keys::{RECIPE, SCHEMA};
use super::local::local_path;
use super::node::{Map, Value, YamlNode};
use super::shape::{Key, Role, Shape};
use super::yaml;
use crate::support::error::{Context, Result, SourceText, error};
use crate::support::text;

pub const MAX_FILE_SIZE: u64 = 1 << 20;
pub const MAX_FILES: usize = 32;

/// The merged recipe, and its files from `path` to the last one that is extended.
pub fn read_merged(path: &Path) -> Result<(YamlNode, Vec<PathBuf>)> {
    let mut findings = Findings::default();
    let mut files = vec![path.to_owned()];
    let mut layers = vec![read(path, &mut findings)?];
    while let Some(named) = layers.last().and_then(|layer| layer.get("extends")) {
        if !matches!(named.value, Value::Scalar { .. }) {
            break;
        }
        let parent = read_parent(named, &mut files, &mut findings).at(&named.at);
        let Some(parent) = findings.keep(parent) else {
            break;
        };
        layers.push(parent);
    }
    findings.finish()?;
    Ok((merge_all(layers)?, files))
}

/// Merges a chain that was read before, from the named file to the last one that is extended.
pub fn merge_texts(files: &[Arc<SourceText>]) -> Result<YamlNode> {
    let mut findings = Findings::default();
    let layers = files
        .iter()
        .map(|file| parse(file, &mut findings))
        .collect::<Result<_>>()?;
    findings.finish()?;
    merge_all(layers)
}

fn merge_all(layers: Vec<YamlNode>) -> Result<YamlNode> {
    let merged = layers.into_iter().rev().reduce(|mut inherited, own| {
        merge(&RECIPE, &mut inherited, own);
        inherited
    });
    merged.ok_or_else(|| error!("there is no recipe"))
}

fn read_parent(
    named: &YamlNode,
    files: &mut Vec<PathBuf>,
    findings: &mut Findings,
) -> Result<YamlNode> {
    let path = local_path(named.text(), &named.at)?.resolved;
    let identity = fs::canonicalize(&path).ok();
    let is_same = |file: &PathBuf| fs::canonicalize(file).ok() == identity;
    let is_cycle = identity.is_some() && files.iter().any(is_same);
    files.push(path.clone());
    if is_cycle {
        let names: Vec<_> = files.iter().map(|file| file.to_string_lossy()).collect();
        return Err(
            error!("`extends` forms a cycle: {}", names.join(" -> ")).hint("remove one `extends`")
        );
    }
    if files.len() > MAX_FILES {
        return Err(error!(
            "`extends` chains more than the limit of {MAX_FILES} files"
        ));
    }
    read(&path, findings).map_err(|error| {
        if error.is_not_found() {
            error.hint("`extends` is relative to the directory of the file that names it")
        } else {
            error
        }
    })
}

fn read(path: &Path, findings: &mut Findings) -> Result<YamlNode> {
    if path.is_dir() {
        return Err(error!("{} is a directory", path.display()).hint("name the recipe's YAML file"));
    }
    parse(&text::read_file(path, MAX_FILE_SIZE)?, findings)
}

fn parse(source: &Arc<SourceText>, findings: &mut Findings) -> Result<YamlNode> {
    let mut root = yaml::parse(source).map_err(fit_to_show)?;
    // The schema is checked first, because every key of another schema would be reported as unknown.
    if let Some(schema) = root.get("schema")
        && schema.text() != SCHEMA
    {
        return Err(fit_to_show(
            error!("this nodegraft cannot read `schema: {}`", schema.text())
                .at(&schema.at)
                .hint(format!(
                    "write `schema: {SCHEMA}`, or use a newer nodegraft"
                )),
        ));
    }
    RECIPE.conform(&mut root, "", findings);
    Ok(root)
}

fn merge(shape: &Shape, inherited: &mut YamlNode, own: YamlNode) {
    inherited.at = own.at;
    match (&mut inherited.value, own.value) {
        (Value::Map(map), Value::Map(own)) => {
            if let Shape::Table(keys) = shape {
                drop_replaced(keys, map, &own);
            }
            for (name, entry) in own {
                let Some(known) = map.get_mut(&name) else {
                    map.insert(name, entry);
                    continue;
                };
                known.key_at = entry.key_at;
                let inner = shape.inner(&name).unwrap_or(&Shape::Any);
                merge(inner, &mut known.node, entry.node);
            }
        }
        (value, Value::Blank) => *value = Value::Null,
        (value, own) => *value = own,
    }
}

/// Drops the inherited keys that conflict with the file's own. A new kind replaces the old kind
/// and every key that described it.
fn drop_replaced(keys: &[Key], inherited: &mut Map, own: &Map) {
    let has = |map: &Map, key: &Key| map.get(key.name).is_some_and(|entry| entry.node.is_set());
    let kind = |map: &Map| {
        keys.iter()
            .position(|key| key.role == Role::Kind && has(map, key))
    };
    let changes_kind = matches!((kind(inherited), kind(own)), (Some(old), Some(new)) if old != new);
    for key in keys {
        if changes_kind && matches!(key.role, Role::Kind | Role::With(_)) {
            inherited.remove(key.name);
        }
        if has(own, key) {
            inherited.retain(|name, _| !key.replaces.contains(&name.as_str()));
        }
    }
}
