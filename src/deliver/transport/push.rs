//! Sending an output directory. The tag is set last, so a failed push changes nothing for readers.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use oci_spec::image::{ANNOTATION_REF_NAME, Descriptor, ImageIndex};
use serde::Serialize;

use super::listing::{self, ListedFile, ListedFiles, Listings};
use super::overlay::{self, OverlayImage};
use super::release::{self, TagChange};
use crate::extension::artifact::ArtifactKind;
use crate::extension::manifest::{self, Manifest};
use crate::image::format::oci::{self, Document};
use crate::remote::net;
use crate::remote::registry::{
    Artifact, Client, RawManifest, Reference, Repository, Tag, annotation, titled,
};
use crate::remote::sign::{self, Attachment};
use crate::support::arch::Arch;
use crate::support::digest::{Checksum, Digest, Sha256};
use crate::support::error::{Context, Result, error};
use crate::support::progress::Progress;
use crate::support::{disk, parallel};

const SYSEXT: &str = "application/vnd.nodegraft.sysext.v1";
const PLATFORM: &str = "vnd.nodegraft.platform";
const KAIROS_SYSEXT: &str = "application/vnd.kairos.sysext.raw";

#[derive(Serialize)]
pub struct Pushed {
    /// The repository and the tag.
    pub reference: Reference,
    /// The digest of what the tag names.
    pub digest: Digest,
    /// The artifact that holds the files.
    #[serde(rename = "folder")]
    pub directory: Reference,
    /// The artifacts that hold one sysext each.
    pub sysexts: BTreeMap<Arch, Reference>,
    /// The images that `kairos-agent` installs.
    pub kairos: BTreeMap<Arch, Reference>,
    /// How many signatures and attestations were attached in cosign's forms.
    pub attachments: usize,
    /// How many files the registry lacked, and their size.
    pub files_sent: usize,
    pub bytes_sent: u64,
}

/// Sends outputs that the caller has verified, each to its reference. If a tag of any of them is
/// refused, nothing is sent. `force` lets it move a version's tag, or drop an architecture from a tag.
pub fn push(
    outputs: &[(&Path, Reference)],
    force: bool,
    registry: &Client<'_>,
    progress: &dyn Progress,
) -> Result<Vec<Pushed>> {
    let cannot_push = |reference: &Reference| format!("cannot push to {reference}");
    let mut prepared = Vec::new();
    for (path, reference) in outputs {
        let (output, tag) = read_output(path, reference, progress)?;
        let reference = reference.tagged(tag.clone());
        let connect = || {
            let destination = Destination {
                repository: registry.writer(&reference)?,
                reference: reference.clone(),
                tag,
                force,
            };
            output.guard_tag(&destination).map(|()| destination)
        };
        let destination = connect().context(|| cannot_push(&reference))?;
        prepared.push((output, destination));
    }
    let send = |(output, destination): &(LocalOutput<'_>, Destination<'_>)| {
        let pushed = output.send(destination);
        pushed.context(|| cannot_push(&destination.reference))
    };
    prepared.iter().map(send).collect()
}

/// Returns the output, and the tag that it is to get.
fn read_output<'a>(
    path: &'a Path,
    reference: &Reference,
    progress: &dyn Progress,
) -> Result<(LocalOutput<'a>, Tag)> {
    if reference.digest.is_some() {
        return Err(
            error!("cannot push to {reference}: a digest follows from what is pushed")
                .hint("name a tag, or only the repository"),
        );
    }
    let output = LocalOutput::read(path).context(|| format!("cannot read {}", path.display()))?;
    let tag = reference.tag.as_ref().unwrap_or(&output.tag).clone();
    if output.manifest.holds_secrets {
        let (name, repository) = (&output.manifest.name, reference.name());
        let warning = error!(
            "{name} holds a private key or a login, which anyone who can pull from {repository} can read"
        );
        progress.warn(&warning.hint("make sure that the repository is private"));
    }
    Ok((output, tag))
}

struct Destination<'a> {
    repository: Repository<'a>,
    reference: Reference,
    tag: Tag,
    force: bool,
}

