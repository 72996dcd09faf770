//! `oci/`: the overlay image, as an OCI layout.

use std::io;

use oci_spec::image::{
    ANNOTATION_CREATED, ANNOTATION_DESCRIPTION, ANNOTATION_TITLE, ANNOTATION_VERSION,
    ConfigBuilder, HistoryBuilder, ImageConfigurationBuilder, MediaType, Os, RootFsBuilder,
};

use super::{Build, FinishedImage, created, reuse};
use crate::extension::artifact::ArtifactKind;
use crate::extension::binding;
use crate::extension::file_names::in_layout;
use crate::extension::manifest::{Artifact, Manifest};
use crate::extension::staging::Staging;
use crate::image::format::layer::{Encoding, Layer};
use crate::image::format::oci::{self, Annotations, Document};
use crate::image::tree::Origin;
use crate::recipe::{Compression, OciOutput};
use crate::support::digest::{Checksum, Sha256};
use crate::support::error::{Context, Result, error};
use crate::support::parallel;
use crate::support::progress::{Silent, Task};
use crate::support::text;

/// Each layer under way holds a window of blocks, so this bounds the memory.
const LAYERS_AT_ONCE: usize = 4;

pub fn write_images(build: Build<'_>, directory: &Staging) -> Result<Vec<Artifact>> {
    let Some(output) = &build.recipe.outputs.oci else {
        return Ok(Vec::new());
    };
    let writer = Writer {
        build,
        directory,
        encoding: encoding(output)?,
        created: created(build.manifest)?,
    };
    let images = build.images.iter();
    images.map(|image| writer.image(image)).collect()
}

/// Writes the index over the manifest's images, if it has any, and tags it.
pub fn write_index(
    manifest: &Manifest,
    directory: &Staging,
    binding: Sha256,
) -> Result<Vec<Artifact>> {
    let mut images = Vec::new();
    for artifact in manifest.artifacts_of(ArtifactKind::OciManifest) {
        let Artifact { size, sha256, .. } = *artifact;
        let mut image = oci::descriptor(MediaType::ImageManifest, Checksum { size, sha256 })?;
        image.set_platform(artifact.arch().map(oci::platform).transpose()?);
        images.push(image);
    }
    if images.is_empty() {
        return Ok(Vec::new());
    }
    let mut annotations = annotations(manifest)?;
    annotations.insert(binding::ANNOTATION.to_owned(), format!("sha256:{binding}"));
    let index = Document::index(images, Some(annotations))?;
    let tags = Document::layout_index(oci::tag(manifest.version.as_ref()), index.descriptor()?)?;
    directory.write(&in_layout(oci::MARKER_FILE), oci::MARKER)?;
    let path = in_layout(oci::INDEX_FILE);
    let checksum = directory.write(&path, &tags.bytes)?;
    let (index_path, index) = write_blob(directory, &index)?;
    Ok(vec![
        Artifact::new(ArtifactKind::OciIndex, index_path, None, index),
        Artifact::new(ArtifactKind::OciLayout, path, None, checksum),
    ])
}

fn blob_name(digest: Sha256) -> String {
    in_layout(&oci::blob_path(digest))
}

fn write_blob(directory: &Staging, document: &Document) -> Result<(String, Checksum)> {
    let name = blob_name(Sha256::of(&document.bytes));
    let checksum = directory.write(&name, &document.bytes)?;
    Ok((name, checksum))
}

fn encoding(output: &OciOutput) -> Result<Encoding> {
    let Some(compression) = &output.compression else {
        return Ok(Encoding::Zstd);
    };
    match compression.value {
        Compression::Zstd => Ok(Encoding::Zstd),
        Compression::Gzip => Ok(Encoding::Gzip),
        Compression::None => Ok(Encoding::Plain),
        Compression::Xz | Compression::Lz4 => {
            Err(error!("OCI layers cannot have this compression")
                .at(&compression.at)
                .hint("use `zstd`, `gzip` or `none`"))
        }
    }
}

struct Writer<'a> {
    build: Build<'a>,
    directory: &'a Staging,
    encoding: Encoding,
    created: String,
}

struct WrittenLayer {
    origin: Origin,
    blob: Checksum,
    /// The digest of the tar before it is compressed.
    diff_id: Sha256,
}

