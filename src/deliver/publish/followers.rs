//! Protecting the nodes that follow a directory with `systemd-sysupdate`.
//!
//! They take the newest version of their extension, whatever it was built for.

use std::path::Path;

use super::directory::PublishedDirectory;
use super::version_order::rank;
use crate::deliver::provision::{
    Delivery, GeneratedFile, Site, UpdateDefinition, definition_names, update_file_names,
};
use crate::extension::manifest::{self, Manifest};
use crate::image::format::Raw;
use crate::image::os_release::{OsRelease, WILDCARD};
use crate::recipe::{Compression, FileSystem};
use crate::support::arch::Arch;
use crate::support::digest::Sha256;
use crate::support::error::{Context, Result, error};
use crate::target::Profile;

const MANIFEST_LIMIT: u64 = 64 << 20;

/// What a run does about the nodes that follow its extension.
#[derive(Default)]
pub struct Followers {
    /// The update files that must go, since this run would not have written them.
    pub withdrawn: Vec<String>,
    /// The file that records that there are followers, once their definition has gone.
    pub notice: Option<GeneratedFile>,
    /// Whether earlier nodes were told to verify nothing, and new ones no longer are.
    pub are_unverified: bool,
}

/// Refuses a version that would break a follower. `source` is the build's output directory.
pub fn check(
    directory: &PublishedDirectory,
    source: &Path,
    delivery: &Delivery<'_>,
    site: &Site,
) -> Result<Followers> {
    let name = &delivery.manifest.name;
    let notice_name = format!("{name}.followers.txt");
    let served = served_definition(directory, name)?;
    let wanted = site.updates.definition();
    let writes_definition = delivery.serves_updates(site);
    if served.is_some() || writes_definition || directory.serves(&notice_name) {
        check_versions(directory, source, delivery, writes_definition)?;
    }
    if served.is_none() || served == wanted {
        return Ok(Followers::default());
    }

    let mut followers = Followers {
        are_unverified: served == Some(UpdateDefinition::Unverified),
        ..Followers::default()
    };
    if !writes_definition {
        let text = format!(
            "Nodes were told to follow this directory for the extension {name}.
While this file is here, nodegraft refuses a version that they could not merge.
"
        );
        followers.notice = Some(GeneratedFile::new(notice_name, None, text));
    }
    for file in update_file_names(name) {
        let is_unchanged = directory.found(&file)?.as_ref() == directory.listing.get(&file);
        if directory.serves(&file) && is_unchanged {
            followers.withdrawn.push(file);
        }
    }
    Ok(followers)
}

fn served_definition(
    directory: &PublishedDirectory,
    name: &str,
) -> Result<Option<UpdateDefinition>> {
    for file in definition_names(name) {
        if directory.serves(&file)
            && let Some(bytes) = directory.read(&file)?
            && let Some(definition) = UpdateDefinition::parse(name, &bytes)
        {
            return Ok(Some(definition));
        }
    }
    Ok(None)
}

fn check_versions(
    directory: &PublishedDirectory,
    source: &Path,
    delivery: &Delivery<'_>,
    has_own_followers: bool,
) -> Result<()> {
    let name = &delivery.manifest.name;
    // sysupdate passes over an image with no version, or with a `~` in it.
    let Some(version) = delivery.manifest.version.as_deref() else {
        return Ok(());
    };
    if version.contains('~') {
        return Ok(());
    }
    for sysext in &delivery.sysexts {
        let new = NodeDemands::read(&source.join(&sysext.artifact.path), delivery.manifest)?;
        for (other_version, file) in directory.images(name, sysext.arch) {
            if other_version == version || other_version.contains('~') {
                continue;
            }
            let other = NodeDemands::read(&directory.path(file), delivery.manifest)
                .context(|| format!("cannot tell which nodes the published {file} is for"))
                .map_err(|error| {
                    error.replace_hint("publish that version again, or delete its files")
                })?;
            let (older, newer, obstacle) = if rank(other_version) <= rank(version) {
                (other_version, version, other.obstacle_to(&new, sysext.arch))
            } else if has_own_followers {
                (version, other_version, new.obstacle_to(&other, sysext.arch))
            } else {
                continue;
            };
            if let Some(obstacle) = obstacle {
                return Err(error!(
                    "this directory serves updates, and nodes with {name} {older} would take {newer}, which is not for them: {obstacle}"
                )
                .hint(format!(
                    "publish it to another directory, or under another `name`; if no node is left that {older} is for, delete the files of {other_version} first"
                )));
            }
        }
    }
    Ok(())
}

