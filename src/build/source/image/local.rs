//! Images on this machine: an OCI layout or what `docker save` writes, as a folder or an archive.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use oci_spec::image::{ANNOTATION_REF_NAME, Descriptor, ImageIndex};
use serde::Deserialize;

use super::select::{self, Documents, Platform, Wanted};
use super::{Setting, annotation};
use crate::build::lock::Pin;
use crate::image::archive;
use crate::image::archive::Codec;
use crate::image::format::oci;
use crate::image::store::{Blob, Store};
use crate::image::tree::view::{Folder, ReadSeek};
use crate::image::tree::{Origin, View};
use crate::recipe::LocalPath;
use crate::support::digest::{self, Checksum, Digest, Sha256};
use crate::support::error::{Context, Error, Result, error};
use crate::support::text;

const SAVED_LIST: &str = "manifest.json";
/// Docker and containerd give the whole name here, and only the tag in the standard annotation.
const FULL_NAME: &str = "io.containerd.image.name";

pub struct Images<'a> {
    name: &'a str,
    files: Arc<dyn View>,
}

/// An entry of [`SAVED_LIST`].
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Saved {
    config: String,
    repo_tags: Option<Vec<String>>,
    layers: Vec<String>,
}

#[derive(Deserialize)]
struct SavedConfig {
    rootfs: oci_spec::image::RootFs,
}

impl<'a> Images<'a> {
    pub fn open(path: &'a LocalPath, setting: Setting<'_>) -> Result<Self> {
        let files: Arc<dyn View> = match path.resolved.is_dir() {
            true => Arc::new(Folder(path.resolved.clone())),
            false => {
                let (_, unit) = archive::read_local(
                    &path.resolved,
                    crate::image::archive::Reading::Archive,
                    setting.store,
                    setting.progress,
                )?;
                Arc::new(unit.to_tree(&Origin::Wiring))
            }
        };
        Ok(Self {
            name: &path.written,
            files,
        })
    }

    pub fn resolve(&self, tag: Option<&str>, wanted: Wanted<'_>) -> Result<Pin> {
        match self
            .files
            .read(&oci::INDEX_FILE.parse()?, oci::DOCUMENT_LIMIT)?
        {
            Some(index) => self.resolve_layout(
                serde_json::from_slice(&index).context(|| "its index.json is not valid")?,
                tag,
                wanted,
            ),
            None => self.resolve_saved(tag, wanted),
        }
    }

    fn resolve_layout(
        &self,
        mut index: ImageIndex,
        tag: Option<&str>,
        wanted: Wanted<'_>,
    ) -> Result<Pin> {
        fn names(entry: &Descriptor) -> Vec<&str> {
            [FULL_NAME, ANNOTATION_REF_NAME]
                .iter()
                .filter_map(|key| annotation(entry.annotations(), key))
                .collect()
        }
        let entries: Vec<_> = choose(index.manifests(), names, tag)?
            .into_iter()
            .cloned()
            .collect();
        let document = |sha256| {
            let bytes =
                text::read_limited(self.file(&oci::blob_path(sha256))?, oci::DOCUMENT_LIMIT)?;
            digest::check(io::empty(), Checksum::of(&bytes), Digest::Sha256(sha256))?;
            Ok(bytes)
        };
        let top = match &*entries {
            [only] => document(oci::checksum(only)?.sha256)?,
            _ => {
                index.set_manifests(entries.clone());
                oci::Document::new(oci_spec::image::MediaType::ImageIndex, &index)?.bytes
            }
        };
        let documents = Documents {
            manifest: &document,
            config: &|checksum| document(checksum.sha256),
        };
        let tag = entries
            .first()
            .and_then(|entry| names(entry).pop()?.rsplit(':').next());
        super::pin(
            self.name,
            Sha256::of(&top),
            tag,
            &select::image(&top, wanted, &documents)?,
        )
    }

