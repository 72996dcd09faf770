//! Where a recipe's files state the versions and the digests of its sources.

use std::sync::Arc;

use super::draft::Spot;
use super::model::{AptSource, Source, SourceDefinition};
use super::node::YamlNode;
use super::{decode, extends};
use crate::support::arch::Arch;
use crate::support::error::{Result, SourceText};

const VERSION: &str = "{version}";
/// The keys of a source that decide what it fetches, and may have `{version}`.
const FETCHED_BY: [&str; 7] = [
    "gvisor",
    "url",
    "path",
    "image",
    "tag",
    "asset",
    "checksums",
];

/// A recipe's merged files.
pub struct Outline(YamlNode);

pub struct StatedVersion {
    pub spot: Spot,
    pub of: Versioned,
}

/// What a version is the version of.
pub enum Versioned {
    Source,
    /// An apt package that is written `NAME=VERSION`.
    Package(String),
    /// An image's tag, which is this text with `{version}` and `{arch}` filled in.
    Tag(String),
}

pub struct StatedDigest {
    /// The hex digits alone.
    pub spot: Spot,
    /// `None` if the digest is for every architecture.
    pub arch: Option<Arch>,
}

impl Outline {
    pub fn of(files: &[Arc<SourceText>]) -> Result<Self> {
        extends::merge_texts(files).map(Self)
    }

    /// The extension's own version.
    pub fn version(&self) -> Option<Spot> {
        self.0.get("version").map(Spot::whole)
    }

    pub fn versions(&self, source: &Source) -> Vec<StatedVersion> {
        let table = self.table(source);
        let stated = |spot, of| StatedVersion { spot, of };
        let packages = table.iter().flat_map(|table| table.items_of("apt"));
        let mut versions: Vec<_> = packages.filter_map(package_version).collect();
        let image = self.image(source);
        let tag = image.and_then(tag_of);
        let version = table.and_then(|table| table.get("version"));
        let version = version.or(self.0.get("version")).map(Spot::whole);
        let is_filled_in = table.is_some_and(is_fetched_by_version) || has_placeholder(image);
        match (version.filter(|_| is_filled_in), tag) {
            (Some(version), Some(tag)) if tag.text().contains(VERSION) => {
                versions.push(stated(version, Versioned::Tag(tag.text().to_owned())));
            }
            (Some(version), _) => versions.push(stated(version, Versioned::Source)),
            (None, Some(tag)) => versions.extend(tag_version(tag)),
            (None, None) => {
                let release = table.and_then(|table| table.get("gvisor"));
                versions.extend(release.map(|node| stated(Spot::whole(node), Versioned::Source)));
            }
        }
        versions
    }

    /// The source's `sha256` or `sha512`, or the digest in its image's reference.
    pub fn digests(&self, source: &Source) -> Vec<StatedDigest> {
        let mut nodes = Vec::new();
        for key in ["sha256", "sha512"] {
            let Some(node) = self.table(source).and_then(|table| table.get(key)) else {
                continue;
            };
            let by_arch = node.entries();
            nodes.extend(by_arch.map(|(arch, entry)| (&entry.node, arch.parse().ok())));
            nodes.extend(node.map().is_none().then_some((node, None)));
        }
        let image = self.image(source).filter(|node| node.text().contains('@'));
        nodes.extend(image.map(|node| (node, None)));
        let stated = |(node, arch): (&YamlNode, _)| {
            let digits = node.text().trim().rsplit(':').next()?;
            let spot = Spot::whole(node).narrowed(digits)?;
            Some(StatedDigest { spot, arch })
        };
        nodes.into_iter().filter_map(stated).collect()
    }

    /// A source as it applies to any architecture, also to one that the recipe does not build.
    pub fn definition(&self, source: &Source, arch: Arch) -> Result<SourceDefinition> {
        match source.definitions.get(&arch) {
            Some(definition) => Ok(definition.clone()),
            None => decode::definition_for(&self.0, &source.name, arch),
        }
    }

    /// How a source spells `{arch}`.
    pub fn spelling(&self, source: &Source, arch: Arch) -> &str {
        let spellings = self.table(source).and_then(|table| table.get("arch"));
        let spelling = spellings.and_then(|map| map.get(arch.name()));
        spelling.map_or(arch.name(), YamlNode::text)
    }

    /// An item of `host.images` is a source that has no table.
    fn table(&self, source: &Source) -> Option<&YamlNode> {
        self.0.get("sources")?.get(&source.name)
    }

    fn image(&self, source: &Source) -> Option<&YamlNode> {
        if let Some(table) = self.table(source) {
            return table.get("image");
        }
        let mut items = self.0.get("host")?.items_of("images").iter();
        items.find(|item| item.at.span == source.at.span)
    }
}

fn has_placeholder(node: Option<&YamlNode>) -> bool {
    node.is_some_and(|node| node.text().contains(VERSION))
}

fn is_fetched_by_version(table: &YamlNode) -> bool {
    let of_repository = |repository: &YamlNode| {
        let mut suites = repository.items_of("suite").iter();
        has_placeholder(repository.get("url")) || suites.any(|suite| has_placeholder(Some(suite)))
    };
    (table.get("github").is_some() && table.get("tag").is_none())
        || FETCHED_BY.iter().any(|key| has_placeholder(table.get(key)))
        || table.get("repository").is_some_and(of_repository)
}

fn package_version(item: &YamlNode) -> Option<StatedVersion> {
    let (_, version) = item.text().split_once('=')?;
    let spot = Spot::whole(item).narrowed(version)?;
    let of = Versioned::Package(AptSource::name_in(item.text()).to_owned());
    (!version.contains('*')).then_some(StatedVersion { spot, of })
}

fn tag_of(reference: &YamlNode) -> Option<Spot> {
    let name = reference.text().trim().split('@').next()?;
    let (_, tag) = name.rsplit('/').next()?.split_once(':')?;
    Spot::whole(reference).narrowed(name)?.narrowed(tag)
}

/// A tag is its own version, but for an `{arch}` before or after that.
fn tag_version(tag: Spot) -> Option<StatedVersion> {
    let written = tag.text().to_owned();
    let mut parts = written.split("{arch}");
    let version = parts.find(|part| part.contains(|c: char| c.is_ascii_digit()))?;
    let version = version.trim_matches(['-', '_', '.']);
    let (before, after) = written.rsplit_once(version)?;
    Some(StatedVersion {
        spot: tag.narrowed(version)?,
        of: Versioned::Tag(format!("{before}{VERSION}{after}")),
    })
}
