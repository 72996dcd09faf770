//! What a deb says about itself, for the SBOM: its source package, its maintainer and its licences.

use std::collections::BTreeSet;
use std::io::{BufReader, Read};

use super::deb::{Entries, read_member};
use crate::build::apt::stanza::{Stanza, Stanzas};
use crate::extension::manifest::Declared;
use crate::image::tree::ImagePath;

const MAX_COPYRIGHT_BYTES: u64 = 4 << 20;

/// `None` for anything but a deb. A deb that cannot be read is refused where it is installed.
pub fn declared(control: &Entries, entries: &Entries) -> Option<Declared> {
    let control = read_member(control, "control").ok()?;
    let fields = Stanzas::new(control.as_bytes()).next()?.ok()?;
    let name = fields.get("Package");
    let source = fields.get("Source");
    let (source, source_version) = source.split_once('(').unwrap_or((source, ""));
    let stated = |text: &str| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
    Some(Declared {
        source: stated(source).unwrap_or_else(|| name.to_owned()),
        source_version: stated(source_version.trim_end_matches(')')),
        maintainer: stated(fields.get("Maintainer")),
        licences: licences(name, entries).unwrap_or_default(),
    })
}

/// Only a copyright file in Debian's machine-readable format names its licences.
fn licences(package: &str, entries: &Entries) -> Option<BTreeSet<String>> {
    let path: ImagePath = format!("/usr/share/doc/{package}/copyright").parse().ok()?;
    let content = entries.get(&path)?.content()?;
    if content.size() > MAX_COPYRIGHT_BYTES {
        return None;
    }
    of_copyright_file(content.reader())
}

fn of_copyright_file(file: impl Read) -> Option<BTreeSet<String>> {
    let mut stanzas = Stanzas::new(BufReader::new(file)).only(&["Format", "Files", "License"]);
    if stanzas.next()?.ok()?.get("Format").is_empty() {
        return None;
    }
    // The files under debian/ only make the package, and are not in it.
    let covers_upstream = |stanza: &Stanza| {
        let mut patterns = stanza.get("Files").split_whitespace();
        patterns.any(|pattern| !pattern.starts_with("debian/"))
    };
    let mut names = BTreeSet::new();
    for stanza in stanzas {
        let stanza = stanza.ok()?;
        if covers_upstream(&stanza) {
            names.extend(stanza.get("License").lines().next().map(str::to_owned));
        }
    }
    Some(names)
}
