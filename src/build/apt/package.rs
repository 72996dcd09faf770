//! Packages, their versions, and the relations between them.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use crate::support::arch::Arch;
use crate::support::error::{Error, Result, error};

/// Ordered as dpkg orders versions, and shown as written.
#[derive(Clone, Debug)]
pub struct Version {
    text: String,
    parsed: debversion::Version,
}

impl Version {
    pub fn compare(&self, other: &Self) -> Ordering {
        self.parsed.cmp(&other.parsed)
    }
}

impl FromStr for Version {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim().to_owned();
        let parsed = debversion::Version::parse_lenient(&text)
            .map_err(|_| error!("`{text}` is not a package's version"))?;
        Ok(Self { text, parsed })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// An operator's spelling, and the orderings that it admits.
type Operator = (&'static str, &'static [Ordering]);

const EXACTLY: Operator = ("=", &[Ordering::Equal]);
/// Longest first. The obsolete `<` and `>` admit equality.
const OPERATORS: [Operator; 7] = [
    ("<<", &[Ordering::Less]),
    ("<=", &[Ordering::Less, Ordering::Equal]),
    (">=", &[Ordering::Greater, Ordering::Equal]),
    (">>", &[Ordering::Greater]),
    ("<", &[Ordering::Less, Ordering::Equal]),
    (">", &[Ordering::Greater, Ordering::Equal]),
    EXACTLY,
];

/// A name, and perhaps a bound on its version: `libc6 (>= 2.34)`.
#[derive(Clone, Debug)]
pub struct Relation {
    pub name: String,
    bound: Option<(Operator, Version)>,
}

impl Relation {
    pub fn any_version(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            bound: None,
        }
    }

    /// Reads `name` or `name=version`, as a user asks for a package.
    pub fn requested(text: &str) -> Result<Self> {
        Ok(match text.split_once('=') {
            None => Self::any_version(text.trim()),
            Some((name, version)) => Self {
                name: name.trim().to_owned(),
                bound: Some((EXACTLY, version.parse()?)),
            },
        })
    }

    /// Another architecture's qualifier stays in the name, so that nothing satisfies it.
    fn parse(text: &str, arch: Arch) -> Result<Self> {
        let (name, bound) = text.split_once('(').unwrap_or((text, ""));
        let name = match name.trim().split_once(':') {
            Some((name, wanted)) if ["any", "native", arch.name()].contains(&wanted) => name,
            _ => name.trim(),
        };
        let mut relation = Self::any_version(name);
        if let Some((bound, _)) = bound.trim().split_once(')') {
            let (operator, version) = OPERATORS
                .into_iter()
                .find_map(|operator| Some((operator, bound.strip_prefix(operator.0)?)))
                .unwrap_or((EXACTLY, bound));
            relation.bound = Some((operator, version.parse()?));
        } else if !bound.is_empty() {
            return Err(error!("`{}` lacks its closing bracket", text.trim()));
        }
        Ok(relation)
    }

    /// Reads a list with commas, such as `Provides`.
    pub fn parse_list(text: &str, arch: Arch) -> Result<Vec<Self>> {
        items(text, ',').map(|it| Self::parse(it, arch)).collect()
    }

    /// Reads `Depends`: all of the clauses are needed, and one relation of each.
    pub fn parse_clauses(text: &str, arch: Arch) -> Result<Vec<Vec<Self>>> {
        items(text, ',')
            .map(|clause| items(clause, '|').map(|it| Self::parse(it, arch)).collect())
            .collect()
    }

    /// A virtual package with no version meets only a relation with no bound.
    fn admits(&self, version: Option<&Version>) -> bool {
        self.bound.as_ref().is_none_or(|((_, admitted), bound)| {
            version.is_some_and(|version| admitted.contains(&version.compare(bound)))
        })
    }
}

fn items(text: &str, separator: char) -> impl Iterator<Item = &str> {
    text.split(separator).filter(|item| !item.trim().is_empty())
}

impl fmt::Display for Relation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.bound {
            None => f.write_str(&self.name),
            Some(((operator, _), version)) => write!(f, "{} ({operator} {version})", self.name),
        }
    }
}

/// What a package is to those that depend on it.
#[derive(Clone, Debug)]
pub struct Identity {
    pub name: String,
    pub version: Version,
    pub provides: Vec<Relation>,
}

impl Identity {
    pub fn satisfies(&self, relation: &Relation) -> bool {
        let provides = |provided: &Relation| {
            provided.name == relation.name
                && relation.admits(provided.bound.as_ref().map(|(_, version)| version))
        };
        (self.name == relation.name && relation.admits(Some(&self.version)))
            || self.provides.iter().any(provides)
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name, self.version)
    }
}

/// A package as an index describes it. What only a download needs is checked once it is chosen.
#[derive(Clone, Debug)]
pub struct Package {
    pub identity: Identity,
    pub architecture: String,
    /// `Pre-Depends`, then `Depends`.
    pub depends: Vec<Vec<Relation>>,
    /// 0 for `required`, and more for each lesser priority.
    pub priority: usize,
    pub filename: String,
    pub size: String,
    pub digest: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn relations_follow_debian_policy() {
        let package = Identity {
            name: "a".into(),
            version: "1:2.0-1".parse().unwrap(),
            provides: Relation::parse_list("plain, exact (= 3)", Arch::Amd64).unwrap(),
        };
        for (relation, expected) in [
            ("a", true),
            ("a:any (>= 9)", true),
            ("a:amd64(>>1:2.0-1~rc1)", true),
            ("a:i386", false),
            ("a (<< 1:2.0-1)", false),
            ("a ( < 1:2.0-1 )", true),
            ("a (= 1:2.00-1)", true),
            ("a (>= 1:2.0-1+b1)", false),
            ("plain", true),
            ("plain (>= 0)", false),
            ("exact (>= 3)", true),
            ("exact (>> 3)", false),
        ] {
            let parsed = Relation::parse(relation, Arch::Amd64).unwrap();
            assert_eq!(package.satisfies(&parsed), expected, "{relation}");
        }
    }
}
