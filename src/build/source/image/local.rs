//! Images on this machine: an OCI layout or what `docker save` writes, as a directory or an archive.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use oci_spec::image::{ANNOTATION_REF_NAME, Descriptor, ImageIndex, MediaType, RootFs};
use serde::Deserialize;

use super::carried;
use super::pin::{FULL_NAME, annotation, pin, pinned_layer};
use super::select::{self, Documents, LayerManifest, Platform, Wanted};
use crate::build::lock::Pin;
use crate::build::source::SourceContext;
use crate::image::archive::{self, Codec, Reading};
use crate::image::format::layer::Encoding;
use crate::image::format::oci;
use crate::image::store::{Blob, Store};
use crate::image::tree::view::{DirectoryView, ReadSeek};
use crate::image::tree::{Origin, View};
use crate::recipe::LocalPath;
use crate::remote::registry::Reference;
use crate::support::digest::{self, Checksum, Digest, Sha256};
use crate::support::error::{Context, Result, error};
use crate::support::text;

/// The list of images that `docker save` writes, and that `docker load` goes by.
const SAVED_LIST: &str = "manifest.json";

/// Opening an archive hashes all of it, so that is done once and not for each layer.
static OPENED: Mutex<BTreeMap<PathBuf, Arc<Opened>>> = Mutex::new(BTreeMap::new());

struct Opened {
    files: Box<dyn View>,
    /// The name of each layer in [`SAVED_LIST`] by its digest, which older archives do not state.
    layer_names: OnceLock<HashMap<Sha256, String>>,
}

pub struct LocalImages<'a> {
    name: &'a str,
    opened: Arc<Opened>,
    store: &'a Store,
}

/// An entry of [`SAVED_LIST`].
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct SavedImage {
    config: String,
    repo_tags: Option<Vec<String>>,
    layers: Vec<String>,
}

#[derive(Deserialize)]
struct SavedConfig {
    rootfs: RootFs,
}

impl<'a> LocalImages<'a> {
    pub fn open(path: &'a LocalPath, context: SourceContext<'a>) -> Result<Self> {
        let mut known = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
        let opened = match known.get(&path.resolved) {
            Some(opened) => opened.clone(),
            None => Arc::new(Opened {
                files: open_files(&path.resolved, context)?,
                layer_names: OnceLock::new(),
            }),
        };
        known.insert(path.resolved.clone(), opened.clone());
        Ok(Self {
            name: &path.written,
            opened,
            store: context.store,
        })
    }

    pub fn resolve(&self, tag: Option<&str>, wanted: Wanted<'_>) -> Result<Pin> {
        if let Some(index) = self.layout_index()?
            && let Some(pin) = self.resolve_layout(index, tag, wanted)?
        {
            return Ok(pin);
        }
        self.resolve_saved(tag, wanted)
    }

    /// `None` if there is no index, or if it has `null` for its manifests, as Docker 25 may write.
    fn layout_index(&self) -> Result<Option<ImageIndex>> {
        let Some(bytes) = self.read(oci::INDEX_FILE)? else {
            return Ok(None);
        };
        let invalid = || "its index.json is not valid";
        let json: serde_json::Value = serde_json::from_slice(&bytes).context(invalid)?;
        if json["manifests"].is_null() {
            return Ok(None);
        }
        serde_json::from_value(json).map(Some).context(invalid)
    }

    /// `None` if [`SAVED_LIST`] must be used in place of the layout.
    fn resolve_layout(
        &self,
        mut index: ImageIndex,
        tag: Option<&str>,
        wanted: Wanted<'_>,
    ) -> Result<Option<Pin>> {
        fn names(entry: &Descriptor) -> Vec<&str> {
            [FULL_NAME, ANNOTATION_REF_NAME]
                .iter()
                .filter_map(|key| annotation(entry.annotations(), key))
                .collect()
        }
        let saved = self.saved_images()?.unwrap_or_default();
        if index.manifests().is_empty() && !saved.is_empty() {
            return Ok(None);
        }
        let chosen = choose(index.manifests(), names, tag)?;
        let entries: Vec<_> = chosen.into_iter().cloned().collect();
        let document = |sha256| {
            let file = self.file(&oci::blob_path(sha256))?;
            let bytes = text::read_limited(file, oci::DOCUMENT_LIMIT)?;
            digest::check(io::empty(), Checksum::of(&bytes), Digest::Sha256(sha256))?;
            Ok(bytes)
        };
        let top = if let [only] = &*entries {
            document(oci::checksum(only)?.sha256)?
        } else {
            index.set_manifests(entries.clone());
            oci::Document::new(MediaType::ImageIndex, &index)?.bytes
        };
        let documents = Documents {
            manifest: &document,
            config: &|checksum| document(checksum.sha256),
        };
        let manifest = select::image(&top, wanted, &documents)?;
        if is_contradicted(&manifest, &saved)? {
            return Ok(None);
        }
        if wanted.is_carried {
            let references = saved_references(&entries.iter().collect::<Vec<_>>(), names, tag)?;
            // The standard annotation only repeats the other one, or a part of it.
            let references = references.get(..1).unwrap_or_default();
            let digest = Sha256::of(&top);
            return carried::pin(references, digest, &manifest, &documents, self.store).map(Some);
        }
        let name = entries.first().and_then(|entry| names(entry).pop());
        let tag = name.and_then(|name| name.rsplit(':').next());
        pin(self.name, Sha256::of(&top), tag, &manifest, &documents).map(Some)
    }

