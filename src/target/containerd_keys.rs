//! What containerd's keys are called in each schema of its configuration.

use std::fmt;
use std::sync::LazyLock;

use toml::Value;

use super::version::DottedVersion;

pub const CRI: &str = "io.containerd.grpc.v1.cri";
pub const RUNTIME: &str = "io.containerd.cri.v1.runtime";
pub const IMAGES: &str = "io.containerd.cri.v1.images";

/// A configuration's `version`, among those that containerd prints.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Schema {
    V2,
    V3,
    V4,
}

impl Schema {
    pub const ALL: [Self; 3] = [Self::V2, Self::V3, Self::V4];

    /// The plugin that holds the handlers.
    pub fn runtime_plugin(self) -> &'static str {
        if self == Self::V2 { CRI } else { RUNTIME }
    }

    /// The releases of containerd that print this schema.
    pub fn releases(self) -> &'static str {
        match self {
            Self::V2 => "containerd 1.x",
            Self::V3 => "containerd 2.x",
            Self::V4 => "containerd 2.3 and later",
        }
    }
}

impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (*self as u8 + 2).fmt(f)
    }
}

/// The kind of value that a key takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueType {
    String,
    Strings,
    Boolean,
    Integer,
    Number,
    Duration,
    Any,
}

impl ValueType {
    fn named(name: &str) -> Self {
        match name {
            "string" => Self::String,
            "strings" => Self::Strings,
            "boolean" => Self::Boolean,
            "integer" => Self::Integer,
            "number" => Self::Number,
            "duration" => Self::Duration,
            _ => Self::Any,
        }
    }

    pub fn admits(self, value: &Value) -> bool {
        match self {
            Self::String => value.is_str(),
            Self::Strings => value
                .as_array()
                .is_some_and(|items| items.iter().all(Value::is_str)),
            Self::Boolean => value.is_bool(),
            Self::Integer => value.is_integer(),
            Self::Number => value.is_float() || value.is_integer(),
            Self::Duration => value.as_str().is_some_and(is_duration),
            Self::Any => true,
        }
    }
}

impl fmt::Display for ValueType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::String => "a string",
            Self::Strings => "a list of strings",
            Self::Boolean => "true or false",
            Self::Integer => "a whole number",
            Self::Number => "a number",
            Self::Duration => "a duration such as \"1m30s\"",
            Self::Any => "any value",
        })
    }
}

/// Whether Go reads the text as a duration. containerd takes an empty text for its default.
fn is_duration(text: &str) -> bool {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let text = text.strip_prefix(['+', '-']).unwrap_or(text);
    let mut units = text.split(is_numeric).filter(|unit| !unit.is_empty());
    let is_unit = |unit| ["ns", "us", "µs", "ms", "s", "m", "h"].contains(&unit);
    matches!(text, "" | "0")
        || (text.starts_with(is_numeric) && !text.ends_with(is_numeric) && units.all(is_unit))
}

/// One setting, under its name in each schema that has it.
#[derive(Debug)]
pub struct ContainerdKey {
    patterns: [Option<Vec<String>>; 3],
    pub value_type: ValueType,
    /// For a key that came late, the first release of each series that has it. Every later series has it too.
    pub since: Vec<DottedVersion>,
}

static KEYS: LazyLock<Vec<ContainerdKey>> = LazyLock::new(|| {
    let mut keys = Vec::new();
    let mut tables = Vec::new();
    for line in include_str!("containerd_keys.txt").lines() {
        let mut words = line.split_whitespace();
        if !line.starts_with(' ') {
            tables = words.collect();
            continue;
        }
        let mut head = words.next().unwrap_or_default().split(['@', ',']);
        let value_type = ValueType::named(head.next().unwrap_or_default());
        let since: Vec<_> = head.filter_map(|version| version.parse().ok()).collect();
        for names in words {
            let names: Vec<_> = names.split('>').collect();
            let patterns = Schema::ALL
                .map(|schema| pattern(column(&tables, schema)?, column(&names, schema)?));
            keys.push(ContainerdKey {
                patterns,
                value_type,
                since: since.clone(),
            });
        }
    }
    keys
});

