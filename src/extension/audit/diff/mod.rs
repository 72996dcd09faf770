//! What changes from one subject to another.

mod change;
mod facts;
mod secrets;
mod settings;

use std::collections::BTreeSet;

pub use change::{Change, ChangeKind};
use change::{Facts, changes};
use serde::Serialize;
use serde_json::{Value, json};

use super::files::{FileKind, Listing};
use super::subject::Subject;
use crate::support::arch::Arch;
use crate::support::error::Result;

#[derive(Default, Serialize)]
pub struct Diff {
    /// Whether no section has a change.
    pub identical: bool,
    pub extension: Vec<Change>,
    pub sources: Vec<Change>,
    pub handlers: Vec<Change>,
    pub flags: Vec<Change>,
    pub labels: Vec<Change>,
    /// What the drop-ins set in containerd's configuration.
    pub settings: Vec<Change>,
    /// What the node gets outside `/usr`.
    pub host: Vec<Change>,
    pub files: Vec<Change>,
}

impl Diff {
    pub fn sections(&self) -> [(&'static str, &[Change]); 8] {
        [
            ("extension", &self.extension),
            ("sources", &self.sources),
            ("handlers", &self.handlers),
            ("flags", &self.flags),
            ("labels", &self.labels),
            ("settings", &self.settings),
            ("host", &self.host),
            ("files", &self.files),
        ]
    }
}

pub fn diff(old: &Subject, new: &Subject) -> Result<Diff> {
    let pairs = image_pairs(old, new);
    let (old_archs, new_archs): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
    let of = |facts: fn(&Subject) -> Facts| changes(&facts(old), &facts(new));
    let mut diff = Diff {
        extension: of(facts::extension),
        sources: changes(
            &facts::sources(old, &old_archs),
            &facts::sources(new, &new_archs),
        ),
        handlers: facts::without_parts(of(facts::handlers)),
        flags: of(facts::flags),
        labels: of(facts::labels),
        host: of(facts::host),
        ..Diff::default()
    };
    let has_secrets = secrets::holds_any(old) || secrets::holds_any(new);
    if has_secrets {
        secrets::hide_local_inputs(&mut diff.sources, old);
        secrets::hide_local_inputs(&mut diff.sources, new);
    }
    if let (Subject::Directory(old), Subject::Directory(new)) = (old, new) {
        let [old, new] = [old, new].map(|directory| facts::outputs(&directory.manifest));
        diff.extension.extend(changes(&old, &new));
    }
    for (old_arch, new_arch) in pairs {
        if let (Some(old), Some(new)) =
            (facts::sysext(old, old_arch)?, facts::sysext(new, new_arch)?)
        {
            let mut changes = changes(&old, &new);
            changes.retain(|change| !diff.extension.contains(change));
            diff.extension.extend(changes);
        }
        let old = Listing::of(old, old_arch, &settings::is_instructions)?;
        let new = Listing::of(new, new_arch, &settings::is_instructions)?;
        if diff.settings.is_empty() {
            diff.settings = settings::changes(&old, &new);
        }
        let arch = new_arch.or(old_arch);
        diff.files
            .extend(file_changes(&old, &new, arch, has_secrets));
    }
    diff.identical = diff.sections().iter().all(|(_, all)| all.is_empty());
    Ok(diff)
}

/// Returns the images to compare: those of the architectures that both have, or else the first of each.
fn image_pairs(old: &Subject, new: &Subject) -> Vec<(Option<Arch>, Option<Arch>)> {
    let (old, new) = (old.architectures(), new.architectures());
    let shared = old.iter().filter(|arch| new.contains(arch));
    let pairs: Vec<_> = shared.map(|&arch| (arch, arch)).collect();
    if pairs.is_empty() {
        old.into_iter().zip(new).take(1).collect()
    } else {
        pairs
    }
}

fn file_changes(
    old: &Listing,
    new: &Listing,
    arch: Option<Arch>,
    has_secrets: bool,
) -> Vec<Change> {
    let describe = |listing: &Listing, path| {
        let (mode, kind) = listing.files.get(path)?;
        let mut file = json!(kind);
        file["mode"] = mode.to_string().into();
        if has_secrets && matches!(kind, FileKind::File(_)) && secrets::is_private(listing, path) {
            file["size"] = Value::Null;
            file["sha256"] = Value::Null;
        }
        Some(file)
    };
    let paths = BTreeSet::from_iter(old.files.keys().chain(new.files.keys())).into_iter();
    paths
        .filter(|path| old.files.get(path) != new.files.get(path))
        .map(|path| Change {
            arch,
            ..Change::new(path.as_str(), describe(old, path), describe(new, path))
        })
        .collect()
}
