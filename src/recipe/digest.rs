//! The digest by which a provenance names its recipe.

use serde_json::Value as Json;

use super::node::{Value, YamlNode};
use super::redacted::is_address;
use crate::remote::net;
use crate::support::digest::Sha256;
use crate::support::secrets::redact;

/// The digest of the merged recipe as JSON with sorted keys. Comments, layout and the split into files
/// are not in it, and neither are the credentials that a bundle leaves behind.
pub fn of(root: &YamlNode) -> Sha256 {
    Sha256::of(canonical(root, &[]).to_string())
}

fn canonical(node: &YamlNode, keys: &[&str]) -> Json {
    match &node.value {
        Value::Map(map) => {
            // Only an output means something by being named with no value.
            let entries = map.iter().filter(|(key, entry)| match keys {
                [] if *key == "extends" => false,
                ["outputs"] => true,
                _ => entry.node.is_set(),
            });
            let canonical_entries = entries.map(|(key, entry)| {
                (
                    key.clone(),
                    canonical(&entry.node, &[keys, &[key]].concat()),
                )
            });
            Json::Object(canonical_entries.collect())
        }
        Value::List(items) => items.iter().map(|item| canonical(item, keys)).collect(),
        Value::Scalar { text, .. } if is_address(keys) => net::public_text(&redact(text)).into(),
        Value::Scalar { text, quoted: true } if has_types(keys) && reads_as_other_type(text) => {
            serde_json::json!({"text": text})
        }
        Value::Scalar { text, .. } => text.as_str().into(),
        Value::Blank => true.into(),
        Value::Null => Json::Null,
    }
}

/// These values go into TOML, where `"1"` and `1` differ.
fn has_types(keys: &[&str]) -> bool {
    matches!(keys, ["handlers", _, "options" | "containerd", ..])
}

fn reads_as_other_type(text: &str) -> bool {
    text.to_ascii_lowercase().parse::<bool>().is_ok() || text.parse::<f64>().is_ok()
}
