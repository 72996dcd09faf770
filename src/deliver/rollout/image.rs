//! The DaemonSet's image, for each architecture, and its two ways to a cluster.

use std::io::{self, Write};
use std::path::Path;

use oci_spec::image::{ANNOTATION_REF_NAME, ANNOTATION_TITLE, MediaType};
use serde_json::json;
use tar::{Builder, EntryType};

use super::layer::{self, Layer};
use crate::extension::artifact::ArtifactKind;
use crate::extension::manifest::Manifest;
use crate::image::format::oci::{self, Annotations, Document};
use crate::remote::registry::{Reference, Repository, Tag};
use crate::support::arch::Arch;
use crate::support::digest::{Checksum, Sha256};
use crate::support::error::{Context, Result};
use crate::support::parallel;

/// The name that `ctr images import` gives the image.
const CONTAINERD_NAME: &str = "io.containerd.image.name";
const PATH: &str = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The image that the DaemonSet's pods run.
pub struct PodImage {
    platforms: Vec<PlatformImage>,
    index: Document,
    time: u32,
}

struct PlatformImage {
    arch: Arch,
    layer: Layer,
    checksum: Checksum,
    config: Document,
    manifest: Document,
}

impl PodImage {
    /// Reads each sysext once for its digest, and keeps none in memory.
    pub fn of(directory: &Path, manifest: &Manifest) -> Result<Option<Self>> {
        let sysexts: Vec<_> = manifest
            .artifacts_of(ArtifactKind::Sysext)
            .filter_map(|sysext| Some((sysext.arch()?, sysext)))
            .collect();
        let Some(installer) = manifest.artifacts_of(ArtifactKind::InstallScript).next() else {
            return Ok(None);
        };
        if sysexts.is_empty() {
            return Ok(None);
        }
        let platforms = parallel::map(sysexts, parallel::jobs(), |(arch, sysext)| {
            let layer = Layer::new(directory, manifest, installer, sysext)?;
            PlatformImage::new(arch, layer, manifest)
        })?;
        let mut entries = Vec::new();
        for platform in &platforms {
            let mut entry = platform.manifest.descriptor()?;
            entry.set_platform(Some(oci::platform(platform.arch)?));
            entries.push(entry);
        }
        Ok(Some(Self {
            platforms,
            index: Document::index(entries, None)?,
            time: manifest.epoch,
        }))
    }

    pub fn architectures(&self) -> Vec<Arch> {
        self.platforms.iter().map(|image| image.arch).collect()
    }

    pub fn index(&self) -> &Document {
        &self.index
    }

    pub fn digest(&self) -> Sha256 {
        Sha256::of(&self.index.bytes)
    }

    /// Writes an OCI layout as a tar. kubelet asks containerd for `name`, which has the digest and no tag.
    pub fn write_archive(&self, name: &Reference, tag: &Tag, out: impl Write) -> Result<()> {
        let mut top = self.index.descriptor()?;
        top.set_annotations(Some(Annotations::from([
            (ANNOTATION_REF_NAME.to_owned(), tag.to_string()),
            (CONTAINERD_NAME.to_owned(), name.to_string()),
        ])));
        let tags = Document::index(vec![top], None)?;
        let mut documents = vec![&self.index];
        for platform in &self.platforms {
            documents.extend([&platform.manifest, &platform.config]);
        }
        let blobs = documents.into_iter().map(|document| {
            let path = oci::blob_path(Sha256::of(&document.bytes));
            (path, &*document.bytes)
        });
        let head = [
            (oci::MARKER_FILE.to_owned(), oci::MARKER),
            (oci::INDEX_FILE.to_owned(), &*tags.bytes),
        ];

        let mut tar = Builder::new(out);
        let header = |size| layer::header(EntryType::Regular, size, self.time);
        for (name, bytes) in head.into_iter().chain(blobs) {
            tar.append_data(&mut header(bytes.len() as u64), name, bytes)?;
        }
        for platform in &self.platforms {
            // A tar is whole blocks long, so it needs no padding within another.
            let Checksum { size, sha256 } = platform.checksum;
            tar.append_data(&mut header(size), oci::blob_path(sha256), io::empty())?;
            platform.layer.write(tar.get_mut())?;
        }
        Ok(tar.into_inner()?.flush()?)
    }

    /// Sets the tag last, so that it never names a partial image.
    pub fn push(&self, repository: &Repository<'_>, tag: &Tag) -> Result<()> {
        for platform in &self.platforms {
            if !repository.has_blob(platform.checksum.sha256)? {
                let file =
                    tempfile::NamedTempFile::new().context(|| "cannot make a temporary file")?;
                platform.layer.write(file.as_file())?;
                repository.put_file(file.path(), platform.checksum)?;
            }
            repository.put_bytes(&platform.config.bytes)?;
            repository.put_manifest(&platform.manifest)?;
        }
        repository.put_tag(tag, &self.index)
    }
}

impl PlatformImage {
    fn new(arch: Arch, layer: Layer, extension: &Manifest) -> Result<Self> {
        let checksum = layer.write(io::sink())?;
        let config = json!({
            "created": jiff::Timestamp::from_second(extension.epoch.into())?.to_string(),
            "os": "linux",
            "architecture": arch,
            "config": {"Entrypoint": layer::ENTRYPOINT, "Env": [PATH], "WorkingDir": "/"},
            "rootfs": {"type": "layers", "diff_ids": [oci::digest(checksum.sha256)?]},
        });
        let config = Document::new(MediaType::ImageConfig, &config)?;
        let layers = vec![oci::descriptor(MediaType::ImageLayer, checksum)?];
        let title = format!("The DaemonSet of {}", extension.name);
        let annotations = [(ANNOTATION_TITLE.to_owned(), title)].into();
        Ok(Self {
            arch,
            layer,
            checksum,
            manifest: Document::manifest(config.descriptor()?, layers, annotations)?,
            config,
        })
    }
}
