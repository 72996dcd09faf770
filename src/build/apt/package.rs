//! Packages, their versions, and the relations between them.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use globset::{Glob, GlobMatcher};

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

#[derive(Clone, Debug)]
enum Bound {
    Compared(Operator, Version),
    /// Only a recipe asks for a pattern, as in `tool=1.2-*`.
    Matching(GlobMatcher),
}

/// A name, and perhaps a bound on its version: `libc6 (>= 2.34)`.
#[derive(Clone, Debug)]
pub struct Relation {
    pub name: String,
    bound: Option<Bound>,
}

impl Relation {
    pub fn any_version(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            bound: None,
        }
    }

    /// Reads `NAME[:ARCH][=VERSION]`, as a user asks apt for a package.
    pub fn requested(text: &str, arch: Arch) -> Result<Self> {
        let (qualified, bound) = match text.split_once('=') {
            None => (text, None),
            Some((name, pattern)) if pattern.contains('*') => {
                let pattern = Glob::new(pattern)?.compile_matcher();
                (name, Some(Bound::Matching(pattern)))
            }
            Some((name, version)) => (name, Some(Bound::Compared(EXACTLY, version.parse()?))),
        };
        let (name, wanted) = qualified.split_once(':').unwrap_or((qualified, "any"));
        if !["all", "any", "native", arch.name()].contains(&wanted) {
            return Err(
                error!("`{qualified}` is for {wanted}, and the image is for {arch}")
                    .hint(format!("write `{name}`, which follows the recipe's `arch`")),
            );
        }
        let name = name.to_owned();
        Ok(Self { name, bound })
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
            relation.bound = Some(Bound::Compared(operator, version.parse()?));
        } else if !bound.is_empty() {
            return Err(error!("`{}` lacks its closing bracket", text.trim()));
        }
        Ok(relation)
    }

    /// Reads a list with commas, such as `Provides`.
    pub fn parse_list(text: &str, arch: Arch) -> Result<Vec<Self>> {
        items(text, ',')
            .map(|item| Self::parse(item, arch))
            .collect()
    }

    /// Reads `Depends`: all of the clauses are needed, and one relation of each.
    pub fn parse_clauses(text: &str, arch: Arch) -> Result<Vec<Vec<Self>>> {
        let parse_clause = |clause| {
            let choices = items(clause, '|');
            choices.map(|choice| Self::parse(choice, arch)).collect()
        };
        items(text, ',').map(parse_clause).collect()
    }

    pub fn has_version(&self) -> bool {
        self.bound.is_some()
    }

    /// A virtual package with no version meets only a relation with no bound.
    pub fn admits(&self, version: Option<&Version>) -> bool {
        match (&self.bound, version) {
            (None, _) => true,
            (Some(_), None) => false,
            (Some(Bound::Compared((_, admitted), bound)), Some(version)) => {
                admitted.contains(&version.compare(bound))
            }
            (Some(Bound::Matching(pattern)), Some(version)) => pattern.is_match(&version.text),
        }
    }

    /// The version in which an item of `Provides` is provided.
    fn provided_version(&self) -> Option<&Version> {
        match &self.bound {
            Some(Bound::Compared(_, version)) => Some(version),
            _ => None,
        }
    }
}

fn items(text: &str, separator: char) -> impl Iterator<Item = &str> {
    text.split(separator).filter(|item| !item.trim().is_empty())
}

impl fmt::Display for Relation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.bound {
            None => f.write_str(&self.name),
            Some(Bound::Compared((operator, _), version)) => {
                write!(f, "{} ({operator} {version})", self.name)
            }
            Some(Bound::Matching(pattern)) => write!(f, "{} (= {})", self.name, pattern.glob()),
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
    /// The package's own name, then those that it provides.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let provided = self.provides.iter().map(|provided| &*provided.name);
        [&*self.name].into_iter().chain(provided)
    }

    pub fn satisfies(&self, relation: &Relation) -> bool {
        let provides = |provided: &Relation| {
            provided.name == relation.name && relation.admits(provided.provided_version())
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

/// A package as an index, dpkg's database or its own control file describes it.
#[derive(Clone, Debug)]
pub struct Package {
    pub identity: Identity,
    pub architecture: String,
    /// `Pre-Depends`, then `Depends`.
    pub depends: Vec<Vec<Relation>>,
    /// `Breaks` and `Conflicts`, which differ only while dpkg is at work.
    pub conflicts: Vec<Relation>,
    /// 0 for `required`, and more for each lesser priority.
    pub priority: usize,
    /// Only an index has this field and the next two. They are checked once the package is chosen.
    pub filename: String,
    pub size: String,
    pub digest: String,
}

impl Package {
    /// The fields that resolving needs. The index relies on the order of the first four.
    pub(super) const FIELDS: [&str; 14] = [
        "Package",
        "Architecture",
        "Essential",
        "Provides",
        "Version",
        "Pre-Depends",
        "Depends",
        "Breaks",
        "Conflicts",
        "Priority",
        "Filename",
        "Size",
        "SHA256",
        "SHA512",
    ];

    pub(super) fn from_fields<'a>(field: impl Fn(&str) -> &'a str, arch: Arch) -> Result<Self> {
        const PRIORITIES: [&str; 4] = ["required", "important", "standard", "optional"];
        let joined = |first, second| format!("{},{}", field(first), field(second));
        let priority = PRIORITIES
            .iter()
            .position(|known| *known == field("Priority"));
        let digest = match field("SHA256") {
            "" => field("SHA512"),
            sha256 => sha256,
        };
        Ok(Self {
            identity: Identity {
                name: field("Package").to_owned(),
                version: field("Version").parse()?,
                provides: Relation::parse_list(field("Provides"), arch)?,
            },
            architecture: field("Architecture").to_owned(),
            depends: Relation::parse_clauses(&joined("Pre-Depends", "Depends"), arch)?,
            conflicts: Relation::parse_list(&joined("Breaks", "Conflicts"), arch)?,
            priority: priority.unwrap_or(PRIORITIES.len()),
            filename: field("Filename").to_owned(),
            size: field("Size").to_owned(),
            digest: digest.to_owned(),
        })
    }

    pub fn name(&self) -> &str {
        &self.identity.name
    }
}

impl AsRef<Self> for Package {
    fn as_ref(&self) -> &Self {
        self
    }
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
