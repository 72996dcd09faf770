//! An entry to each parser of ours, for `fuzz/run`. A parser may refuse any bytes, and must not panic or hang.

#[cfg(test)]
mod tests;

use std::io::{self, Cursor, Read, Write};
use std::sync::Arc;

use crate::build::{apt, check, output, source};
use crate::image::store::Limits;
use crate::image::tree::{Content, ImagePath, Member, MemberKind, Mode, Origin, Tree, TreeNode};
use crate::image::{archive, format};
use crate::recipe::LocalPath;
use crate::remote::registry;
use crate::support::arch::Arch;
use crate::support::error::{Location, Result, SourceText};
use crate::support::progress::Silent;
use crate::support::text;
use crate::{recipe, wiring};

type FuzzTarget = fn(&[u8]) -> Result<()>;

const TARGETS: &[(&str, FuzzTarget)] = &[
    ("recipe", recipe),
    ("dropin", dropin),
    ("words", words),
    ("apt", apt),
    ("tar", tar),
    ("image", image),
    ("program", program),
];

/// Keeps each run short: a few bytes may stand for gigabytes.
const LIMITS: Limits = Limits {
    entries: 1000,
    unpacked_bytes: 1 << 20,
};

/// Gives `bytes` to one target. Panics if there is none of that name.
pub fn run(name: &str, bytes: &[u8]) {
    let Some((_, target)) = TARGETS.iter().find(|(known, _)| *known == name) else {
        panic!("there is no target `{name}`");
    };
    if let Err(error) = target(bytes) {
        // Rendering is fuzzed too, because a message points into the text and may miss.
        crate::cli::render::text(&error, annotate_snippets::Level::ERROR, false);
    }
}

fn source_text(bytes: &[u8]) -> Result<Arc<SourceText>> {
    let (path, text) = ("fuzz".into(), text::decode(bytes)?);
    Ok(Arc::new(SourceText { path, text }))
}

fn file_of(bytes: &[u8]) -> Result<tempfile::NamedTempFile> {
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(bytes)?;
    Ok(file)
}

fn recipe(bytes: &[u8]) -> Result<()> {
    recipe::from_texts(&[source_text(bytes)?], &[Arch::Amd64]).map(drop)
}

fn dropin(bytes: &[u8]) -> Result<()> {
    let (file, mut read) = (file_of(bytes)?, wiring::dropin::DropIns::default());
    read.read(&LocalPath {
        written: String::new(),
        resolved: file.path().to_owned(),
        at: Location {
            file: source_text(b"")?,
            span: 0..0,
        },
        original: None,
    })?;
    for setting in &read.settings {
        for schema in crate::target::containerd_keys::Schema::ALL {
            setting.dotted_in(schema);
        }
    }
    Ok(())
}

/// The parsers of a line or a few. What one accepts, it reads back from its own spelling.
fn words(bytes: &[u8]) -> Result<()> {
    fn round_trip<T: std::str::FromStr + ToString>(text: &str) {
        if let Ok(spelled) = text.parse::<T>().map(|value| value.to_string()) {
            let again = spelled.parse::<T>().ok().map(|value| value.to_string());
            assert_eq!(again, Some(spelled));
        }
    }
    let text = text::decode(bytes)?;
    round_trip::<ImagePath>(&text);
    round_trip::<crate::support::digest::Digest>(&text);
    round_trip::<crate::support::names::Taint>(&text);
    round_trip::<crate::support::names::Quantity>(&text);
    round_trip::<registry::Reference>(&text);
    let _ = text.parse::<crate::remote::net::Mirror>();
    crate::image::os_release::OsRelease::parse(&text);
    source::sums::find(&text, "/v1/tool").map(drop)
}

fn apt(bytes: &[u8]) -> Result<()> {
    let mut root = Tree::new();
    for path in [
        "/etc/apt/apt.conf",
        "/etc/apt/auth.conf",
        "/etc/apt/sources.list",
        "/etc/apt/sources.list.d/a.sources",
        "/var/lib/dpkg/status",
    ] {
        let node = TreeNode::file(Content::from_bytes(bytes), Mode::FILE, Origin::Wiring);
        root.insert(ImagePath::fixed(path), node);
    }
    let text = String::from_utf8_lossy(bytes);
    apt::dpkg::Script::read(&format!("# update-alternatives\n{text}"));
    apt::dpkg::Preparation::default().read(&text);
    let _ = apt::Installed::read(&root, Arch::Amd64);
    apt::System::read(Arc::new(root), None, Arch::Amd64);
    if let Ok(clauses) = apt::Relation::parse_clauses(&text, Arch::Amd64) {
        text::list(clauses.iter().flatten());
    }
    apt::release::Release::parse(&text).map(drop)
}

fn draining() -> impl FnMut(Member<'_>) -> Result<()> {
    let (mut entries, mut bytes) = (0, 0);
    move |member| {
        entries += 1;
        if let MemberKind::File(file) = member.kind {
            bytes += io::copy(&mut file.take(LIMITS.unpacked_bytes + 1), &mut io::sink())?;
        }
        LIMITS.admit(entries, bytes)
    }
}

fn tar(bytes: &[u8]) -> Result<()> {
    // Without a sound checksum nearly every change would end at the first header.
    let mut bytes = bytes.to_vec();
    for block in bytes.as_chunks_mut::<512>().0 {
        if block[257..].starts_with(b"ustar") {
            let mut header = tar::Header::from_byte_slice(block).clone();
            header.set_cksum();
            *block = *header.as_bytes();
        }
    }
    archive::walk_tar(&bytes[..], &mut draining())
}

fn image(bytes: &[u8]) -> Result<()> {
    let file = file_of(bytes)?;
    if let Some(verity) = format::Raw::open(file.path())?.verity() {
        let _ = verity.check(&Silent);
    }
    format::walk(file.path(), &mut draining())
}

fn program(bytes: &[u8]) -> Result<()> {
    output::sbom::go::read(Cursor::new(bytes));
    check::elf::Elf::read(Cursor::new(bytes)).map(drop)
}
