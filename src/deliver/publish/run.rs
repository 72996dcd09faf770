//! One run of `publish`. Whatever can be refused is refused before the first file is written.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

use super::directory::PublishedDirectory;
use super::plan::PlannedFile;
use super::staging::StagedFiles;
use super::{daemonset, followers, signature, sums, warnings};
use crate::deliver::provision::{
    self, BaseUrl, Delivery, FileKind, GeneratedFile, Site, UpdatePolicy,
};
use crate::deliver::rollout::{self, Rollout};
use crate::extension::artifact::ArtifactKind;
use crate::extension::audit;
use crate::extension::manifest::Manifest;
use crate::extension::sums::SUMS_FILE;
use crate::image::format::{self, Raw, oci};
use crate::remote::registry::{Client, Reference};
use crate::remote::sign::openpgp::SecretKey;
use crate::support::arch::Arch;
use crate::support::digest::Sha256;
use crate::support::error::{Result, error};
use crate::support::names::{ExtensionName, Version};
use crate::support::progress::Progress;
use crate::support::{disk, text};
use crate::wiring::Contents;

/// The kinds of artifacts that are published as they are, beside the images.
static FOR_THE_CLUSTER: [ArtifactKind; 2] =
    [ArtifactKind::RuntimeClasses, ArtifactKind::NodeLabels];

pub struct Options {
    pub url: BaseUrl,
    pub image: Option<Reference>,
    pub rollout: rollout::Options,
    /// The PEM certificates of a private CA.
    pub ca: Option<String>,
    pub key: Option<SecretKey>,
    /// Whether nodes are to follow the directory although no key signs it.
    pub unsigned_updates: bool,
    /// Whether a DaemonSet may change its pool, lose an architecture or move its tag.
    pub force: bool,
}

#[derive(Serialize)]
pub struct Published {
    pub name: ExtensionName,
    pub version: Option<Version>,
    pub url: String,
    /// The fingerprint of the key that signs the sums.
    pub signed_by: Option<String>,
    /// Whether anything in the directory is different now.
    pub changed: bool,
    pub files: Vec<PublishedFile>,
    /// The image that the DaemonSet's pods run.
    pub daemonset_image: Option<Reference>,
}

#[derive(Serialize)]
pub struct PublishedFile {
    pub kind: &'static str,
    pub name: String,
    pub arch: Option<Arch>,
    pub url: String,
    pub sha256: Sha256,
}

/// Adds the output in `source` to `destination`. With a `registry`, it pushes the DaemonSet's image.
pub fn publish(
    source: &Path,
    destination: &Path,
    options: &Options,
    registry: Option<&Client<'_>>,
    progress: &dyn Progress,
) -> Result<Published> {
    let updates = update_policy(options)?;
    let manifest = verified_manifest(source)?;
    refuse_nesting(source, destination)?;
    let delivery = Delivery::of(&manifest, |sysext| {
        Contents::of_image(&source.join(&sysext.artifact.path), &manifest.name)
    })?;
    let rollout = match &options.image {
        Some(image) => Rollout::of(source, &manifest, image, &options.rollout)?,
        None => None,
    };
    if rollout.is_none() && registry.is_some() {
        let title = delivery.title();
        return Err(
            error!("{title} has no DaemonSet, which needs a sysext and `install.sh`")
                .hint("leave out `--push-image`; `nodegraft push` sends the overlay image"),
        );
    }

    let key = options.key.as_ref();
    let mut directory = PublishedDirectory::open(destination, progress)?;
    signature::verify_listing(&mut directory, key)?;
    let site = Site {
        url: options.url.clone(),
        ca: options.ca.clone(),
        updates,
        image: overlay_reference(options.image.as_ref(), &manifest)?,
        served: directory.served(),
        instructions: containerd_instructions(source, &delivery)?,
    };
    let followers = followers::check(&directory, source, &delivery, &site)?;
    let mut files = plan_files(source, &delivery, &site)?;
    if let Some(rollout) = &rollout {
        files.extend(daemonset::plan(
            rollout,
            &delivery,
            &directory,
            options.force,
        )?);
    }
    if let Some(notice) = followers.notice.clone() {
        files.push(PlannedFile::text("followers", notice));
    }
    let mut needed = Vec::new();
    for file in &files {
        if file.is_needed(&directory, &delivery)? {
            needed.push(file);
        }
    }
    let holds_secrets = holds_secrets(source, &delivery)?;

    let mut listing = site.served.clone();
    listing.retain(|name, _| !followers.withdrawn.contains(name));
    listing.extend(files.iter().map(|file| (file.name.clone(), file.sha256)));
    let sums = sums::to_bytes(&listing);
    let signature = match key {
        Some(key) => signature::renew(&directory, key, &sums)?,
        None => None,
    };

    if let (Some(rollout), Some(registry)) = (&rollout, registry) {
        if !options.force {
            rollout.guard_tag(registry)?;
        }
        rollout.push(registry)?;
    }
    let has_same_sums = directory.read(SUMS_FILE)?.as_ref() == Some(&sums);
    let has_changes = !needed.is_empty() || signature.is_some() || !has_same_sums;
    if has_changes {
        let staged = StagedFiles::new(destination, disk::Readers::of(holds_secrets))?;
        for file in needed {
            file.stage(&staged, progress)?;
        }
        staged.commit(&sums, signature.as_deref())?;
    }

    let mut unlisted = Vec::from_iter(directory.listing.keys());
    unlisted.retain(|name| !listing.contains_key(*name));
    if !unlisted.is_empty() {
        let names = text::list(unlisted);
        progress.note(&format!(
            "{SUMS_FILE} no longer lists what was deleted: {names}"
        ));
    }
    warnings::report(&delivery, &site, &followers, holds_secrets, progress);
    let describe = |file: &PlannedFile<'_>| PublishedFile {
        kind: file.kind,
        name: file.name.clone(),
        arch: file.arch,
        url: site.url.file(&file.name),
        sha256: file.sha256,
    };
    Ok(Published {
        name: manifest.name.clone(),
        version: manifest.version.clone(),
        url: site.url.to_string(),
        signed_by: key.map(SecretKey::fingerprint),
        changed: has_changes || directory.was_repaired,
        files: files.iter().map(describe).collect(),
        daemonset_image: rollout.as_ref().map(|rollout| rollout.reference.clone()),
    })
}

