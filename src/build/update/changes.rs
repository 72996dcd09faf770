//! What differs between a recipe's old pins and its new ones.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::build::lock::{Key, Lock, Pin};
use crate::support::arch::Arch;
use crate::support::digest::Sha256;
use crate::support::names::{ExtensionName, SourceName};

/// A source or one of its packages that comes, goes or changes.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct VersionChange {
    pub source: SourceName,
    pub package: Option<String>,
    /// A version. Where that does not tell the two sides apart, the start of a digest follows it.
    pub from: Option<String>,
    pub to: Option<String>,
    /// Whether the new package comes from a suite of security fixes.
    pub security: bool,
    pub architectures: Vec<Arch>,
}

/// A package, or all of a source that has none.
struct Item<'a> {
    version: Option<&'a str>,
    sha256: Sha256,
    is_security_fix: bool,
}

/// The pins that a lock has for a recipe.
pub fn pins_of(lock: Option<&Lock>, recipe: &ExtensionName) -> BTreeMap<Key, Pin> {
    let Some(lock) = lock else {
        return BTreeMap::new();
    };
    let with_pin = |key| lock.pin(&key).map(|pin| (key, pin));
    lock.keys_of(recipe).filter_map(with_pin).collect()
}

/// The changes of the sources in `new`. One that several architectures share is listed once.
pub fn changes(old: &BTreeMap<Key, Pin>, new: &BTreeMap<Key, Pin>) -> Vec<VersionChange> {
    let old: BTreeMap<_, _> = old
        .iter()
        .map(|(key, pin)| ((&key.source, key.arch), pin))
        .collect();
    let mut architectures = BTreeMap::<_, Vec<_>>::new();
    for (key, pin) in new {
        let before = old.get(&(&key.source, key.arch)).map(|pin| items(pin));
        let (before, after) = (before.unwrap_or_default(), items(pin));
        for package in BTreeSet::from_iter(before.keys().chain(after.keys())) {
            let (from, to) = (before.get(package), after.get(package));
            if from.map(|item| item.sha256) == to.map(|item| item.sha256) {
                continue;
            }
            let change = VersionChange {
                source: key.source.clone(),
                package: package.map(str::to_owned),
                from: from.map(|item| item.label(to)),
                to: to.map(|item| item.label(from)),
                security: to.is_some_and(|item| item.is_security_fix),
                architectures: Vec::new(),
            };
            architectures.entry(change).or_default().push(key.arch);
        }
    }
    let complete = |(change, architectures)| VersionChange {
        architectures,
        ..change
    };
    architectures.into_iter().map(complete).collect()
}

fn items(pin: &Pin) -> BTreeMap<Option<&str>, Item<'_>> {
    let mut items = BTreeMap::new();
    for file in &pin.files {
        if let Some(package) = &file.package {
            let item = Item {
                version: Some(&package.version),
                sha256: file.sha256,
                is_security_fix: package.suite.ends_with("-security"),
            };
            items.insert(Some(package.name.as_str()), item);
        }
    }
    let of_image = pin
        .image
        .as_ref()
        .and_then(|image| image.rsplit_once('@')?.1.parse().ok());
    let sha256 = of_image.or(pin.files.first().map(|file| file.sha256));
    if let Some(sha256) = sha256.filter(|_| items.is_empty()) {
        let item = Item {
            version: pin.version.as_deref(),
            sha256,
            is_security_fix: false,
        };
        items.insert(None, item);
    }
    items
}

impl Item<'_> {
    fn label(&self, other: Option<&Self>) -> String {
        let digest = format!("sha256:{:.12}", self.sha256.to_string());
        match self.version {
            None => digest,
            Some(version) if other.is_some_and(|other| other.version == self.version) => {
                format!("{version} {digest}")
            }
            Some(version) => version.to_owned(),
        }
    }
}