impl Writer<'_> {
    /// Writes one architecture's layers, config and manifest.
    fn image(&self, image: &FinishedImage) -> Result<Artifact> {
        let layers = self.layers(image)?;
        let config = self.config(image, &layers)?;
        write_blob(self.directory, &config)?;
        let describe =
            |layer: &WrittenLayer| oci::descriptor(oci::layer_type(self.encoding), layer.blob);
        let layers = layers.iter().map(describe).collect::<Result<_>>()?;
        let annotations = annotations(self.build.manifest)?;
        let manifest = Document::manifest(config.descriptor()?, layers, annotations)?;
        let (path, checksum) = write_blob(self.directory, &manifest)?;
        Ok(Artifact::new(
            ArtifactKind::OciManifest,
            path,
            Some(image.base.arch),
            checksum,
        ))
    }

    fn layers(&self, image: &FinishedImage) -> Result<Vec<WrittenLayer>> {
        let Build {
            recipe,
            manifest,
            progress,
            ..
        } = self.build;
        let mut by_origin = Layer::of_each_origin(&image.tree, manifest.epoch);
        let sources = recipe.sources.iter();
        let layers: Vec<_> = sources
            .map(|source| Origin::Source(source.name.clone()))
            .chain([Origin::Wiring])
            .filter_map(|origin| Some((by_origin.remove(&origin)?, origin)))
            .collect();
        let total = layers.iter().map(|(layer, _)| layer.payload_size()).sum();
        let label = format!("writing the {} OCI image", image.base.arch);
        let task = progress.task(&label, Some(total));
        let threads = parallel::jobs().min(LAYERS_AT_ONCE);
        parallel::map(
            layers.into_iter().enumerate(),
            threads,
            |(number, (layer, origin))| {
                let (blob, diff_id) = self.layer(&layer, number, &*task)?;
                Ok(WrittenLayer {
                    origin,
                    blob,
                    diff_id,
                })
            },
        )
    }

    /// Writes a layer's blob, while another thread finds its `diff_id`.
    fn layer(
        &self,
        layer: &Layer<'_>,
        number: usize,
        task: &dyn Task,
    ) -> Result<(Checksum, Sha256)> {
        let fingerprint = layer.fingerprint();
        let blob = || {
            let inputs = format!("layer {:?} {fingerprint}", self.encoding);
            let write = || self.blob(layer, number, task);
            reuse::or_write(self.build.store, self.directory, &inputs, blob_name, write)
        };
        if self.encoding == Encoding::Plain {
            return blob().map(|blob| (blob, blob.sha256));
        }
        std::thread::scope(|scope| {
            let diff_id = scope.spawn(|| self.diff_id(layer, fingerprint));
            let blob = blob()?;
            let diff_id = diff_id
                .join()
                .map_err(|_| error!("a writer thread crashed"))?;
            Ok((blob, diff_id?))
        })
    }

    fn blob(&self, layer: &Layer<'_>, number: usize, task: &dyn Task) -> Result<Checksum> {
        let directory = self.directory;
        let unnamed = in_layout(&format!("layer-{number}"));
        let checksum = layer
            .write(self.encoding, directory.create(&unnamed)?, task)
            .map_err(|cause| directory.write_failure(&unnamed, cause))?;
        directory.rename(&unnamed, &blob_name(checksum.sha256))?;
        Ok(checksum)
    }

    /// The digest is remembered, so that a rebuild has nothing to decompress.
    fn diff_id(&self, layer: &Layer<'_>, fingerprint: Sha256) -> Result<Sha256> {
        let version = env!("CARGO_PKG_VERSION");
        let question = format!("{version} diff_id {fingerprint}");
        if let Some(known) = self.build.store.recall(&question) {
            return Ok(known);
        }
        let tar = layer.write(Encoding::Plain, io::sink(), &Silent);
        let diff_id = tar.context(|| "cannot read a file in the cache")?.sha256;
        self.build.store.remember(&question, diff_id)?;
        Ok(diff_id)
    }

    fn config(&self, image: &FinishedImage, layers: &[WrittenLayer]) -> Result<Document> {
        let step = |layer: &WrittenLayer| {
            HistoryBuilder::default()
                .created(&self.created)
                .created_by(history_line(&image.manifest, &layer.origin))
                .build()
        };
        let diff_ids = layers
            .iter()
            .map(|layer| format!("sha256:{}", layer.diff_id));
        let rootfs = RootFsBuilder::default()
            .typ("layers")
            .diff_ids(diff_ids.collect::<Vec<_>>());
        let config = ImageConfigurationBuilder::default()
            .created(&self.created)
            .os(Os::Linux)
            .architecture(image.base.arch.name())
            .config(
                ConfigBuilder::default()
                    .labels(annotations(self.build.manifest)?)
                    .build()?,
            )
            .rootfs(rootfs.build()?)
            .history(layers.iter().map(step).collect::<Result<Vec<_>, _>>()?)
            .build()?;
        Document::new(MediaType::ImageConfig, &config)
    }
}

fn annotations(manifest: &Manifest) -> Result<Annotations> {
    let description = match manifest.handlers.as_slice() {
        [] => "A system extension for Kubernetes nodes".to_owned(),
        handlers => {
            let names = text::list(handlers.iter().map(|handler| &handler.name));
            format!("Runtime handlers for Kubernetes nodes: {names}")
        }
    };
    let version = manifest.version.as_ref();
    Ok([
        (ANNOTATION_TITLE, manifest.name.to_string()),
        (ANNOTATION_DESCRIPTION, description),
        (ANNOTATION_CREATED, created(manifest)?),
    ]
    .into_iter()
    .chain(version.map(|version| (ANNOTATION_VERSION, version.to_string())))
    .map(|(key, value)| (key.to_owned(), value))
    .collect())
}

/// A layer's line in the history, such as `nodegraft: source runsc (gvisor 20260817.0)`.
fn history_line(manifest: &Manifest, origin: &Origin) -> String {
    let Origin::Source(name) = origin else {
        return "nodegraft: wiring".to_owned();
    };
    let source = manifest.sources.iter().find(|source| source.name == *name);
    let detail = source.map(|source| match &source.version {
        Some(version) => format!(" ({} {version})", source.kind),
        None => format!(" ({})", source.kind),
    });
    format!("nodegraft: source {name}{}", detail.unwrap_or_default())
}
