//! Sending an output folder. The tag is set last, so a push that fails changes nothing for readers.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use oci_spec::image::{ANNOTATION_REF_NAME, Descriptor, ImageIndex};
use serde::Serialize;

use super::image::{self, Image};
use super::listing::{self, File, Files, Listings};
use crate::build::pipeline::Session;
use crate::extension::manifest::{self, Manifest};
use crate::image::format::oci::{self, Document};
use crate::remote::net;
use crate::remote::registry::{Artifact, Found, Reference, Repository, Tag, annotation, titled};
use crate::remote::sign::{self, Attachment};
use crate::support::arch::Arch;
use crate::support::digest::{Checksum, Digest, Sha256};
use crate::support::error::{Context, Result, error};
use crate::support::{disk, parallel};

const SYSEXT: &str = "application/vnd.nodegraft.sysext.v1";
const PLATFORM: &str = "vnd.nodegraft.platform";
const KAIROS_SYSEXT: &str = "application/vnd.kairos.sysext.raw";

#[derive(Serialize)]
pub struct Pushed {
    /// With the tag.
    pub reference: Reference,
    /// Of what the tag names.
    pub digest: Digest,
    /// The artifact that holds the files.
    pub folder: Reference,
    /// The artifacts that hold one sysext each.
    pub sysexts: BTreeMap<Arch, Reference>,
    /// What `kairos-agent` installs.
    pub kairos: BTreeMap<Arch, Reference>,
    /// How many signatures and attestations were attached in cosign's forms.
    pub attachments: usize,
    /// How many files the registry lacked, and their size.
    pub files_sent: usize,
    pub bytes_sent: u64,
}

/// Sends a folder that the caller has verified.
pub fn push(path: &Path, reference: &Reference, session: Session<'_>) -> Result<Pushed> {
    if reference.digest.is_some() {
        return Err(
            error!("cannot push to {reference}: a digest follows from what is pushed")
                .hint("name a tag, or only the repository"),
        );
    }
    let folder = Folder::read(path).context(|| format!("cannot read {}", path.display()))?;
    let tag = reference.tag.clone().unwrap_or(folder.tag.clone());
    let reference = reference.tagged(tag.clone());
    (session.registry.writer(&reference))
        .and_then(|repository| folder.send(&repository, &reference, &tag))
        .context(|| format!("cannot push to {reference}"))
}

struct Folder<'a> {
    path: &'a Path,
    manifest: Manifest,
    tag: Tag,
    image: Image,
    /// All that are not the image's.
    files: Files,
    attachments: Vec<Attachment>,
}

