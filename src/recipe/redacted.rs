//! A recipe's text without the credentials that only fetching needs.

use super::node::{Value, YamlNode};
use super::yaml;
use crate::support::error::{Result, SourceText};
use crate::support::secrets::hidden_ranges;

/// Stars out the logins and query values in the sources' addresses and in comments.
/// What looks like one anywhere else may go into the image, and so it stays.
pub fn without_credentials(source: &SourceText) -> Result<String> {
    let meaning = texts_of(source)?;
    let mut clean = source.text.clone();
    for range in hidden_ranges(&source.text) {
        let mut trial = SourceText {
            path: source.path.clone(),
            text: clean.clone(),
        };
        let stars = "*".repeat(range.len());
        trial.text.replace_range(range, &stars);
        if texts_of(&trial).is_ok_and(|texts| texts == meaning) {
            clean = trial.text;
        }
    }
    Ok(clean)
}

/// Every key and value but the sources' addresses.
fn texts_of(source: &SourceText) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    collect(&yaml::parse(source)?, &[], &mut texts);
    Ok(texts)
}

/// Whether the value under these keys is the address of a source.
pub(super) fn is_address(keys: &[&str]) -> bool {
    matches!(
        keys,
        ["sources", _, "url" | "checksums"] | ["sources", _, "repository", "url"]
    )
}

fn collect(node: &YamlNode, keys: &[&str], texts: &mut Vec<String>) {
    match &node.value {
        _ if is_address(keys) => {}
        Value::Map(map) => {
            for (key, entry) in map {
                texts.push(key.clone());
                collect(&entry.node, &[keys, &[key]].concat(), texts);
            }
        }
        Value::List(items) => items.iter().for_each(|item| collect(item, keys, texts)),
        _ => texts.push(node.text().to_owned()),
    }
}
