//! Adds an output to a flat folder that nodes fetch from, with the files that tell them to.

mod daemonset;
mod folder;
mod signature;

use std::collections::BTreeMap;
use std::path::Path;

use daemonset::DaemonSet;
use folder::Folder;
use serde::Serialize;

use crate::build::output::SUMS_FILE;
use crate::deliver::provision::{BaseUrl, Delivery, File, Image, Site};
use crate::deliver::rollout::{self, Rollout};
use crate::extension::audit;
use crate::extension::manifest::Manifest;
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
const FOR_THE_CLUSTER: [&str; 2] = ["runtimeclasses", "node-labels"];

pub struct Options<'a> {
    pub url: BaseUrl,
    pub image: Option<Reference>,
    pub rollout: rollout::Options,
    /// Takes the DaemonSet's image, if that is to be pushed.
    pub registry: Option<&'a Client<'a>>,
    /// PEM certificates.
    pub ca: Option<String>,
    pub key: Option<SecretKey>,
}

#[derive(Serialize)]
pub struct Published {
    pub name: ExtensionName,
    pub version: Option<Version>,
    pub url: String,
    /// The fingerprint of the key that signs the sums.
    pub signed_by: Option<String>,
    /// Whether anything in the folder is different now.
    pub changed: bool,
    pub files: Vec<PublishedFile>,
    /// What the DaemonSet's pods run.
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

/// Whatever can be refused is refused before the first file is written.
pub fn publish(
    source: &Path,
    destination: &Path,
    options: Options<'_>,
    progress: &dyn Progress,
) -> Result<Published> {
    let Options {
        url,
        image,
        rollout,
        registry,
        ca,
        key,
    } = options;
    let manifest = verified_manifest(source)?;
    refuse_nesting(source, destination)?;
    let delivery = Delivery::of(&manifest, |image| {
        Contents::of_image(&source.join(&image.artifact.path), &manifest.name)
    })?;
    let rollout = (image.as_ref()).map(|it| Rollout::of(source, &manifest, it, &rollout));
    let daemonset = (rollout.transpose()?.flatten())
        .map(|rollout| DaemonSet::new(rollout, &delivery))
        .transpose()?;
    if daemonset.is_none() && registry.is_some() {
        let title = delivery.title();
        return Err(
            error!("{title} has no DaemonSet, which needs a sysext and `install.sh`")
                .hint("leave out `--push-image`; `nodegraft push` sends the overlay image"),
        );
    }
    let mut folder = Folder::open(destination, progress)?;

    let mut site = Site {
        url,
        ca,
        image: image.map(|it| as_pushed(it, &manifest)).transpose()?,
        keyring: key.as_ref().map(SecretKey::public).transpose()?,
        installers: BTreeMap::new(),
        instructions: BTreeMap::new(),
    };
    let mut files = Vec::new();
    let mut absent_images = Vec::new();
    let mut has_private_file = false;
    for image in &delivery.images {
        has_private_file |= format::has_private_file(&source.join(&image.artifact.path))?;
        if !holds(&folder, &delivery, image)? {
            absent_images.push(image);
        }
        let arch = Some(image.arch);
        files.push(("sysext", image.published_name(), arch, image.sha256()));
        let installer = image.installer_name();
        let kept = folder.read(&installer)?;
        let kept = kept.filter(|bytes| folder.listed(&installer) == Some(Sha256::of(bytes)));
        site.installers
            .extend(kept.map(|bytes| (image.arch, bytes)));
        if delivery.publishes("eks") {
            let instructions = instructions(source, &manifest, image)?;
            (site.instructions).extend(instructions.map(|text| (image.arch, text)));
        }
    }
    let mut texts = delivery.published(&site)?;
    texts.extend(cluster_files(source, &delivery)?);
    if let Some(it) = &daemonset {
        it.check_replaces(&folder, &delivery)?;
        texts.extend(it.manifests(&delivery)?);
        files.push((daemonset::ARCHIVE_KIND, it.name.clone(), None, it.sha256));
    }
    files.extend(
        texts.iter().map(|(kind, File { name, arch, bytes })| {
            (*kind, name.clone(), *arch, Sha256::of(bytes))
        }),
    );

    let deleted = folder.unlist_deleted(|name| files.iter().any(|file| file.1 == name));
    (files.iter()).for_each(|(_, name, _, digest)| folder.list(name, *digest));
    let signature = signature::next(&folder, key.as_ref())?;

    let mut changed = !absent_images.is_empty();
    if let Some(daemonset) = &daemonset {
        registry.map_or(Ok(()), |registry| daemonset.rollout.push(registry))?;
        changed |= daemonset.write_archive(&folder)?;
    }
    for image in absent_images {
        let name = image.published_name();
        let _task = progress.task(&format!("copying {name}"), None);
        folder.copy(&name, &source.join(&image.artifact.path), image.sha256())?;
    }
    for (_, file) in &texts {
        changed |= folder.write(&file.name, &file.bytes)?;
    }
    if let Some(signature) = signature {
        changed |= folder.write(signature::FILE, &signature)?;
    }
    changed |= folder.write(SUMS_FILE, &folder.sums())?;

    if !deleted.is_empty() {
        let deleted = text::list(deleted);
        progress.note(&format!(
            "{SUMS_FILE} no longer lists what was deleted: {deleted}"
        ));
    }
    warn(&delivery, &site, has_private_file, progress);
    let describe = |(kind, name, arch, sha256): (_, String, _, _)| PublishedFile {
        url: site.url.file(&name),
        kind,
        name,
        arch,
        sha256,
    };
    Ok(Published {
        name: manifest.name.clone(),
        version: manifest.version.clone(),
        url: site.url.to_string(),
        signed_by: key.map(|key| key.fingerprint()),
        changed,
        files: files.into_iter().map(describe).collect(),
        daemonset_image: daemonset.map(|it| it.rollout.reference),
    })
}

/// A repository's bare name would mean `latest` to other programs, where `push` took the version.
fn as_pushed(image: Reference, manifest: &Manifest) -> Result<String> {
    Ok(match (&image.tag, image.digest) {
        (None, None) => image.tagged(oci::tag(manifest.version.as_ref()).parse()?),
        _ => image,
    }
    .to_string())
}

/// Every artifact that it lists is then known to be a file within the folder.
fn verified_manifest(source: &Path) -> Result<Manifest> {
    let verified = audit::check_folder(source, None, None)?;
    (verified.manifest).ok_or_else(|| error!("{} has no manifest", source.display()))
}

fn refuse_nesting(source: &Path, destination: &Path) -> Result<()> {
    let absolute = std::path::absolute(destination)?;
    let existing = absolute.ancestors().find_map(|it| it.canonicalize().ok());
    let source_itself = source.canonicalize()?;
    if existing.is_some_and(|it| it.starts_with(source_itself)) {
        return Err(error!(
            "{} is within the output folder, which the next build replaces",
            destination.display()
        )
        .hint("name a folder of its own"));
    }
    Ok(())
}

/// Whether the folder has the image already. Refuses if it has given that name to other bytes.
fn holds(folder: &Folder, delivery: &Delivery<'_>, image: &Image<'_>) -> Result<bool> {
    let name = image.published_name();
    let found = folder.found(&name)?;
    match folder.listed(&name).or(found) {
        Some(other) if other != image.sha256() => Err(error!(
            "{} is already published with other bytes: {} has the SHA-256 {other}, not {}",
            delivery.title(),
            folder.path(&name).display(),
            image.sha256()
        )
        .hint("give the recipe a new `version`: nodes hold the old one to its digest")),
        _ => Ok(found == Some(image.sha256())),
    }
}

fn instructions(source: &Path, manifest: &Manifest, image: &Image<'_>) -> Result<Option<String>> {
    let raw = Raw::open(&source.join(&image.artifact.path))?;
    let path = manifest.data_folder()?.join("containerd.2")?;
    let bytes = raw.view().read(&path, 16 << 20)?;
    bytes.map(|bytes| text::decode(&bytes)).transpose()
}

fn cluster_files(source: &Path, delivery: &Delivery<'_>) -> Result<Vec<(&'static str, File)>> {
    let mut files = Vec::new();
    for artifact in &delivery.manifest.artifacts {
        if let Some(kind) = FOR_THE_CLUSTER.into_iter().find(|it| *it == artifact.kind) {
            let bytes =
                text::read_limited(disk::open(&source.join(&artifact.path))?, artifact.size)?;
            let name = delivery.file_name(artifact.path.rsplit('/').next().unwrap_or(kind));
            files.push((
                kind,
                File {
                    name,
                    arch: None,
                    bytes,
                },
            ));
        }
    }
    Ok(files)
}

fn warn(delivery: &Delivery<'_>, site: &Site, has_private_file: bool, progress: &dyn Progress) {
    let (title, name) = (delivery.title(), &delivery.manifest.name);
    if has_private_file {
        progress.warn(
            &error!("{title} holds a file for root alone, such as a registry's password, which anyone who fetches the image can read")
                .hint("serve the folder to your nodes only"),
        );
    }
    match delivery.images.first() {
        Some(image) if image.certificate().is_some() => progress.warn(
            &error!("a node that gets {title} without its dm-verity certificate may merge no extension at all")
                .hint(format!("provision {name}.verity.crt in /etc/verity.d/ first: install.sh checks that, and Ignition and updates do not")),
        ),
        Some(image) if image.unsigned_root_hash().is_some() && delivery.publishes("ignition") => progress.warn(
            &error!("Ignition and Butane give a node {title} without its dm-verity root hash, so it may go unverified")
                .hint("sign it with `--verity-key`, or use install.sh"),
        ),
        _ => {}
    }
    if let Some(obstacle) = delivery.update_obstacle(site) {
        progress.warn(&error!(
            "there is no systemd-sysupdate file for {title}: {obstacle}"
        ));
    }
    if site.keyring.is_none() && !delivery.images.is_empty() {
        progress.warn(
            &error!("{SUMS_FILE} is not signed, so updates go unverified")
                .hint("sign it with `--gpg-key FILE`"),
        );
    }
    if site.url.is_plain_http() {
        progress.note("the address is plain HTTP: provisioning checks each digest, but anyone on the way can read the image");
    }
    if site.image.is_none() && delivery.publishes("containerfile") {
        progress.warn(
            &error!("there is no Containerfile for {title}")
                .hint("name the pushed overlay image with `--image REF`"),
        );
    }
}