/// An output directory on this machine.
struct LocalOutput<'a> {
    path: &'a Path,
    manifest: Manifest,
    /// The tag that a push takes unless it is given one.
    tag: Tag,
    image: OverlayImage,
    /// The files that are not part of the overlay image.
    files: ListedFiles,
    attachments: Vec<Attachment>,
}

impl<'a> LocalOutput<'a> {
    fn read(path: &'a Path) -> Result<Self> {
        let read = |name: &str| {
            let path = path.join(name);
            fs::read(&path).map_err(|cause| disk::failure("read", &path, cause))
        };
        let manifest = Manifest::parse(&read(manifest::FILE_NAME)?)?;
        let mut tag = oci::tag(manifest.version.as_ref());
        let mut image = OverlayImage::default();
        if path.join(overlay::tags_file()).exists() {
            let tags: ImageIndex = serde_json::from_slice(&read(&overlay::tags_file())?)?;
            let top = tags
                .manifests()
                .first()
                .ok_or_else(|| error!("its layout has no tag"))?;
            tag = annotation(top.annotations(), ANNOTATION_REF_NAME).map_or(tag, str::to_owned);
            let document = |sha256| RawManifest::new(read(&overlay::blob_file(sha256))?, None);
            image = OverlayImage::walk(document(oci::checksum(top)?.sha256)?, document)?;
        }
        let of_image: BTreeMap<_, _> = image.files().collect();
        let mut names = file_names(path, "")?;
        names.retain(|name| !of_image.contains_key(name));
        let files = parallel::map(names, parallel::jobs(), |name| {
            let path = path.join(&name);
            let file = ListedFile {
                checksum: Checksum::of_file(&path)?,
                is_executable: fs::metadata(&path)?.permissions().mode() & 0o100 != 0,
            };
            Ok((name, file))
        })?;
        Ok(Self {
            path,
            manifest,
            tag: tag.parse()?,
            image,
            files: files.into_iter().collect(),
            attachments: sign::attachments(path)?,
        })
    }

    fn send(&self, destination: &Destination<'_>) -> Result<Pushed> {
        let repository = &destination.repository;
        let mut sent = BTreeSet::new();
        repository.resending_lost(|| {
            sent.extend(self.send_files(repository)?);
            self.send_manifests(destination, &sent)
        })
    }

    fn guard_tag(&self, destination: &Destination<'_>) -> Result<()> {
        if destination.force {
            return Ok(());
        }
        let digest = match self.image.top() {
            Some(top) => top.sha256,
            None => Sha256::of(listing::artifact(&self.files)?.document()?.bytes),
        };
        let version = self.manifest.version.as_ref();
        let change = TagChange {
            tag: &destination.tag,
            digest,
            architectures: release::architecture_names(&self.manifest.architectures),
            is_version_tag: release::is_version_tag(&destination.tag, version),
        };
        change.guard(&destination.repository)
    }

    /// Sends the files that the registry lacks, and returns their checksums.
    fn send_files(&self, repository: &Repository<'_>) -> Result<Vec<Checksum>> {
        let mut names = BTreeMap::new();
        for &checksum in self.image.configs.iter().chain(&self.image.layers) {
            names.insert(checksum, overlay::blob_file(checksum.sha256));
        }
        for (name, file) in &self.files {
            names.insert(file.checksum, name.clone());
        }
        let largest_first = names.into_iter().rev();
        let sent = parallel::map(largest_first, net::CONNECTIONS, |(checksum, name)| {
            let was_sent = repository
                .put_file(&self.path.join(&name), checksum)
                .context(|| format!("cannot send {name}"))?;
            Ok(was_sent.then_some(checksum))
        })?;
        Ok(sent.into_iter().flatten().collect())
    }

