//! The definition by which `systemd-sysupdate` follows a published directory.

use super::delivery::Delivery;
use super::files::{GeneratedFile, ProvisionedFile};
use super::site::{Site, UpdateDefinition, UpdatePolicy};

/// systemd 257 and later read the first of these files, and earlier versions the second.
pub fn definition_names(extension: &str) -> [String; 2] {
    [format!("{extension}.transfer"), format!("{extension}.conf")]
}

/// Returns the published names of the definitions and of the public key.
pub fn update_file_names(extension: &str) -> [String; 3] {
    let [transfer, conf] = definition_names(extension);
    [transfer, conf, key_name(extension)]
}

fn key_name(extension: &str) -> String {
    format!("{extension}.pubring.gpg")
}

/// `publish` and `install.sh remove` know a definition of ours by this start.
fn header(extension: &str) -> String {
    format!("# In /etc/sysupdate.{extension}.d/, for ")
}

impl UpdateDefinition {
    /// Returns `None` for a file that nodegraft did not write for this extension.
    pub fn parse(extension: &str, bytes: &[u8]) -> Option<Self> {
        let text = str::from_utf8(bytes).ok()?;
        if !text.starts_with(&header(extension)) {
            return None;
        }
        if text.lines().any(|line| line == "Verify=no") {
            return Some(Self::Unverified);
        }
        Some(Self::Verified)
    }
}

pub fn published(delivery: &Delivery<'_>, site: &Site) -> Vec<GeneratedFile> {
    let mut files = Vec::new();
    for (name, text) in definitions(delivery, site) {
        files.push(GeneratedFile::new(name, None, text));
    }
    if let Some(key) = public_key(delivery, site) {
        files.push(GeneratedFile::new(
            key_name(&delivery.manifest.name),
            None,
            key,
        ));
    }
    files
}

/// Returns the definitions as a node has them, or none if nodes do not follow the site.
pub fn node_files(delivery: &Delivery<'_>, site: &Site) -> Vec<ProvisionedFile> {
    let mut files = Vec::new();
    for (name, text) in definitions(delivery, site) {
        let path = format!("/etc/sysupdate.{}.d/{name}", delivery.manifest.name);
        files.push(ProvisionedFile { path, text });
    }
    files
}

/// Returns the OpenPGP key that nodes must trust in order to follow the site.
pub fn public_key<'a>(delivery: &Delivery<'_>, site: &'a Site) -> Option<&'a [u8]> {
    match &site.updates {
        UpdatePolicy::Signed(key) if delivery.serves_updates(site) => Some(key),
        _ => None,
    }
}

/// Returns the directory in which a node keeps the extension's versions.
pub fn store(delivery: &Delivery<'_>) -> String {
    format!(
        "{}/{}",
        delivery.profile.distro.store, delivery.manifest.name
    )
}

/// Returns the path at which systemd finds the image, or the link to it.
pub fn current(delivery: &Delivery<'_>) -> String {
    format!(
        "{}/{}.raw",
        delivery.profile.distro.lookup, delivery.manifest.name
    )
}

/// Returns the name and the text of each definition.
fn definitions(delivery: &Delivery<'_>, site: &Site) -> Vec<(String, String)> {
    if !delivery.serves_updates(site) {
        return Vec::new();
    }
    let name = &delivery.manifest.name;
    let verify = match site.updates {
        UpdatePolicy::Unsigned => "no",
        UpdatePolicy::Signed(_) | UpdatePolicy::Off => "yes",
    };
    let url = site.url.to_string().replace('%', "%%");
    let (header, store, current) = (header(name), store(delivery), current(delivery));
    let text = format!(
        "{header}`systemd-sysupdate --component={name} update`.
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
    definition_names(name)
        .map(|file| (file, text.clone()))
        .into()
}