    /// Docker's own format has no manifest, so the config's digest names the image.
    fn resolve_saved(&self, tag: Option<&str>, wanted: Wanted<'_>) -> Result<Pin> {
        fn names(image: &SavedImage) -> Vec<&str> {
            let tags = image.repo_tags.iter().flatten();
            tags.map(String::as_str).collect()
        }
        let Some(saved) = self.saved_images()? else {
            return Err(error!("it is neither an OCI layout nor a saved image")
                .hint("for a plain directory or archive, use `path` or `rootfs`"));
        };
        let chosen = choose(&saved, names, tag)?;
        let Some(&image) = chosen.first() else {
            return Err(error!("it holds no image"));
        };
        let config = text::read_limited(self.file(&image.config)?, oci::DOCUMENT_LIMIT)?;
        let platform: Platform = serde_json::from_slice(&config)?;
        if !wanted.accepts(&platform) {
            return Err(wanted.not_among([platform.to_string()]));
        }
        let SavedConfig { rootfs } = serde_json::from_slice(&config)?;
        if rootfs.diff_ids().len() != image.layers.len() {
            return Err(error!(
                "its config and its {SAVED_LIST} list different layers"
            ));
        }
        let mut layers = Vec::new();
        for (name, diff_id) in image.layers.iter().zip(rootfs.diff_ids()) {
            let checksum = Checksum::of_reader(self.file(name)?)?;
            let codec = Codec::of_reader(self.file(name)?)?;
            let tar_checksum = match codec {
                Some(_) => Checksum::of_reader(archive::decompress(self.file(name)?)?)?,
                None => checksum,
            };
            digest::check(io::empty(), tar_checksum, Digest::Sha256(diff_id.parse()?))
                .context(|| format!("`{name}` is damaged"))?;
            layers.push((checksum, codec));
        }
        if wanted.is_carried {
            return self.carry_saved(&saved_references(&chosen, names, tag)?, &config, &layers);
        }
        let pin_layer = |(checksum, _)| pinned_layer(self.name, checksum);
        let files = layers.into_iter().map(pin_layer).collect();
        let name = names(image).first().copied();
        let tag = name.and_then(|name| name.rsplit(':').next());
        Ok(Pin {
            version: tag.filter(|tag| *tag != "latest").map(str::to_owned),
            image: Some(format!("{}@{:?}", self.name, Sha256::of(&config))),
            files,
        })
    }

    /// Writes the manifest that Docker's own format lacks.
    fn carry_saved(
        &self,
        references: &[Reference],
        config: &[u8],
        layers: &[(Checksum, Option<Codec>)],
    ) -> Result<Pin> {
        let mut descriptors = Vec::new();
        for (checksum, codec) in layers {
            let encoding = match codec {
                None => Encoding::Plain,
                Some(Codec::Gzip) => Encoding::Gzip,
                Some(Codec::Zstd) => Encoding::Zstd,
                Some(_) => {
                    return Err(error!("containerd reads only plain, gzip and zstd layers")
                        .hint("save the image again, with a current tool"));
                }
            };
            descriptors.push(oci::descriptor(oci::layer_type(encoding), *checksum)?);
        }
        let described = oci::descriptor(MediaType::ImageConfig, Checksum::of(config))?;
        let document = oci::Document::manifest(described, descriptors, HashMap::new())?;
        let manifest = LayerManifest::parse(document.bytes)?;
        let documents = Documents {
            manifest: &|_| Ok(manifest.bytes.clone()),
            config: &|_| Ok(config.to_vec()),
        };
        let digest = Sha256::of(&manifest.bytes);
        carried::pin(references, digest, &manifest, &documents, self.store)
    }

    /// Copies a layer into the store.
    pub fn import(&self, layer: Checksum) -> Result<Blob> {
        let mut name = oci::blob_path(layer.sha256);
        if self.opened.files.open(&name.parse()?)?.is_none()
            && let Some(saved_name) = self.layer_names().get(&layer.sha256)
        {
            name.clone_from(saved_name);
        }
        self.store
            .add_verified(self.file(&name)?, layer.sha256)
            .context(|| format!("cannot use `{name}` of {}", self.name))
    }