fn update_policy(options: &Options) -> Result<UpdatePolicy> {
    if let Some(key) = &options.key {
        return Ok(UpdatePolicy::Signed(key.public()?));
    }
    if !options.unsigned_updates {
        return Ok(UpdatePolicy::Off);
    }
    if !options.url.is_https() {
        return Err(error!("`--unsigned-updates` needs an `https://` address, since nothing else would vouch for an update")
            .hint("sign the directory with `--gpg-key FILE`, or serve it over HTTPS"));
    }
    Ok(UpdatePolicy::Unsigned)
}

/// Verifying the output also shows that each artifact is a file within it.
fn verified_manifest(source: &Path) -> Result<Manifest> {
    let manifest = audit::check_directory(source, None, None)?.manifest;
    manifest.ok_or_else(|| error!("{} has no manifest", source.display()))
}

fn refuse_nesting(source: &Path, destination: &Path) -> Result<()> {
    let absolute = std::path::absolute(destination)?;
    let existing_part = absolute
        .ancestors()
        .find_map(|path| path.canonicalize().ok());
    let source = source.canonicalize()?;
    if existing_part.is_some_and(|path| path.starts_with(source)) {
        return Err(error!(
            "{} is within the output directory, which the next build replaces",
            destination.display()
        )
        .hint("name a directory of its own"));
    }
    Ok(())
}

/// A manifest of release 0.1.0 does not say, but such an image keeps only its secrets from other users.
fn holds_secrets(source: &Path, delivery: &Delivery<'_>) -> Result<bool> {
    if delivery.manifest.nodegraft == "0.1.0" {
        for sysext in &delivery.sysexts {
            if format::has_private_file(&source.join(&sysext.artifact.path))? {
                return Ok(true);
            }
        }
    }
    Ok(delivery.manifest.holds_secrets)
}

/// A bare repository gets the tag that `push` gave it, since other programs would take `latest`.
fn overlay_reference(image: Option<&Reference>, manifest: &Manifest) -> Result<Option<String>> {
    let Some(image) = image else {
        return Ok(None);
    };
    if image.tag.is_some() || image.digest.is_some() {
        return Ok(Some(image.to_string()));
    }
    let tag = oci::tag(manifest.version.as_ref()).parse()?;
    Ok(Some(image.tagged(tag).to_string()))
}

/// Reads each image's instructions for containerd's schema 2, which only the EKS user data needs.
fn containerd_instructions(
    source: &Path,
    delivery: &Delivery<'_>,
) -> Result<BTreeMap<Arch, String>> {
    let mut instructions = BTreeMap::new();
    if !delivery.publishes(FileKind::Eks) {
        return Ok(instructions);
    }
    let path = delivery.manifest.data_directory()?.join("containerd.2")?;
    for sysext in &delivery.sysexts {
        let raw = Raw::open(&source.join(&sysext.artifact.path))?;
        if let Some(bytes) = raw.view().read(&path, 16 << 20)? {
            instructions.insert(sysext.arch, text::decode(&bytes)?);
        }
    }
    Ok(instructions)
}

/// Plans the images, the provisioning files and the files for the cluster.
fn plan_files<'a>(
    source: &Path,
    delivery: &Delivery<'_>,
    site: &Site,
) -> Result<Vec<PlannedFile<'a>>> {
    let mut files = Vec::new();
    for sysext in &delivery.sysexts {
        files.push(PlannedFile::sysext(source, sysext));
    }
    for (kind, file) in provision::published_files(delivery, site)? {
        files.push(PlannedFile::text(kind.name(), file));
    }
    for artifact in &delivery.manifest.artifacts {
        if let Some(kind) = FOR_THE_CLUSTER.iter().find(|kind| **kind == artifact.kind) {
            let bytes =
                text::read_limited(disk::open(&source.join(&artifact.path))?, artifact.size)?;
            let name = delivery.file_name(artifact.path.rsplit('/').next().unwrap_or_default());
            files.push(PlannedFile::text(
                kind.name(),
                GeneratedFile::new(name, None, bytes),
            ));
        }
    }
    Ok(files)
}