    fn send_manifests(
        &self,
        destination: &Destination<'_>,
        sent: &BTreeSet<Checksum>,
    ) -> Result<Pushed> {
        let (repository, reference) = (&destination.repository, &destination.reference);
        let by_digest = |document: &Document| reference.at(Sha256::of(&document.bytes));
        self.send_image(repository)?;
        let listing = self.send_listing(destination)?;
        let top = self.image.top().map_or(&listing, |top| &top.document);
        let mut sysexts = BTreeMap::new();
        for (arch, image) in self.artifacts(ArtifactKind::Sysext) {
            let artifact = sysext_artifact(arch, image, top.descriptor()?)?;
            sysexts.insert(arch, by_digest(&repository.put_artifact(&artifact)?));
        }
        // Another push may have taken the tag while the files were on their way.
        self.guard_tag(destination)?;
        let kairos = self.tag_kairos_images(destination)?;
        repository.put_tag(&destination.tag, top)?;
        Ok(Pushed {
            reference: reference.clone(),
            digest: Digest::Sha256(Sha256::of(&top.bytes)),
            directory: by_digest(&listing),
            sysexts,
            kairos,
            attachments: self.attachments.len(),
            files_sent: sent.len(),
            bytes_sent: sent.iter().map(|checksum| checksum.size).sum(),
        })
    }

    /// Stores the overlay image's manifests under their digests, each with its signatures.
    fn send_image(&self, repository: &Repository<'_>) -> Result<()> {
        for manifest in &self.image.manifests {
            repository.put_manifest(&manifest.document)?;
            let mut attachments = self.attachments.clone();
            attachments.retain(|attachment| attachment.subject == manifest.sha256);
            repository.attach(&manifest.document.descriptor()?, &attachments)?;
        }
        Ok(())
    }

    fn send_listing(&self, destination: &Destination<'_>) -> Result<Document> {
        let mut listing = listing::artifact(&self.files)?;
        if let Some(top) = self.image.top() {
            let earlier = Listings::of(&destination.repository, top.sha256)?;
            listing = earlier.make_current(listing, top.document.descriptor()?, &destination.tag);
        }
        destination.repository.put_artifact(&listing)
    }

    fn tag_kairos_images(
        &self,
        destination: &Destination<'_>,
    ) -> Result<BTreeMap<Arch, Reference>> {
        let title = format!("{}.sysext.raw", self.manifest.name);
        let mut references = BTreeMap::new();
        for (arch, image) in self.artifacts(ArtifactKind::KairosSysext) {
            let tag: Tag = format!("{}-kairos-{arch}", destination.tag).parse()?;
            let layer = titled(KAIROS_SYSEXT, checksum(image), &title)?;
            let document = Artifact::new(KAIROS_SYSEXT, vec![layer]).document()?;
            destination.repository.put_tag(&tag, &document)?;
            references.insert(arch, destination.reference.tagged(tag));
        }
        Ok(references)
    }

    fn artifacts(&self, kind: ArtifactKind) -> impl Iterator<Item = (Arch, &manifest::Artifact)> {
        let of_kind = self.manifest.artifacts_of(kind);
        of_kind.filter_map(|artifact| Some((artifact.arch()?, artifact)))
    }
}

fn checksum(&manifest::Artifact { size, sha256, .. }: &manifest::Artifact) -> Checksum {
    Checksum { size, sha256 }
}

/// This artifact lets any client fetch one sysext alone, under the name that a node needs.
fn sysext_artifact(
    arch: Arch,
    image: &manifest::Artifact,
    subject: Descriptor,
) -> Result<Artifact> {
    let title = image.path.rsplit('/').next().unwrap_or_default();
    Ok(Artifact {
        subject: Some(subject),
        annotations: [(PLATFORM.into(), format!("linux/{arch}"))].into(),
        ..Artifact::new(SYSEXT, vec![titled(SYSEXT, checksum(image), title)?])
    })
}

/// Lists the paths of the files below `directory`, each with `prefix` before it.
fn file_names(directory: &Path, prefix: &str) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for path in disk::list(directory)? {
        let name = format!("{prefix}{}", path.file_name().unwrap_or_default().display());
        if path.is_dir() && !path.is_symlink() {
            names.extend(file_names(&path, &format!("{name}/"))?);
        } else {
            names.push(listing::plain_name(&name)?);
        }
    }
    Ok(names)
}
