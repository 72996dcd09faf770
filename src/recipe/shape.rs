//! What a value may look like.

use crate::support::error::Result;

pub const TRUE_WORDS: [&str; 3] = ["true", "yes", "on"];
pub const FALSE_WORDS: [&str; 3] = ["false", "no", "off"];

pub enum Shape {
    /// Any scalar, as typed. Editors offer the examples.
    Text(&'static [&'static str]),
    /// One of some fixed words, in any letter case.
    Word(&'static [&'static str]),
    Switch,
    /// A list, or one item alone.
    List(&'static Shape),
    /// A map with keys that the user chooses, which the function normalizes.
    Map(fn(&str) -> Result<String>, &'static Shape),
    Table(&'static [Key]),
    /// A scalar of the first shape, or a map of the second.
    Either(&'static Shape, &'static Shape),
    /// Whatever TOML can hold.
    Any,
}

pub struct Key {
    pub name: &'static str,
    pub shape: Shape,
    pub role: Role,
    /// Inherited keys that this one takes the place of.
    pub replaces: &'static [&'static str],
    pub doc: &'static str,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Optional,
    Required,
    /// The key selects a kind, and its table has exactly one such key.
    Kind,
    /// The key is allowed only beside one of these kinds.
    With(&'static [&'static str]),
}

pub fn kinds(keys: &[Key]) -> Vec<&'static str> {
    let kinds = keys.iter().filter(|key| key.role == Role::Kind);
    kinds.map(|key| key.name).collect()
}

impl Shape {
    /// The shape of the value under `name`, in a map of this shape.
    pub fn inner(&self, name: &str) -> Option<&'static Self> {
        match self {
            Self::Map(_, inner) => Some(inner),
            Self::Table(keys) => Some(&keys.iter().find(|key| key.name == name)?.shape),
            Self::Either(_, map) => map.inner(name),
            _ => None,
        }
    }
}
