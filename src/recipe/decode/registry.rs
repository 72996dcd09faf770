//! Decodes `containerd.registries`.

use url::Url;

use super::values::is_made_of;
use crate::recipe::findings::Findings;
use crate::recipe::local::local_path;
use crate::recipe::model::RegistryHosts;
use crate::recipe::node::{Entry, YamlNode};
use crate::support::error::{Context, Located, Result, error};

/// containerd's name for every registry that has no settings of its own.
const DEFAULT: &str = "_default";

pub fn registries(containerd: &YamlNode, findings: &mut Findings) -> Vec<Located<RegistryHosts>> {
    containerd
        .entries_of("registries")
        .map(|(name, entry)| entry.locate(registry(name, entry, findings)))
        .collect()
}

fn registry(name: &str, entry: &Entry, findings: &mut Findings) -> RegistryHosts {
    findings.keep(validate_name(name).at(&entry.key_at));
    let table = &entry.node;
    if table.items_of("mirrors").is_empty() && table.get("ca").is_none() {
        let error =
            error!("the registry `{name}` has no settings").hint("give it `mirrors`, `ca` or both");
        findings.add(error.at(&entry.key_at));
    }
    RegistryHosts {
        name: name.to_owned(),
        mirrors: findings.items(table, "mirrors", mirror),
        ca: findings.field(table, "ca", |node| local_path(node.text(), &node.at)),
    }
}

/// containerd looks a registry up by the first part of an image's name, and passes over any other name in silence.
fn validate_name(name: &str) -> Result<()> {
    let (host, port) = match name.split_once(':') {
        Some((host, port)) => (host, Some(port)),
        None => (name, None),
    };
    let is_port = |port: &str| {
        port.parse::<u16>()
            .is_ok_and(|number| number.to_string() == port)
    };
    let is_host = host.split('.').all(|label| is_made_of(label, "-")) && !host.starts_with('-');
    // In an image's name, a first part without a dot or a port belongs to a repository of docker.io.
    let is_repository = !name.contains(['.', ':']) && name != "localhost";
    let hint = match name {
        DEFAULT => return Ok(()),
        "*" | "default" => "write `_default` for every registry that has no settings of its own",
        "hub.docker.com" | "index.docker.io" | "registry-1.docker.io" => "write `docker.io`",
        _ if is_host && !is_repository && port.is_none_or(is_port) => return Ok(()),
        _ => {
            "give the host and any port as an image's name has them, such as `registry.example.org:5000`"
        }
    };
    Err(error!("containerd knows no registry by the name `{name}`").hint(hint))
}

fn mirror(node: &YamlNode) -> Result<Url> {
    let parsed = Url::parse(node.text()).ok();
    let is_mirror =
        |url: &Url| matches!(url.scheme(), "https" | "http") && !url.as_str().contains(['"', '\\']);
    let Some(url) = parsed.filter(is_mirror) else {
        return Err(error!("this is not the address of a mirror")
            .hint("give it with its scheme, such as `https://mirror.example.org`"));
    };
    if !url.username().is_empty() || url.password().is_some() {
        return Err(error!("containerd ignores a login in a mirror's address")
            .hint("remove it, and keep the login in the node's own configuration"));
    }
    if url.query().is_some() || url.fragment().is_some() {
        return Err(
            error!("containerd ignores what follows `?` or `#` in a mirror's address")
                .hint("end the address before it"),
        );
    }
    Ok(url)
}
