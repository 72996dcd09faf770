//! The listing: an artifact that holds an output's files, except the overlay image's blobs.

use std::collections::BTreeMap;

use oci_spec::image::{ANNOTATION_TITLE, Descriptor, ImageManifest};

use crate::extension::manifest::{self, Manifest};
use crate::image::format::oci;
use crate::image::tree::ImagePath;
use crate::remote::registry::{
    Artifact, RawManifest, Repository, Tag, annotation, empty_layer, is_kind, titled,
};
use crate::support::digest::{Checksum, Sha256};
use crate::support::error::{Context, Error, Result, error};

const KIND: &str = "application/vnd.nodegraft.folder.v1";
const FILE_TYPE: &str = "application/octet-stream";
const MANIFEST_LIMIT: u64 = 64 << 20;

const EXECUTABLE: &str = "vnd.nodegraft.executable";
/// Some registries refuse an empty blob, so an empty file is a placeholder layer with its path in
/// this annotation. It has no title, which keeps `oras pull` from saving the placeholder.
const EMPTY_FILE: &str = "vnd.nodegraft.empty-file";
/// A listing without this annotation has schema 1. Schema 2 adds [`EMPTY_FILE`].
const SCHEMA: &str = "vnd.nodegraft.schema";
/// Different outputs may share an image. The tag and the serial number tell which was pushed last.
const TAG: &str = "vnd.nodegraft.tag";
const SERIAL: &str = "vnd.nodegraft.serial";

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ListedFile {
    pub checksum: Checksum,
    pub is_executable: bool,
}

/// Files, by their paths in the output directory.
pub type ListedFiles = BTreeMap<String, ListedFile>;

/// Refuses a name that is not a plain path below the output directory.
pub fn plain_name(name: &str) -> Result<String> {
    let is_plain = name
        .parse()
        .is_ok_and(|path: ImagePath| !path.is_root() && path.relative() == name);
    if !is_plain || name.contains(char::is_control) {
        let shown: String = name.escape_debug().take(200).collect();
        return Err(error!(
            "it lists `{shown}`, which is not a plain path inside the directory"
        ));
    }
    Ok(name.to_owned())
}

/// Returns `None` for a manifest that is no listing.
pub fn parse(manifest: &RawManifest) -> Option<ImageManifest> {
    let parsed = manifest.parse().ok()?;
    is_kind(&parsed, KIND).then_some(parsed)
}

pub fn files(listing: &ImageManifest) -> Result<ListedFiles> {
    let schema = annotation(listing.annotations(), SCHEMA);
    if !matches!(schema, None | Some("2")) {
        return Err(error!("a newer nodegraft pushed it").hint("upgrade nodegraft"));
    }
    let mut files = ListedFiles::new();
    for layer in listing.layers() {
        let stated = |key| annotation(layer.annotations(), key);
        let (name, checksum) = match stated(EMPTY_FILE) {
            Some(name) => (name, Checksum::of(&[])),
            None => (
                stated(ANNOTATION_TITLE).unwrap_or_default(),
                oci::checksum(layer)?,
            ),
        };
        let file = ListedFile {
            checksum,
            is_executable: stated(EXECUTABLE) == Some("true"),
        };
        if files.insert(plain_name(name)?, file).is_some() {
            return Err(error!("it lists `{name}` twice"));
        }
    }
    Ok(files)
}

/// Fetches the `manifest.json` that a listing names.
pub fn fetch_manifest(repository: &Repository<'_>, files: &ListedFiles) -> Result<Manifest> {
    let fetch = || {
        let file = files.get(manifest::FILE_NAME).ok_or_else(not_an_output)?;
        Manifest::parse(&repository.small_blob(file.checksum, MANIFEST_LIMIT)?)
    };
    fetch().context(|| format!("cannot use its {}", manifest::FILE_NAME))
}

pub fn not_an_output() -> Error {
    error!("no output directory of nodegraft is attached to it").hint(
        "name what `nodegraft push` printed; to copy that between registries, use `oras cp -r`, or `pull` and `push`",
    )
}

pub fn artifact(files: &ListedFiles) -> Result<Artifact> {
    let mut listing = Artifact::new(KIND, Vec::new());
    for (name, file) in files {
        listing.layers.push(layer(name, file)?);
        if file.checksum.size == 0 {
            listing.annotations.insert(SCHEMA.into(), "2".into());
        }
    }
    Ok(listing)
}

fn layer(name: &str, file: &ListedFile) -> Result<Descriptor> {
    let mut layer = if file.checksum.size == 0 {
        let mut placeholder = empty_layer()?;
        placeholder.set_annotations(Some([(EMPTY_FILE.into(), name.into())].into()));
        placeholder
    } else {
        titled(FILE_TYPE, file.checksum, name)?
    };
    if file.is_executable {
        let mut annotations = layer.annotations().clone().unwrap_or_default();
        annotations.insert(EXECUTABLE.into(), "true".into());
        layer.set_annotations(Some(annotations));
    }
    Ok(layer)
}

/// The listings that refer to one image, in the order in which they were pushed.
pub struct Listings(Vec<ImageManifest>);

impl Listings {
    pub fn of(repository: &Repository<'_>, image: Sha256) -> Result<Self> {
        let mut referrers = repository.referrers(image, KIND)?;
        referrers.sort_by_key(|referrer| (serial(&referrer.manifest), referrer.sha256));
        let listings = referrers.into_iter().map(|referrer| referrer.manifest);
        Ok(Self(listings.collect()))
    }

    fn last_under(&self, tag: &Tag) -> Option<&ImageManifest> {
        let tag = tag.to_string();
        let mut listings = self.0.iter();
        listings.rfind(|listing| annotation(listing.annotations(), TAG) == Some(&tag))
    }

    /// Chooses the listing that was pushed last under `tag`, or else the last of all.
    pub fn choose(&self, tag: Option<&Tag>) -> Option<&ImageManifest> {
        tag.and_then(|tag| self.last_under(tag)).or(self.0.last())
    }

    /// Makes `listing` the one that `tag` stands for. If it is that already, its bytes stay the same.
    pub fn make_current(&self, mut listing: Artifact, image: Descriptor, tag: &Tag) -> Artifact {
        let serial = match self.last_under(tag) {
            Some(current) if *current.layers() == listing.layers => serial(current),
            _ => self.0.last().map_or(0, serial).saturating_add(1),
        };
        listing.subject = Some(image);
        listing.annotations.insert(TAG.into(), tag.to_string());
        listing
            .annotations
            .insert(SERIAL.into(), serial.to_string());
        listing
    }
}

fn serial(listing: &ImageManifest) -> u64 {
    let stated = annotation(listing.annotations(), SERIAL);
    stated.and_then(|text| text.parse().ok()).unwrap_or(0)
}
