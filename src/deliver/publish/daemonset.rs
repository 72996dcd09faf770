//! The DaemonSet's files in a published directory.

use std::io;

use super::directory::PublishedDirectory;
use super::plan::{PlannedContent, PlannedFile};
use super::version_order::rank;
use crate::deliver::provision::{Delivery, GeneratedFile};
use crate::deliver::rollout::{ARCHIVE, Rollout};
use crate::support::arch::Arch;
use crate::support::digest::Hashing;
use crate::support::error::{Result, error};

/// Returns the two manifests and the image's archive. Unless `force` is set, refuses files that
/// would take nodes or an image away from a DaemonSet that is published.
pub fn plan<'a>(
    rollout: &'a Rollout<'a>,
    delivery: &Delivery<'_>,
    directory: &PublishedDirectory,
    force: bool,
) -> Result<Vec<PlannedFile<'a>>> {
    let mut archive = Hashing::new(io::sink());
    rollout.write_archive(&mut archive)?;
    let archive = PlannedFile {
        kind: "daemonset-image",
        name: delivery.file_name(ARCHIVE),
        arch: None,
        sha256: archive.checksum().sha256,
        content: PlannedContent::DaemonSetImage(rollout),
    };
    let manifests = rollout.manifests()?;
    let mut files = Vec::new();
    for (suffix, text) in &manifests {
        let file = GeneratedFile::new(delivery.file_name(suffix), None, text.as_str());
        files.push(PlannedFile::text("daemonset", file));
    }
    if !force {
        let [(install_suffix, _), _] = &manifests;
        if let Some(name) = predecessor(delivery, directory, install_suffix) {
            rollout.check_replaces(&name, &directory.read(&name)?.unwrap_or_default())?;
        }
        check_other_instances(delivery, directory, &archive, &files)?;
    }
    files.insert(0, archive);
    Ok(files)
}

/// Returns the name of the manifest whose objects the new one would replace in a cluster: that of
/// the same version, or else that of the newest.
fn predecessor(
    delivery: &Delivery<'_>,
    directory: &PublishedDirectory,
    suffix: &str,
) -> Option<String> {
    let own = delivery.file_name(suffix);
    if directory.serves(&own) {
        return Some(own);
    }
    let name = &delivery.manifest.name;
    let mut images = directory.images(name, Arch::Amd64);
    images.extend(directory.images(name, Arch::Arm64));
    images.sort_by_key(|&(version, _)| rank(version));
    let newest_first = images.iter().rev();
    newest_first
        .map(|(version, _)| format!("{name}_{version}.{suffix}"))
        .find(|file| directory.serves(file))
}

/// The instances of one version share an archive, and each names its image by digest.
fn check_other_instances(
    delivery: &Delivery<'_>,
    directory: &PublishedDirectory,
    archive: &PlannedFile<'_>,
    manifests: &[PlannedFile<'_>],
) -> Result<()> {
    let served = directory.served();
    if served
        .get(&archive.name)
        .is_none_or(|digest| *digest == archive.sha256)
    {
        return Ok(());
    }
    let prefix = delivery.file_name("daemonset");
    for name in served.keys() {
        let is_rewritten = manifests.iter().any(|file| file.name == *name);
        if name.starts_with(&prefix) && name.ends_with(".yaml") && !is_rewritten {
            return Err(error!("{} would no longer hold the image that {name} names", archive.name)
                .hint("build for the same architectures, or pass `--force` and publish that instance again"));
        }
    }
    Ok(())
}