    /// A layer that cannot be read is left out, and is reported as missing if it is asked for.
    fn layer_names(&self) -> &HashMap<Sha256, String> {
        self.opened.layer_names.get_or_init(|| {
            let images = self.saved_images().ok().flatten().unwrap_or_default();
            let names: BTreeSet<_> = images.into_iter().flat_map(|image| image.layers).collect();
            let with_digest = |name: String| {
                let checksum = Checksum::of_reader(self.file(&name).ok()?).ok()?;
                Some((checksum.sha256, name))
            };
            names.into_iter().filter_map(with_digest).collect()
        })
    }

    /// `None` if there is no [`SAVED_LIST`], or if that file is something else.
    fn saved_images(&self) -> Result<Option<Vec<SavedImage>>> {
        let list = self.read(SAVED_LIST)?;
        Ok(list.and_then(|list| serde_json::from_slice(&list).ok()))
    }

    fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.opened.files.read(&name.parse()?, oci::DOCUMENT_LIMIT)
    }

    fn file(&self, name: &str) -> Result<Box<dyn ReadSeek>> {
        let file = self.opened.files.open(&name.parse()?)?;
        file.ok_or_else(|| error!("it lacks `{name}`"))
    }
}

fn open_files(path: &Path, context: SourceContext<'_>) -> Result<Box<dyn View>> {
    if path.is_dir() {
        return Ok(Box::new(DirectoryView(path.to_owned())));
    }
    let (_, prepared) =
        archive::read_local(path, Reading::Archive, context.store, context.progress)?;
    Ok(Box::new(prepared.to_tree(&Origin::Wiring)))
}

/// Whether [`SAVED_LIST`] gives this image other layers than its manifest does. Docker 25 writes
/// manifests that lack layers, and never reads them itself.
fn is_contradicted(manifest: &LayerManifest, saved: &[SavedImage]) -> Result<bool> {
    let path_of = |blob| oci::checksum(blob).map(|checksum| oci::blob_path(checksum.sha256));
    let config = path_of(&manifest.config)?;
    let Some(image) = saved.iter().find(|image| image.config == config) else {
        return Ok(manifest.layers.is_none() && !saved.is_empty());
    };
    let layers = manifest.layers.iter().flatten().map(path_of);
    Ok(layers.collect::<Result<Vec<_>>>()? != image.layers)
}

/// The entries that `tag` names. Without a tag, there may be only one name.
fn choose<'e, T>(
    entries: &'e [T],
    names: fn(&T) -> Vec<&str>,
    tag: Option<&str>,
) -> Result<Vec<&'e T>> {
    let known: BTreeSet<_> = entries
        .iter()
        .filter_map(|entry| names(entry).first().copied())
        .collect();
    let hint = || {
        let known = text::list(&known);
        format!("add `:TAG` to the path, with one of: {known}")
    };
    let Some(tag) = tag else {
        // An image that has lost its tag to a newer one stays in a layout, without a name.
        let named = entries.iter().filter(|entry| !names(entry).is_empty());
        return match known.len() {
            0 => Ok(entries.iter().collect()),
            1 => Ok(named.collect()),
            _ => Err(error!("it holds several images").hint(hint())),
        };
    };
    let chosen: Vec<_> = entries
        .iter()
        .filter(|entry| names(entry).iter().any(|name| has_tag(name, tag)))
        .collect();
    if chosen.is_empty() {
        return Err(error!("it has no image `{tag}`").hint(hint()));
    }
    Ok(chosen)
}

fn has_tag(name: &str, tag: &str) -> bool {
    name.strip_suffix(tag)
        .is_some_and(|rest| rest.is_empty() || rest.ends_with([':', '/']))
}

/// The whole names that the chosen image was saved with: those that `tag` asks for, or else all.
fn saved_references<T>(
    chosen: &[&T],
    names: fn(&T) -> Vec<&str>,
    tag: Option<&str>,
) -> Result<Vec<Reference>> {
    let first_names = chosen
        .iter()
        .filter_map(|entry| names(entry).first().copied());
    let first_names: BTreeSet<_> = first_names.collect();
    if first_names.len() > 1 {
        let known = text::list(first_names);
        return Err(error!("several of its images have that tag")
            .hint(format!("end the path with `:` and one of: {known}")));
    }
    let mut all = chosen.first().map(|entry| names(entry)).unwrap_or_default();
    // A layout may have a tag alone, which names no repository.
    all.retain(|name| name.contains([':', '/']));
    let is_asked_for = |name: &&str| tag.is_some_and(|tag| has_tag(name, tag));
    if all.iter().any(is_asked_for) {
        all.retain(is_asked_for);
    }
    all.into_iter().map(str::parse).collect()
}