    /// Docker's older format has no manifest, so the config's digest names the image.
    fn resolve_saved(&self, tag: Option<&str>, wanted: Wanted<'_>) -> Result<Pin> {
        fn names(image: &Saved) -> Vec<&str> {
            image
                .repo_tags
                .iter()
                .flatten()
                .map(String::as_str)
                .collect()
        }
        let saved = self.saved()?;
        let image = *choose(&saved, names, tag)?
            .first()
            .ok_or_else(|| error!("it holds no image"))?;
        let config = text::read_limited(self.file(&image.config)?, oci::DOCUMENT_LIMIT)?;
        let platform: Platform = serde_json::from_slice(&config)?;
        if !wanted.accepts(&platform) {
            return Err(wanted.not_among([platform.to_string()]));
        }
        let diff_ids = serde_json::from_slice::<SavedConfig>(&config)?
            .rootfs
            .diff_ids()
            .clone();
        if diff_ids.len() != image.layers.len() {
            return Err(error!(
                "its config and its {SAVED_LIST} list different layers"
            ));
        }
        let layer = |(name, diff_id): (&String, String)| {
            let checksum = Checksum::of_reader(self.file(name)?)?;
            let tar = match Codec::of_reader(self.file(name)?)? {
                Some(_) => Checksum::of_reader(archive::decompress(self.file(name)?)?)?,
                None => checksum,
            };
            digest::check(io::empty(), tar, Digest::Sha256(diff_id.parse()?))
                .context(|| format!("`{name}` is damaged"))?;
            Ok(super::pinned_layer(self.name, checksum))
        };
        let version = names(image)
            .first()
            .and_then(|name| name.rsplit(':').next())
            .filter(|tag| *tag != "latest");
        Ok(Pin {
            version: version.map(str::to_owned),
            image: Some(format!("{}@{:?}", self.name, Sha256::of(&config))),
            files: image
                .layers
                .iter()
                .zip(diff_ids)
                .map(layer)
                .collect::<Result<_>>()?,
        })
    }

    /// Copies a layer into the store.
    pub fn import(&self, layer: Checksum, store: &Store) -> Result<Blob> {
        let mut name = oci::blob_path(layer.sha256);
        if self.files.open(&name.parse()?)?.is_none() {
            let is_it = |name: &String| {
                self.file(name)
                    .is_ok_and(|file| Checksum::of_reader(file).ok() == Some(layer))
            };
            name = self
                .saved()
                .unwrap_or_default()
                .into_iter()
                .flat_map(|image| image.layers)
                .find(is_it)
                .unwrap_or(name);
        }
        store
            .add_verified(self.file(&name)?, layer.sha256)
            .context(|| format!("cannot use `{name}` of {}", self.name))
    }

    fn saved(&self) -> Result<Vec<Saved>> {
        let list = self.files.read(&SAVED_LIST.parse()?, oci::DOCUMENT_LIMIT)?;
        list.and_then(|list| serde_json::from_slice(&list).ok())
            .ok_or_else(|| {
                error!("it is neither an OCI layout nor a saved image")
                    .hint("for a plain folder or archive, use `path` or `rootfs`")
            })
    }

    fn file(&self, name: &str) -> Result<Box<dyn ReadSeek>> {
        self.files
            .open(&name.parse()?)?
            .ok_or_else(|| error!("it lacks `{name}`"))
    }
}

/// The entries that `tag` names. Without a tag, all must be of one image.
fn choose<'e, T>(
    entries: &'e [T],
    names: fn(&T) -> Vec<&str>,
    tag: Option<&str>,
) -> Result<Vec<&'e T>> {
    let known: BTreeSet<_> = entries
        .iter()
        .filter_map(|entry| names(entry).first().copied())
        .collect();
    let choose_one = |error: Error| {
        error.hint(format!(
            "add `:TAG` to the path, with one of: {}",
            text::list(&known)
        ))
    };
    let Some(tag) = tag else {
        return match known.len() {
            0 | 1 => Ok(entries.iter().collect()),
            _ => Err(choose_one(error!("it holds several images"))),
        };
    };
    let is_it = |name: &&str| {
        name.strip_suffix(tag)
            .is_some_and(|rest| rest.is_empty() || rest.ends_with([':', '/']))
    };
    let chosen: Vec<_> = entries
        .iter()
        .filter(|entry| names(entry).iter().any(is_it))
        .collect();
    match chosen.is_empty() {
        true => Err(choose_one(error!("it has no image `{tag}`"))),
        false => Ok(chosen),
    }
}
