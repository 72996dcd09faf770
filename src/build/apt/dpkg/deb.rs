//! One deb among a recipe's sources: its files, and what its control archive says.

use std::collections::BTreeMap;

use super::preparation::Preparation;
use super::script::Script;
use crate::build::apt::package::{Package, Relation};
use crate::build::apt::stanza::Stanzas;
use crate::image::store::{PreparedEntry, PreparedKind};
use crate::image::tree::{ImagePath, Mode};
use crate::recipe::{SourceDefinition, SourceKind};
use crate::support::arch::Arch;
use crate::support::error::{Context, Result};
use crate::support::names::SourceName;
use crate::support::text;

const MAX_CONTROL_BYTES: u64 = 64 << 20;
/// The scripts that dpkg runs on a first installation.
const SCRIPTS: [&str; 2] = ["preinst", "postinst"];

pub type Entries = BTreeMap<ImagePath, PreparedEntry>;

/// A package as it was read, before any of it is placed.
pub struct Unpacked<'a> {
    pub source: &'a SourceName,
    pub definition: &'a SourceDefinition,
    pub control: &'a Entries,
    pub entries: &'a mut Entries,
}

pub struct Deb {
    pub(super) package: Package,
    pub source: SourceName,
    /// An `apt` source has it only because another package depends on it.
    pub is_dependency: bool,
    /// Its source lands whole, and does not pick some of its files.
    pub(super) is_whole: bool,
    replaces: Vec<Relation>,
    pub(super) scripts: Vec<(&'static str, Script)>,
    script_texts: Vec<String>,
    /// Its directories in `/etc` and `/var`.
    pub directories: Vec<(ImagePath, Mode)>,
}

impl Deb {
    /// `None` for a package with no `control` file, such as an rpm.
    pub fn read(unpacked: &Unpacked<'_>, arch: Arch) -> Result<Option<Self>> {
        let control = read_member(unpacked.control, "control")?;
        let Some(fields) = Stanzas::new(control.as_bytes()).next().transpose()? else {
            return Ok(None);
        };
        // A deb that only carries files may have no version.
        let field = |name: &str| match fields.get(name) {
            "" if name == "Version" => "0",
            value => value,
        };
        let package = Package::from_fields(field, arch)?;
        let (mut scripts, mut script_texts) = (Vec::new(), Vec::new());
        for name in SCRIPTS {
            let text = read_member(unpacked.control, name)?;
            scripts.push((name, Script::read(&text)));
            script_texts.push(text);
        }
        Ok(Some(Self {
            source: unpacked.source.clone(),
            is_dependency: is_dependency(&package, unpacked.definition),
            is_whole: unpacked.definition.lands_whole(),
            replaces: Relation::parse_list(fields.get("Replaces"), arch)?,
            package,
            scripts,
            script_texts,
            directories: host_directories(unpacked.entries),
        }))
    }

    pub fn name(&self) -> &str {
        self.package.name()
    }

    /// Reads the scripts again, since few builds ask for this.
    pub fn preparation(&self) -> Preparation {
        let mut preparation = Preparation::default();
        for text in &self.script_texts {
            preparation.read(text);
        }
        preparation
    }

    /// Whether dpkg lets this package's files overwrite those of the other.
    pub(super) fn replaces(&self, other: &Self) -> bool {
        let other = &other.package.identity;
        let covers = |relation: &Relation| {
            relation.name == other.name && relation.admits(Some(&other.version))
        };
        self.name() != other.name && self.replaces.iter().any(covers)
    }
}

impl AsRef<Package> for Deb {
    fn as_ref(&self) -> &Package {
        &self.package
    }
}

fn host_directories(entries: &Entries) -> Vec<(ImagePath, Mode)> {
    entries
        .iter()
        .filter(|(_, entry)| matches!(entry.kind, PreparedKind::Directory))
        .filter(|(path, _)| path.is_within("/etc") || path.is_within("/var"))
        .map(|(path, entry)| (path.clone(), entry.mode))
        .collect()
}

fn is_dependency(package: &Package, definition: &SourceDefinition) -> bool {
    let SourceKind::Apt(apt) = &definition.kind else {
        return false;
    };
    let mut named = apt.names();
    !named.any(|named| package.identity.names().any(|own| own == named))
}

/// The text of a member of the control archive, or nothing.
pub(super) fn read_member(control: &Entries, name: &str) -> Result<String> {
    let member = control.iter().find(|(path, _)| path.name() == name);
    let Some(content) = member.and_then(|(_, entry)| entry.content()) else {
        return Ok(String::new());
    };
    let bytes = text::read_limited(content.reader(), MAX_CONTROL_BYTES)
        .context(|| format!("cannot read its `{name}`"))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