impl<'a> Folder<'a> {
    fn read(path: &'a Path) -> Result<Self> {
        let read = |name: &str| {
            let path = path.join(name);
            fs::read(&path).map_err(|cause| disk::failure("read", &path, cause))
        };
        let manifest = Manifest::parse(&read(manifest::FILE_NAME)?)?;
        let mut tag = oci::tag(manifest.version.as_ref());
        let mut image = Image::default();
        if path.join(image::tags_file()).exists() {
            let tags: ImageIndex = serde_json::from_slice(&read(&image::tags_file())?)?;
            let top = tags
                .manifests()
                .first()
                .ok_or_else(|| error!("its layout has no tag"))?;
            tag = annotation(top.annotations(), ANNOTATION_REF_NAME).map_or(tag, str::to_owned);
            let document = |sha256| Found::new(read(&image::blob_file(sha256))?, None);
            image = Image::walk(document(oci::checksum(top)?.sha256)?, document)?;
        }
        let of_image: BTreeMap<_, _> = image.files().collect();
        let mut names = file_names(path, "")?;
        names.retain(|name| !of_image.contains_key(name));
        let files = parallel::map(names, parallel::jobs(), |name| {
            let path = path.join(&name);
            let file = File {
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

    fn send(
        &self,
        repository: &Repository<'_>,
        reference: &Reference,
        tag: &Tag,
    ) -> Result<Pushed> {
        let kairos_tags = (self.artifacts("kairos-sysext"))
            .map(|(arch, image)| Ok((arch, image, format!("{tag}-kairos-{arch}").parse()?)))
            .collect::<Result<Vec<(_, _, Tag)>>>()?;
        let sent = self.send_files(repository)?;
        for found in &self.image.manifests {
            repository.put_manifest(&found.document)?;
            let mut attachments = self.attachments.clone();
            attachments.retain(|attachment| attachment.subject == found.sha256);
            repository.attach(&found.document.descriptor()?, &attachments)?;
        }
        let mut listing = listing::artifact(&self.files)?;
        if let Some(top) = self.image.top() {
            let earlier = Listings::of(repository, top.sha256)?;
            listing = earlier.succeed(listing, top.document.descriptor()?, tag);
        }
        let listing = repository.put_artifact(&listing)?;
        let top = self.image.top().map_or(&listing, |top| &top.document);
        let by_digest = |document: &Document| reference.at(Sha256::of(&document.bytes));
        let mut sysexts = BTreeMap::new();
        for (arch, image) in self.artifacts("sysext") {
            let artifact = sysext(arch, image, top.descriptor()?)?;
            sysexts.insert(arch, by_digest(&repository.put_artifact(&artifact)?));
        }
        let mut kairos = BTreeMap::new();
        for (arch, image, tag) in kairos_tags {
            let title = format!("{}.sysext.raw", self.manifest.name);
            let layer = titled(KAIROS_SYSEXT, checksum(image), &title)?;
            repository.put_tag(&tag, &Artifact::new(KAIROS_SYSEXT, vec![layer]).document()?)?;
            kairos.insert(arch, reference.tagged(tag));
        }
        repository.put_tag(tag, top)?;
        Ok(Pushed {
            reference: reference.clone(),
            digest: Digest::Sha256(Sha256::of(&top.bytes)),
            folder: by_digest(&listing),
            sysexts,
            kairos,
            attachments: self.attachments.len(),
            files_sent: sent.len(),
            bytes_sent: sent.iter().map(|checksum| checksum.size).sum(),
        })
    }

    /// Returns those that the registry lacked.
    fn send_files(&self, repository: &Repository<'_>) -> Result<Vec<Checksum>> {
        let of_image = self.image.configs.iter().chain(&self.image.layers);
        let distinct: BTreeMap<_, _> = (of_image.map(|it| (*it, image::blob_file(it.sha256))))
            .chain((self.files.iter()).map(|(name, file)| (file.checksum, name.clone())))
            .collect();
        let largest_first = distinct.into_iter().rev();
        let sent = parallel::map(largest_first, net::CONNECTIONS, |(checksum, name)| {
            let was_sent = repository.put_file(&self.path.join(&name), checksum);
            Ok(was_sent
                .context(|| format!("cannot send {name}"))?
                .then_some(checksum))
        })?;
        Ok(sent.into_iter().flatten().collect())
    }

    fn artifacts(&self, kind: &str) -> impl Iterator<Item = (Arch, &manifest::Artifact)> {
        let of_kind = self
            .manifest
            .artifacts
            .iter()
            .filter(move |it| it.kind == kind);
        of_kind.filter_map(|artifact| Some((artifact.arch()?, artifact)))
    }
}

fn checksum(&manifest::Artifact { size, sha256, .. }: &manifest::Artifact) -> Checksum {
    Checksum { size, sha256 }
}

/// Lets any client fetch one sysext alone, under the name that a node needs.
fn sysext(arch: Arch, image: &manifest::Artifact, subject: Descriptor) -> Result<Artifact> {
    let title = image.path.rsplit('/').next().unwrap_or_default();
    Ok(Artifact {
        subject: Some(subject),
        annotations: [(PLATFORM.into(), format!("linux/{arch}"))].into(),
        ..Artifact::new(SYSEXT, vec![titled(SYSEXT, checksum(image), title)?])
    })
}

/// The files below `folder`, each after `prefix`.
fn file_names(folder: &Path, prefix: &str) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for path in disk::list(folder)? {
        let name = format!("{prefix}{}", path.file_name().unwrap_or_default().display());
        match path.is_dir() && !path.is_symlink() {
            true => names.extend(file_names(&path, &format!("{name}/"))?),
            false => names.push(listing::plain_name(&name)?),
        }
    }
    Ok(names)
}