/// The word that a line of the table has for `schema`. A line's last word also stands for later schemas.
fn column<'a>(words: &[&'a str], schema: Schema) -> Option<&'a str> {
    let word = words.get(schema as usize).or(words.last());
    word.copied().filter(|word| *word != "-")
}

fn pattern(table: &str, name: &str) -> Option<Vec<String>> {
    let root = if table.split('/').next()?.contains('.') {
        "plugins/io.containerd."
    } else {
        ""
    };
    let path = format!("{root}{table}/{name}");
    let keys = path.split('/').filter(|key| !key.is_empty());
    Some(keys.map(String::from).collect())
}

fn fits(pattern: &[String], path: &[String]) -> bool {
    pattern
        .iter()
        .zip(path)
        .all(|(wanted, key)| wanted == "*" || wanted == key)
}

impl ContainerdKey {
    /// The key that `path` is in `schema`.
    pub fn find(schema: Schema, path: &[String]) -> Option<&'static Self> {
        KEYS.iter().find(|key| {
            key.pattern(schema).is_some_and(|pattern| {
                let is_open = key.value_type == ValueType::Any && path.len() > pattern.len();
                (is_open || path.len() == pattern.len()) && fits(pattern, path)
            })
        })
    }

    /// The release to move to, if `version` is too old for the key. A series counts as its newest release.
    pub fn needs_newer_than(&self, version: &DottedVersion) -> Option<&DottedVersion> {
        let series = version.numbers().get(..2);
        let own = self
            .since
            .iter()
            .find(|first| first.numbers().get(..2) == series);
        own.or(self.since.last())
            .filter(|first| version.is_before(first))
    }

    fn pattern(&self, schema: Schema) -> Option<&[String]> {
        self.patterns[schema as usize].as_deref()
    }

    /// What `path`, which is this key in schema `from`, is in schema `to`.
    pub fn translate(&self, path: &[String], from: Schema, to: Schema) -> Option<Vec<String>> {
        let (from, to) = (self.pattern(from)?, self.pattern(to)?);
        let mut chosen = from.iter().zip(path).filter(|(wanted, _)| *wanted == "*");
        let filled = to.iter().filter_map(|key| match key.as_str() {
            "*" => chosen.next().map(|(_, key)| key),
            _ => Some(key),
        });
        Some(
            filled
                .chain(path.iter().skip(from.len()))
                .cloned()
                .collect(),
        )
    }
}

/// The keys that `table` can have in some schema.
pub fn children(table: &[String]) -> impl Iterator<Item = &'static str> {
    let patterns = KEYS.iter().flat_map(|key| key.patterns.iter().flatten());
    patterns
        .filter(move |pattern| fits(pattern, table))
        .filter_map(|pattern| pattern.get(table.len()).map(String::as_str))
}

/// The plugins that can be configured.
pub fn plugins() -> Vec<&'static str> {
    children(&["plugins".to_owned()]).collect()
}

/// The full name of a plugin that schema 1 calls by its last part.
pub fn long_plugin_name(name: &str) -> Option<&'static str> {
    let has_short_name = |long: &&str| long.rsplit('.').next() == Some(name);
    plugins().into_iter().find(has_short_name)
}

/// Where a key of a handler's table stands, in the first schema that has it.
pub fn runtime_path(handler: &str, key: &str) -> Vec<String> {
    let path =
        |plugin| ["plugins", plugin, "containerd", "runtimes", handler, key].map(String::from);
    match ContainerdKey::find(Schema::V2, &path(CRI)) {
        Some(_) => path(CRI).into(),
        None => path(RUNTIME).into(),
    }
}
