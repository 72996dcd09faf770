//! Readers of the small values that many keys have.

use std::collections::BTreeSet;

use serde::de::{DeserializeOwned, value::StrDeserializer};

use crate::recipe::findings::Findings;
use crate::recipe::node::YamlNode;
use crate::support::error::{Located, Result, error};

/// The sorted values of a list that must not be empty.
pub fn set_of<T: Ord>(
    table: &YamlNode,
    key: &str,
    decode: impl FnMut(&YamlNode) -> Result<T>,
    findings: &mut Findings,
) -> Vec<T> {
    refuse_empty(table, key, findings);
    let set = BTreeSet::from_iter(findings.items(table, key, decode));
    set.into_iter().collect()
}

pub fn refuse_empty(table: &YamlNode, key: &str, findings: &mut Findings) {
    if let Some(entry) = table.entry(key)
        && table.items_of(key).is_empty()
    {
        let error = error!("`{key}` is an empty list").hint("give it an item, or remove it");
        findings.add(error.at(&entry.key_at));
    }
}

/// The variant that a fixed word names.
pub fn word<T: DeserializeOwned>(node: &YamlNode) -> Result<T> {
    let text = StrDeserializer::<serde::de::value::Error>::new(node.text());
    Ok(T::deserialize(text)?)
}

pub fn located_word<T: DeserializeOwned>(node: &YamlNode) -> Result<Located<T>> {
    Ok(node.locate(word(node)?))
}

pub fn switch(table: &YamlNode, key: &str) -> Option<Located<bool>> {
    table.get(key).map(|node| node.locate(node.is_true()))
}

/// Whether `text` is not empty, and has only ASCII letters, digits and `others`.
pub fn is_made_of(text: &str, others: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || others.contains(c);
    !text.is_empty() && text.chars().all(is_allowed)
}

pub fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
