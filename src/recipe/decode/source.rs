//! Decodes a source, once for each architecture.

use std::str::FromStr;

use super::files;
use super::github::github;
use super::image::image;
use super::placeholders::Placeholders;
use super::values::{is_made_of, is_number, refuse_empty};
use crate::image::tree::ImagePath;
use crate::recipe::findings::Findings;
use crate::recipe::local::local_path;
use crate::recipe::model::{
    AptRepository, AptSource, GvisorSource, LocalPath, PathSource, PerArch, Source,
    SourceDefinition, SourceKind, UrlSource,
};
use crate::recipe::node::{Entry, YamlNode};
use crate::support::arch::Arch;
use crate::support::digest::Digest;
use crate::support::error::{Context, Error, Located, Result, error};

type DecodeKind = fn(&YamlNode, &Placeholders, &mut Findings) -> Option<SourceKind>;

const KINDS: [(&str, DecodeKind); 6] = [
    ("gvisor", gvisor),
    ("github", |table, placeholders, findings| {
        let digest = optional_digest(table, placeholders.arch, findings);
        github(table, digest, placeholders, findings).map(SourceKind::Github)
    }),
    ("url", url),
    ("apt", apt),
    ("path", path),
    ("image", |table, placeholders, findings| {
        image(table, placeholders, findings).map(SourceKind::Image)
    }),
];

pub fn source(
    name: &str,
    entry: &Entry,
    placeholders: &PerArch<Placeholders>,
    findings: &mut Findings,
) -> Option<Source> {
    let table = &entry.node;
    let name = findings.keep(name.parse().at(&entry.key_at));
    let definitions = placeholders.iter().filter_map(|(&arch, placeholders)| {
        Some((
            arch,
            definition(table, &placeholders.within(table), findings)?,
        ))
    });
    Some(Source {
        definitions: definitions.collect(),
        name: name?,
        at: entry.key_at.clone(),
    })
}

pub fn definition(
    table: &YamlNode,
    placeholders: &Placeholders,
    findings: &mut Findings,
) -> Option<SourceDefinition> {
    let track = findings.field(table, "track", track);
    let version = findings.field(table, "version", version);
    let rules = table.items_of("files").iter();
    let files = rules
        .filter_map(|rule| files::rule(rule, placeholders, findings))
        .collect();
    let exclude = findings.items(table, "exclude", |item| {
        files::exclusion(item, placeholders)
    });
    let modes = files::modes(table, placeholders, findings);
    let unpack = findings.keep(files::opens_source(table));
    let kind = match KINDS.iter().find(|(key, _)| table.get(key).is_some()) {
        Some((_, decode)) => decode(table, placeholders, findings)?,
        None => SourceKind::Inline,
    };
    Some(SourceDefinition {
        kind,
        version,
        track,
        unpack: unpack?,
        files,
        exclude,
        modes,
    })
}

fn version(node: &YamlNode) -> Result<String> {
    match node.text() {
        text if is_made_of(text, ".-_+~:") => Ok(text.to_owned()),
        text => Err(error!("`{text}` is not a valid version")
            .hint("use letters, digits, `.`, `-`, `_`, `+`, `~` and `:`")),
    }
}

fn track(node: &YamlNode) -> Result<String> {
    let text = node.text();
    let has_number = text.contains(|c: char| c.is_ascii_digit());
    if !is_made_of(text, ".-_+~:") || !has_number || text.ends_with(".x") {
        return Err(error!("`{text}` is not the start of a version")
            .hint("write only the numbers that must stay, such as `1.29`"));
    }
    Ok(text.to_owned())
}

fn gvisor(
    table: &YamlNode,
    placeholders: &Placeholders,
    findings: &mut Findings,
) -> Option<SourceKind> {
    let release = findings.field(table, "gvisor", |node| release(&placeholders.fill(node)?));
    let prefix = findings.field(table, "prefix", |node| placeholders.fill(node)?.parse());
    Some(SourceKind::Gvisor(GvisorSource {
        digest: optional_digest(table, placeholders.arch, findings),
        prefix: prefix.unwrap_or_else(|| ImagePath::fixed("/usr/bin")),
        keyring: findings.field(table, "keyring", keyring),
        release: release?,
    }))
}

fn release(written: &str) -> Result<Option<String>> {
    let lower = written.to_ascii_lowercase();
    let release = lower.strip_prefix("release-").unwrap_or(&lower);
    let is_date = |text: &str| text.len() == 8 && is_number(text);
    match release.split_once('.') {
        Some((date, point)) if is_date(date) && is_number(point) => Ok(Some(release.to_owned())),
        None if lower == "latest" => Ok(None),
        None if is_date(release) => Err(error!(
            "`{written}` names no one gVisor release: it moves with each point release of that day"
        )
        .hint(format!("add the point number, as in `{release}.0`"))),
        _ => Err(error!("`{written}` is not a gVisor release")
            .hint("write `YYYYMMDD.N`, such as `20261116.0`, or `latest`")),
    }
}

fn url(
    table: &YamlNode,
    placeholders: &Placeholders,
    findings: &mut Findings,
) -> Option<SourceKind> {
    Some(SourceKind::Url(UrlSource {
        digest: digest(table, placeholders.arch, findings),
        checksums: findings.field(table, "checksums", |node| placeholders.url(node)),
        url: findings.field(table, "url", |node| placeholders.url(node))?,
    }))
}

