//! Decodes the `image` of a source or a base, and the items of `host.images`.

use std::collections::{BTreeMap, BTreeSet};

use super::placeholders::Placeholders;
use super::values::is_made_of;
use crate::recipe::findings::Findings;
use crate::recipe::local::local_path;
use crate::recipe::model::{ImagePlace, ImageSource, PerArch, Source, SourceDefinition};
use crate::recipe::node::YamlNode;
use crate::support::digest::Sha256;
use crate::support::error::{Context, Result, error};

/// skopeo's names for local images. They are ignored, because the content shows what a path holds.
const TRANSPORTS: [&str; 3] = ["oci:", "oci-archive:", "docker-archive:"];
/// Starts the name of each source that stands for an item of `host.images`.
const CARRIED_PREFIX: &str = "host.images.";

pub fn image(
    table: &YamlNode,
    placeholders: &Placeholders,
    findings: &mut Findings,
) -> Option<ImageSource> {
    let variant = table.get("variant").and_then(|node| match node.map() {
        Some(_) => node.get(placeholders.arch.name()),
        None => Some(node),
    });
    Some(ImageSource {
        variant: variant.map(|node| node.text().to_ascii_lowercase()),
        place: findings.field(table, "image", |node| {
            place(&placeholders.fill(node)?, node)
        })?,
        is_carried: false,
    })
}

/// Adds a source for each item of `host.images`, so that it is locked, bundled and listed like any other.
pub fn add_carried(
    sources: &mut Vec<Source>,
    root: &YamlNode,
    placeholders: &PerArch<Placeholders>,
    findings: &mut Findings,
) {
    let items = root.get("host").map(|host| host.items_of("images"));
    let items: BTreeMap<_, _> = items
        .unwrap_or_default()
        .iter()
        .map(|item| (item.text(), item))
        .collect();
    let mut stems = BTreeSet::new();
    let shared_stems: BTreeSet<_> = items
        .keys()
        .map(|written| stem(written))
        .filter(|stem| !stems.insert(stem.clone()))
        .collect();
    for (written, item) in items {
        let mut name = format!("{CARRIED_PREFIX}{}", stem(written));
        if shared_stems.contains(&stem(written)) {
            name += &format!("-{:.8}", Sha256::of(written).to_string());
        }
        if let Some(twin) = sources.iter().find(|source| *source.name == *name) {
            let clash = error!("`{name}` names an image of `host.images` in the lock");
            findings.add(clash.at(&twin.at).hint("rename this source"));
        }
        sources.extend(findings.keep(carried(&name, item, placeholders).at(&item.at)));
    }
    sources.sort_by(|one, other| one.name.cmp(&other.name));
}

fn carried(name: &str, item: &YamlNode, placeholders: &PerArch<Placeholders>) -> Result<Source> {
    let mut definitions = PerArch::new();
    for (&arch, placeholders) in placeholders {
        let image = ImageSource {
            place: place(&placeholders.fill(item)?, item)?,
            variant: None,
            is_carried: true,
        };
        definitions.insert(arch, SourceDefinition::of_image(image));
    }
    Ok(Source {
        name: name.parse()?,
        at: item.at.clone(),
        definitions,
    })
}

/// The words of a repository's or a file's own name: `pause` for `registry.k8s.io/pause:3.10`.
fn stem(written: &str) -> String {
    const MAX_LENGTH: usize = 40;
    let last_part = written.trim_end_matches('/').rsplit('/').next();
    let last_part = last_part.unwrap_or_default();
    let last_part = without_transport(last_part).unwrap_or(last_part);
    let own_name = last_part.split([':', '@', '.']).next().unwrap_or_default();
    let words = own_name.split(|c: char| !c.is_ascii_alphanumeric());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    if words.is_empty() {
        return "image".to_owned();
    }
    let stem = format!("{:.MAX_LENGTH$}", words.join("-"));
    stem.trim_end_matches('-').to_owned()
}

fn without_transport(written: &str) -> Option<&str> {
    TRANSPORTS
        .iter()
        .find_map(|transport| written.strip_prefix(transport))
}

fn place(written: &str, node: &YamlNode) -> Result<ImagePlace> {
    let remote = written
        .strip_prefix("docker://")
        .or(written.strip_prefix("oci://"));
    let local = without_transport(written);
    if remote.is_none() && !written.contains("://") {
        let text = local.unwrap_or(written);
        let (path, tag) = match text.split_once(':') {
            Some((path, tag)) => (path, Some(tag.to_owned())),
            None => (text, None),
        };
        let path = local_path(path, &node.at)?;
        let is_archive = ImagePlace::is_archive_name(&path.written);
        let is_layout = || path.resolved.join("index.json").is_file();
        if local.is_some() || written.starts_with(['.', '/']) || is_archive || is_layout() {
            return Ok(ImagePlace::Local(path, tag));
        }
    }
    let reference = remote.unwrap_or(written);
    let has_login = reference
        .split_once('@')
        .is_some_and(|(_, rest)| rest.contains('/'));
    if has_login || !is_made_of(reference, "._-/:@[]") || reference.contains("//") {
        return Err(error!("this is not an image's reference")
            .hint("write `HOST/REPOSITORY:TAG`, and log in with `docker login`; or `oci:PATH` for a local image"));
    }
    Ok(ImagePlace::Registry(reference.to_owned()))
}
