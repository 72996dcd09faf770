//! The drop-ins' settings and the registries' mirrors, read back from the composer's instructions.

use serde_json::Value;

use super::change::{self, Change, Facts};
use crate::extension::audit::files::Listing;
use crate::extension::manifest::DATA_ROOT;
use crate::image::tree::ImagePath;
use crate::support::secrets::is_secret_parameter;
use crate::target::containerd_keys::Schema;

pub fn is_instructions(path: &ImagePath) -> bool {
    path.is_within(DATA_ROOT) && path.name().starts_with("containerd.")
}

/// A setting has a name in each schema, and is shown under the oldest.
pub fn changes(old: &Listing, new: &Listing) -> Vec<Change> {
    let mut all: Vec<Change> = Vec::new();
    for schema in Schema::ALL {
        let mut changes = change::changes(&settings(old, schema), &settings(new, schema));
        let is_same =
            |a: &Change, b: &Change| (last_key(a), &a.from, &a.to) == (last_key(b), &b.from, &b.to);
        changes.retain(|change| !all.iter().any(|known| is_same(known, change)));
        all.extend(changes);
    }
    for change in all.iter_mut().filter(|change| is_secret(change)) {
        change.hide();
    }
    all
}

fn last_key(change: &Change) -> &str {
    change.name.rsplit('.').next().unwrap_or_default()
}

fn is_secret(change: &Change) -> bool {
    // Any variable or argument of a stream processor may be a password.
    let key = last_key(change);
    is_secret_parameter(key) || matches!(key, "env" | "args") || change.name.contains(".headers.")
}

fn settings(listing: &Listing, schema: Schema) -> Facts {
    let name = format!("containerd.{schema}");
    let mut facts = Facts::new();
    for (_, bytes) in listing.kept.iter().filter(|(path, _)| path.name() == name) {
        for line in String::from_utf8_lossy(bytes).lines() {
            let Some((verb, pair)) = line.split_once(' ') else {
                continue;
            };
            match (verb, pair.split_once(" = ")) {
                ("set", Some((key, value))) => {
                    facts.insert(key.to_owned(), value.into());
                }
                ("append", Some((key, value))) => append(&mut facts, key.to_owned(), value),
                ("mirror", _) => {
                    if let Some((registry, address)) = pair.split_once(' ') {
                        append(
                            &mut facts,
                            format!("registries.{registry}.mirrors"),
                            address,
                        );
                    }
                }
                _ => {}
            }
        }
    }
    facts
}

fn append(facts: &mut Facts, key: String, item: &str) {
    if let Value::Array(items) = facts.entry(key).or_insert(Value::Array(Vec::new())) {
        items.push(item.into());
    }
}