fn path(
    table: &YamlNode,
    placeholders: &Placeholders,
    findings: &mut Findings,
) -> Option<SourceKind> {
    Some(SourceKind::Path(PathSource {
        digest: optional_digest(table, placeholders.arch, findings),
        path: findings.field(table, "path", |node| placeholders.local_path(node))?,
    }))
}

fn apt(
    table: &YamlNode,
    placeholders: &Placeholders,
    findings: &mut Findings,
) -> Option<SourceKind> {
    refuse_empty(table, "apt", findings);
    let packages = findings.items(table, "apt", package);
    let repository = table
        .entry("repository")
        .and_then(|entry| Some(entry.locate(repository(&entry.node, placeholders, findings)?)));
    let without = findings.items(table, "without", |node| left_out(node, &packages));
    let security_updates = table.get("security_updates").is_none_or(YamlNode::is_true);
    Some(SourceKind::Apt(AptSource {
        packages,
        repository,
        without: without.into_iter().collect(),
        security_updates,
    }))
}

fn left_out(node: &YamlNode, named: &[Located<String>]) -> Result<String> {
    let name = node.text();
    if !is_made_of(name, ".-_+") {
        return Err(error!("`{name}` is not a package's name")
            .hint("write a list of names with no versions, such as `[passwd]`"));
    }
    if named
        .iter()
        .any(|package| AptSource::name_in(package) == name)
    {
        return Err(error!("`{name}` is in both `apt` and `without`").hint("keep one of the two"));
    }
    Ok(name.to_owned())
}

fn package(node: &YamlNode) -> Result<Located<String>> {
    match node.text() {
        text if is_made_of(text, ".-_+~:=*") => Ok(node.locate(text.to_owned())),
        text => Err(error!("`{text}` does not name one package")
            .hint("write a list of `NAME` or `NAME=VERSION`, such as `[socat, crun]`")),
    }
}

fn repository(
    table: &YamlNode,
    placeholders: &Placeholders,
    findings: &mut Findings,
) -> Option<AptRepository> {
    let url = findings.field(table, "url", |node| placeholders.url(node));
    let keyring = findings.field(table, "keyring", keyring);
    refuse_empty(table, "suite", findings);
    let suites = findings.items(table, "suite", |node| match placeholders.fill(node)? {
        suite if suite.is_empty() || suite.contains(char::is_whitespace) => {
            Err(error!("`{suite}` is not a suite")
                .hint("give one word, such as `trixie`, or a list; components go in `components`"))
        }
        suite => Ok(suite),
    });
    let is_flat = suites.first()?.ends_with('/');
    if suites.iter().any(|suite| suite.ends_with('/') != is_flat) {
        findings.add(
            error!("only some of these suites end in `/`, as those of a flat repository do")
                .at(&table.entry("suite")?.key_at)
                .hint("give each repository a source of its own"),
        );
    }
    let written = table.items_of("components").iter();
    let mut components: Vec<_> = written
        .flat_map(|item| item.text().split([' ', ',']))
        .filter(|component| !component.is_empty())
        .map(str::to_owned)
        .collect();
    match (is_flat, components.is_empty()) {
        (false, true) => components.push("main".to_owned()),
        (true, false) => findings.add(
            error!("a flat repository has no components")
                .at(&table.entry("components")?.key_at)
                .hint("remove `components`, or the `/` at the end of `suite`"),
        ),
        _ => {}
    }
    Some(AptRepository {
        url: url?,
        suites: suites.into_iter().collect(),
        components,
        keyring,
    })
}

fn keyring(node: &YamlNode) -> Result<LocalPath> {
    local_path(node.text(), &node.at)
}

/// A digest is optional here, but a map of digests must cover every architecture, or one would only seem pinned.
fn optional_digest(table: &YamlNode, arch: Arch, findings: &mut Findings) -> Option<Digest> {
    let given = || {
        ["sha256", "sha512"]
            .into_iter()
            .filter_map(|key| table.get(key))
    };
    if let Some(map) = given().next()
        && given().all(|node| node.map().is_some() && node.get(arch.name()).is_none())
    {
        let error = error!("the source has digests, but none for {arch}").at(&map.at);
        findings.add(error.hint(format!("add one for {arch}, or take that out of `arch`")));
    }
    digest(table, arch, findings)
}

fn digest(table: &YamlNode, arch: Arch, findings: &mut Findings) -> Option<Digest> {
    let sha256 = digest_under(table, "sha256", arch, findings).map(Digest::Sha256);
    let sha512 = digest_under(table, "sha512", arch, findings).map(Digest::Sha512);
    if sha256.is_some() && sha512.is_some() {
        let error = error!("the source has both `sha256` and `sha512`").hint("keep one of the two");
        findings.add(error.at(&table.entry("sha512")?.key_at));
    }
    sha256.or(sha512)
}

/// Digests of architectures that are not built are validated too, so that a mistake shows early.
fn digest_under<T: FromStr<Err = Error>>(
    table: &YamlNode,
    key: &str,
    arch: Arch,
    findings: &mut Findings,
) -> Option<T> {
    let node = table.get(key)?;
    if node.map().is_none() {
        return findings.keep(node.parse());
    }
    let mut found = None;
    for (name, entry) in node.entries() {
        let digest = findings.keep(entry.node.parse());
        if name == arch.name() {
            found = digest;
        }
    }
    found
}
