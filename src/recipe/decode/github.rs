//! Decodes a `github` source.

use super::placeholders::Placeholders;
use super::values::is_made_of;
use crate::recipe::findings::Findings;
use crate::recipe::github::{Checksums, GithubSource};
use crate::recipe::node::YamlNode;
use crate::support::digest::Digest;
use crate::support::error::{Result, error};

pub fn github(
    table: &YamlNode,
    digest: Option<Digest>,
    placeholders: &Placeholders,
    findings: &mut Findings,
) -> Option<GithubSource> {
    let at = &table.entry("github")?.key_at;
    let repository = findings.field(table, "github", repository);
    let tag = findings.field(table, "tag", |node| name(node, placeholders));
    let asset = findings.field(table, "asset", |node| name(node, placeholders));
    let checksums = findings.field(table, "checksums", |node| {
        if node.text().contains("://") {
            placeholders.url(node).map(Checksums::Address)
        } else {
            name(node, placeholders).map(Checksums::Asset)
        }
    });
    if table.get("asset").is_none() {
        let error = error!("the source does not say which asset to take").at(at);
        findings.add(error.hint("add `asset`, such as `tool-{version}-linux-{arch}.tar.gz`"));
    }
    if table.get("tag").is_none() && placeholders.version.is_none() {
        let error = error!("the source does not say which release to take").at(at);
        findings.add(error.hint("add `version` to the source or to the recipe"));
    }
    let has_version = |key| {
        let written = table.get(key);
        written.is_some_and(|node| node.text().contains("{version}"))
    };
    let is_versioned = tag.is_none() || ["tag", "asset", "checksums"].into_iter().any(has_version);
    let version = placeholders.version.filter(|_| is_versioned);
    Some(GithubSource {
        repository: repository?,
        version: version.map(str::to_owned),
        tag,
        asset: asset?,
        digest,
        checksums,
    })
}

fn repository(node: &YamlNode) -> Result<String> {
    let is_name = |part: &str| is_made_of(part, "._-") && !matches!(part, "." | "..");
    match node.text().split_once('/') {
        Some((owner, name)) if is_name(owner) && is_name(name) => Ok(node.text().to_owned()),
        _ => Err(error!("this is not the name of a repository on GitHub")
            .hint("write `OWNER/NAME`, such as `containers/crun`")),
    }
}

/// The name of a tag or an asset, with only `{arch}` filled in.
fn name(node: &YamlNode, placeholders: &Placeholders) -> Result<String> {
    let filled = placeholders.fill(node)?;
    if !is_made_of(&filled, "._-+~@/=,") || filled.contains("..") {
        return Err(error!("`{filled}` is not the name of a tag or an asset")
            .hint("write the exact name, in which only `{arch}` and `{version}` are filled in"));
    }
    placeholders.fill_arch(node)
}
