//! One difference between two subjects.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;

use crate::support::arch::Arch;
use crate::support::secrets::redact;

/// Named values, which are compared name by name.
pub type Facts = BTreeMap<String, Value>;

#[derive(PartialEq, Serialize)]
pub struct Change {
    pub change: ChangeKind,
    pub name: String,
    /// Only the change of a file has an architecture.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arch: Option<Arch>,
    pub from: Option<Value>,
    pub to: Option<Value>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    Added,
    Removed,
    Changed,
}

impl Change {
    pub(super) fn new(name: &str, from: Option<Value>, to: Option<Value>) -> Self {
        let change = match (&from, &to) {
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Removed,
            _ => ChangeKind::Changed,
        };
        Self {
            change,
            name: name.to_owned(),
            arch: None,
            from: from.map(without_credentials),
            to: to.map(without_credentials),
        }
    }

    /// Keeps that the value has changed, but not what it is.
    pub(super) fn hide(&mut self) {
        for value in self.from.iter_mut().chain(&mut self.to) {
            *value = "(hidden)".into();
        }
    }

    pub fn summary(&self) -> String {
        let arch = self.arch.map(|arch| format!(" for {arch}"));
        let verb = match self.change {
            ChangeKind::Added => "is new",
            ChangeKind::Removed => "is missing",
            ChangeKind::Changed => "differs",
        };
        format!("{}{} {verb}", self.name, arch.unwrap_or_default())
    }
}

fn without_credentials(value: Value) -> Value {
    match value {
        Value::String(text) => redact(&text).into(),
        Value::Array(items) => items.into_iter().map(without_credentials).collect(),
        other => other,
    }
}

pub fn changes(old: &Facts, new: &Facts) -> Vec<Change> {
    let names = BTreeSet::from_iter(old.keys().chain(new.keys())).into_iter();
    names
        .filter(|name| old.get(*name) != new.get(*name))
        .map(|name| Change::new(name, old.get(name).cloned(), new.get(name).cloned()))
        .collect()
}