/// What an image demands of a node that is to merge it.
struct NodeDemands {
    base: manifest::Base,
    /// The fingerprint of the certificate that signs the dm-verity root hash.
    signer: Option<Sha256>,
    format: FileSystem,
    compression: Compression,
}

impl NodeDemands {
    /// `extension` may be the manifest of any version of the image's extension.
    fn read(path: &Path, extension: &Manifest) -> Result<Self> {
        let raw = Raw::open(path)?;
        let manifest_path = extension.data_directory()?.join(manifest::FILE_NAME)?;
        let bytes = raw.view().read(&manifest_path, MANIFEST_LIMIT)?;
        let bytes = bytes.ok_or_else(|| error!("it has no manifest"))?;
        let signature = raw.verity().and_then(|verity| verity.signature.as_ref());
        Ok(Self {
            base: Manifest::parse(&bytes)?.base,
            signer: signature.and_then(|signature| signature.certificate),
            format: serde_json::from_value(raw.format().into())?,
            compression: serde_json::from_value(raw.compression().into())?,
        })
    }

    /// Says why a node that runs this image could not run `newer`.
    fn obstacle_to(&self, newer: &Self, arch: Arch) -> Option<String> {
        let (base, distro) = (&self.base, &self.base.distro);
        if let Some(mismatch) = self.release_mismatch(newer, arch) {
            return Some(mismatch);
        }
        if newer.signer != self.signer {
            return Some("its dm-verity signer differs, and a node that does not trust one image merges none".to_owned());
        }
        if (newer.base.kubernetes, newer.base.runtime) != (base.kubernetes, base.runtime) {
            return Some("it is built for another `base.kubernetes` or `base.runtime`".to_owned());
        }
        if self.profile().file_labels.is_some() && newer.profile().file_labels.is_none() {
            return Some(format!(
                "its files lack the SELinux labels that {distro} needs"
            ));
        }
        let is_unmountable = self.profile().unmountable.iter().any(|rule| {
            let compressions = rule.compressions.as_ref();
            rule.format == newer.format
                && compressions.is_none_or(|all| all.contains(&newer.compression))
        });
        if is_unmountable && (newer.format, newer.compression) != (self.format, self.compression) {
            return Some(format!(
                "{distro} is not known to mount its format and compression"
            ));
        }
        None
    }

    /// Applies systemd's own rule to the nodes that this image matches.
    fn release_mismatch(&self, newer: &Self, arch: Arch) -> Option<String> {
        let node = OsRelease(self.base.matches.clone());
        let image = OsRelease(newer.base.matches.clone());
        if node.get("ID") == Some(WILDCARD) {
            let id = image.get("ID").filter(|id| *id != WILDCARD)?;
            return Some(format!(
                "only some {id} nodes merge it, where every node merges the older one"
            ));
        }
        let release = self
            .base
            .release
            .as_deref()
            .and_then(|release| self.profile().release(release).ok());
        let systemd = release.and_then(|release| release.systemd);
        let mismatch = node.accepts(&image, arch, systemd).err()?;
        Some(mismatch.to_string())
    }

    fn profile(&self) -> &'static Profile {
        Profile::named(&self.base.distro).unwrap_or(Profile::any())
    }
}
