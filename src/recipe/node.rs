//! A YAML value that knows where it was written, with its scalars as typed.

use std::collections::BTreeMap;
use std::str::FromStr;

use crate::support::error::{Context, Error, Located, Location, Result};

#[derive(Clone, Debug)]
pub struct YamlNode {
    pub value: Value,
    pub at: Location,
}

#[derive(Clone, Debug)]
pub enum Value {
    /// The key has nothing after it. Unlike `null`, this may be an oversight.
    Blank,
    Null,
    Scalar {
        text: String,
        quoted: bool,
    },
    List(Vec<YamlNode>),
    Map(Map),
}

pub type Map = BTreeMap<String, Entry>;

#[derive(Clone, Debug)]
pub struct Entry {
    pub key_at: Location,
    pub node: YamlNode,
}

/// The accessors give an empty result for a value of another shape, which `shape` has reported.
impl YamlNode {
    pub fn is_set(&self) -> bool {
        !matches!(self.value, Value::Blank | Value::Null)
    }

    pub fn map(&self) -> Option<&Map> {
        match &self.value {
            Value::Map(map) => Some(map),
            _ => None,
        }
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.map()?.get(key).filter(|entry| entry.node.is_set())
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entry(key).map(|entry| &entry.node)
    }

    /// The entries that are set, in order of key.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &Entry)> {
        let all = self.map().into_iter().flatten();
        all.filter(|(_, entry)| entry.node.is_set())
            .map(|(key, entry)| (key.as_str(), entry))
    }

    /// The entries of the map under `key`.
    pub fn entries_of(&self, key: &str) -> impl Iterator<Item = (&str, &Entry)> {
        self.get(key).into_iter().flat_map(Self::entries)
    }

    /// The items of the list under `key`.
    pub fn items_of(&self, key: &str) -> &[Self] {
        match self.get(key).map(|node| &node.value) {
            Some(Value::List(items)) => items,
            _ => &[],
        }
    }

    pub fn text(&self) -> &str {
        match &self.value {
            Value::Scalar { text, .. } => text,
            _ => "",
        }
    }

    /// Reads a switch, which `shape` has normalized to `true` or `false`.
    pub fn is_true(&self) -> bool {
        self.text() == "true"
    }

    pub fn parse<T: FromStr<Err = Error>>(&self) -> Result<T> {
        self.text().parse().at(&self.at)
    }

    pub fn locate<T>(&self, value: T) -> Located<T> {
        let at = self.at.clone();
        Located { value, at }
    }
}

impl Entry {
    /// Gives `value` the location of the entry's key.
    pub fn locate<T>(&self, value: T) -> Located<T> {
        let at = self.key_at.clone();
        Located { value, at }
    }
}
