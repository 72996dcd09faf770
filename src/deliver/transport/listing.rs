//! The artifact that lists a folder's files, but for the overlay image's blobs.

use std::collections::BTreeMap;

use oci_spec::image::{ANNOTATION_TITLE, Descriptor, ImageManifest};

use crate::image::format::oci;
use crate::image::tree::ImagePath;
use crate::remote::registry::{Artifact, Repository, Tag, annotation, titled};
use crate::support::digest::{Checksum, Sha256};
use crate::support::error::{Result, error};

pub const KIND: &str = "application/vnd.nodegraft.folder.v1";
const FILE: &str = "application/octet-stream";
const EXECUTABLE: &str = "vnd.nodegraft.executable";
/// Folders that differ may share an image. These two tell which was pushed last under a tag.
const TAG: &str = "vnd.nodegraft.tag";
const SERIAL: &str = "vnd.nodegraft.serial";

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct File {
    pub checksum: Checksum,
    pub is_executable: bool,
}

/// By their names in the folder.
pub type Files = BTreeMap<String, File>;

/// Refuses a name that is not a plain path below the folder.
pub fn plain_name(name: &str) -> Result<String> {
    let is_plain = name
        .parse()
        .is_ok_and(|path: ImagePath| !path.is_root() && path.relative() == name);
    if !is_plain || name.contains(char::is_control) {
        let shown: String = name.escape_debug().take(200).collect();
        return Err(error!(
            "it lists `{shown}`, which is not a plain path inside the folder"
        ));
    }
    Ok(name.to_owned())
}

pub fn files(manifest: &ImageManifest) -> Result<Files> {
    let mut files = Files::new();
    for layer in manifest.layers() {
        let name = annotation(layer.annotations(), ANNOTATION_TITLE).unwrap_or_default();
        let file = File {
            checksum: oci::checksum(layer)?,
            is_executable: annotation(layer.annotations(), EXECUTABLE) == Some("true"),
        };
        if files.insert(plain_name(name)?, file).is_some() {
            return Err(error!("it lists `{name}` twice"));
        }
    }
    Ok(files)
}

pub fn artifact(files: &Files) -> Result<Artifact> {
    let layer = |(name, file): (&String, &File)| {
        let mut layer = titled(FILE, file.checksum, name)?;
        if file.is_executable {
            let mut annotations = layer.annotations().clone().unwrap_or_default();
            annotations.insert(EXECUTABLE.into(), "true".into());
            layer.set_annotations(Some(annotations));
        }
        Ok(layer)
    };
    Ok(Artifact::new(
        KIND,
        files.iter().map(layer).collect::<Result<_>>()?,
    ))
}

/// The listings that hang from one image, in the order of their pushes.
pub struct Listings(Vec<ImageManifest>);

impl Listings {
    pub fn of(repository: &Repository<'_>, image: Sha256) -> Result<Self> {
        let mut all = repository.referrers(image, KIND)?;
        all.sort_by_key(|it| (serial(&it.manifest), it.sha256));
        Ok(Self(all.into_iter().map(|it| it.manifest).collect()))
    }

    fn last_under(&self, tag: &Tag) -> Option<&ImageManifest> {
        let tag = tag.to_string();
        (self.0.iter()).rfind(|it| annotation(it.annotations(), TAG) == Some(&tag))
    }

    /// The last that was pushed under `tag`, or else the last of all.
    pub fn choose(&self, tag: Option<&Tag>) -> Option<&ImageManifest> {
        tag.and_then(|tag| self.last_under(tag)).or(self.0.last())
    }

    /// `listing` as the one that `tag` stands for. If it is that already, its bytes stay the same.
    pub fn succeed(&self, listing: Artifact, image: Descriptor, tag: &Tag) -> Artifact {
        let serial = match self.last_under(tag) {
            Some(current) if *current.layers() == listing.layers => serial(current),
            _ => self.0.last().map_or(0, serial).saturating_add(1),
        };
        Artifact {
            subject: Some(image),
            annotations: [
                (TAG.into(), tag.to_string()),
                (SERIAL.into(), serial.to_string()),
            ]
            .into(),
            ..listing
        }
    }
}

fn serial(listing: &ImageManifest) -> u64 {
    let stated = annotation(listing.annotations(), SERIAL);
    stated.and_then(|text| text.parse().ok()).unwrap_or(0)
}
