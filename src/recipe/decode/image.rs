//! Decodes the `image` of a source or a base.

use super::placeholders::Placeholders;
use super::values::is_made_of;
use crate::recipe::findings::Findings;
use crate::recipe::local::local_path;
use crate::recipe::model::{ImagePlace, ImageSource};
use crate::recipe::node::YamlNode;
use crate::support::error::{Result, error};

/// skopeo's names for local images. They are ignored, because the content shows what a path holds.
const TRANSPORTS: [&str; 3] = ["oci:", "oci-archive:", "docker-archive:"];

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
    })
}

fn place(written: &str, node: &YamlNode) -> Result<ImagePlace> {
    let remote = written
        .strip_prefix("docker://")
        .or(written.strip_prefix("oci://"));
    let local = TRANSPORTS
        .iter()
        .find_map(|transport| written.strip_prefix(transport));
    if remote.is_none() && !written.contains("://") {
        let text = local.unwrap_or(written);
        let (path, tag) = match text.split_once(':') {
            Some((path, tag)) => (path, Some(tag.to_owned())),
            None => (text, None),
        };
        let path = local_path(path, &node.at)?;
        let is_archive = [".tar", ".tgz", ".tar.gz", ".tar.zst"]
            .iter()
            .any(|end| path.written.ends_with(end));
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
