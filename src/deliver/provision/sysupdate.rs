//! The definition by which `systemd-sysupdate` follows a published folder.

use super::{Delivery, File, NodeFile, Site};
use crate::support::error::Result;

/// The keys that systemd trusts. Where it exists, the vendor's are not read.
pub const KEYRING: &str = "/etc/systemd/import-pubring.gpg";
pub const VENDOR_KEYRING: &str = "/usr/lib/systemd/import-pubring.gpg";

/// systemd 257 and later read the first, and earlier versions the second.
const SUFFIXES: [&str; 2] = ["transfer", "conf"];

pub fn is_wanted(delivery: &Delivery<'_>) -> bool {
    delivery.publishes("sysupdate") && !delivery.images.is_empty()
}

pub fn obstacle(delivery: &Delivery<'_>, site: &Site) -> Option<&'static str> {
    match &delivery.manifest.version {
        _ if site.url.is_s3() => Some("it cannot fetch from `s3://`"),
        None => Some("the recipe has no `version`"),
        Some(version) if version.contains('~') => Some("it passes over a version that has a `~`"),
        Some(_)
            if delivery
                .images
                .iter()
                .any(|it| it.unsigned_root_hash().is_some()) =>
        {
            Some("an unsigned dm-verity root hash would stay behind, and not fit the next image")
        }
        Some(_) => None,
    }
}

pub fn published(delivery: &Delivery<'_>, site: &Site) -> Result<Vec<File>> {
    let name = &delivery.manifest.name;
    let mut files: Vec<_> = definitions(delivery, site)
        .map(|(name, text)| File::new(name, None, text))
        .collect();
    if let Some(keyring) = site.keyring.clone().filter(|_| !files.is_empty()) {
        files.push(File::new(format!("{name}.pubring.gpg"), None, keyring));
    }
    Ok(files)
}

/// Empty where nodes cannot follow the site.
pub fn node_files(delivery: &Delivery<'_>, site: &Site) -> Vec<NodeFile> {
    let folder = format!("/etc/sysupdate.{}.d", delivery.manifest.name);
    let place = |(name, text)| NodeFile {
        path: format!("{folder}/{name}"),
        text,
    };
    definitions(delivery, site).map(place).collect()
}

/// The folder in which a node keeps the extension's versions.
pub fn store(delivery: &Delivery<'_>) -> String {
    format!(
        "{}/{}",
        delivery.target.distro.store, delivery.manifest.name
    )
}

/// Where systemd finds the image, or the link to it.
pub fn current(delivery: &Delivery<'_>) -> String {
    format!(
        "{}/{}.raw",
        delivery.target.distro.lookup, delivery.manifest.name
    )
}

fn definitions(delivery: &Delivery<'_>, site: &Site) -> impl Iterator<Item = (String, String)> {
    let name = delivery.manifest.name.clone();
    let is_possible = is_wanted(delivery) && obstacle(delivery, site).is_none();
    let verify = if site.keyring.is_some() { "yes" } else { "no" };
    let url = site.url.to_string().replace('%', "%%");
    let (store, current) = (store(delivery), current(delivery));
    let text = format!(
        "# In /etc/sysupdate.{name}.d/, for `systemd-sysupdate --component={name} update`.
[Transfer]
Verify={verify}

[Source]
Type=url-file
Path={url}
MatchPattern={name}_@v_%a.raw

[Target]
Type=regular-file
Path={store}
MatchPattern={name}_@v_%a.raw
Mode=0600
InstancesMax=3
CurrentSymlink={current}
"
    );
    let suffixes = SUFFIXES.into_iter().filter(move |_| is_possible);
    suffixes.map(move |suffix| (format!("{name}.{suffix}"), text.clone()))
}
