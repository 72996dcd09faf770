//! Which extensions a root has, found as systemd finds them.

use std::collections::BTreeMap;

use serde::Serialize;

use super::root::Root;
use crate::extension::manifest::{self, Manifest};
use crate::image::format::Raw;
use crate::image::os_release::OsRelease;
use crate::image::tree::view::DirectoryView;
use crate::image::tree::{Entry, ImagePath, View};
use crate::support::error::{Context, Error, Result, error};

/// Of several images with one name, systemd takes the one in the first of these directories.
const DIRECTORIES: [&str; 3] = ["/etc/extensions", "/run/extensions", "/var/lib/extensions"];
const MERGED_LIST: &str = "/usr/.systemd-sysext/extensions";
const RELEASE_DIRECTORY: &str = "/usr/lib/extension-release.d";
const RELEASE_PREFIX: &str = "extension-release.";
const FILE_LIMIT: u64 = 64 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Form {
    /// systemd-sysext merges the image.
    Image,
    /// The extension's files were copied into the root.
    Copy,
}

/// An extension's data directory.
#[derive(Clone, PartialEq)]
pub struct Data {
    pub manifest: Manifest,
    pub files: BTreeMap<String, Vec<u8>>,
}

impl Data {
    /// Returns `None` if nodegraft built no extension of that name.
    pub fn read(view: &dyn View, name: &str) -> Result<Option<Self>> {
        let directory = ImagePath::fixed(manifest::DATA_ROOT).join(name)?;
        let mut files = BTreeMap::new();
        for path in view.list(&directory)? {
            let bytes = match view.read(&path, FILE_LIMIT) {
                // A drop-in's data is for root alone, and its name tells enough.
                Err(_) if path.name() != manifest::FILE_NAME => Some(Vec::new()),
                bytes => bytes?,
            };
            files.extend(bytes.map(|bytes| (path.name().to_owned(), bytes)));
        }
        let manifest = files
            .get(manifest::FILE_NAME)
            .map(|bytes| Manifest::parse(bytes));
        let manifest = manifest
            .transpose()
            .context(|| format!("cannot read {directory}"))?;
        Ok(manifest.map(|manifest| Self { manifest, files }))
    }
}

/// What an image says of itself.
pub struct Description {
    /// What its extension-release file is named for.
    pub name: String,
    pub release: OsRelease,
    pub data: Option<Data>,
}

impl Description {
    /// Of several extension-release files, it takes the one for `stem`.
    pub fn read(view: &dyn View, stem: &str) -> Result<Self> {
        let files = view.list(&ImagePath::fixed(RELEASE_DIRECTORY))?;
        let (name, file) = files
            .iter()
            .filter_map(|file| Some((file.name().strip_prefix(RELEASE_PREFIX)?, file)))
            .min_by_key(|(name, _)| !is_named(stem, name))
            .ok_or_else(|| error!("it has no {RELEASE_DIRECTORY}/{RELEASE_PREFIX}NAME"))?;
        let release = view.read_text(file, FILE_LIMIT)?.unwrap_or_default();
        Ok(Self {
            name: name.to_owned(),
            release: OsRelease::parse(&release),
            data: Data::read(view, name)?,
        })
    }
}

/// Whether systemd takes an image called `stem` for the extension `name`.
fn is_named(stem: &str, name: &str) -> bool {
    let rest = stem.strip_prefix(name);
    rest.is_some_and(|rest| matches!(rest, "" | ".sysext") || rest.starts_with(['_', '+']))
}

pub struct Installed {
    pub name: String,
    /// The extension's images and the links to them. systemd takes the first.
    pub places: Vec<ImagePath>,
    /// An empty directory that hides the extension from systemd.
    pub mask: Option<ImagePath>,
    /// The first image.
    pub image: Option<Description>,
    /// Why that image, or its data in `/usr`, is of no use.
    pub fault: Option<Error>,
    pub is_merged: bool,
    /// The extension's data in the root's `/usr`, merged or copied.
    pub active: Option<Data>,
}

impl Installed {
    fn named(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            places: Vec::new(),
            mask: None,
            image: None,
            fault: None,
            is_merged: false,
            active: None,
        }
    }

    pub fn exists(&self) -> bool {
        !self.places.is_empty() || self.active.is_some()
    }

    pub fn form(&self) -> Form {
        if self.active.is_some() && !self.is_merged && self.places.is_empty() {
            Form::Copy
        } else {
            Form::Image
        }
    }

    fn image_data(&self) -> Option<&Data> {
        self.image.as_ref()?.data.as_ref()
    }

    /// The data that is in use, or else that of the image. Another builder's extension has none.
    pub fn data(&self) -> Option<&Data> {
        self.active.as_ref().or(self.image_data())
    }

    pub fn manifest(&self) -> Option<&Manifest> {
        self.data().map(|data| &data.manifest)
    }

    /// Whether the next refresh replaces or removes what is merged.
    pub fn is_stale(&self) -> bool {
        self.is_merged && (self.mask.is_some() || self.active.as_ref() != self.image_data())
    }
}

/// Every extension, whoever built it, in the order of names.
pub fn all(root: &Root) -> Result<Vec<Installed>> {
    let view = root.view();
    let merged = view.read_text(&ImagePath::fixed(MERGED_LIST), FILE_LIMIT)?;
    let mut merged: Vec<_> = merged.iter().flat_map(|list| list.lines()).collect();
    let mut found = BTreeMap::new();
    for directory in DIRECTORIES {
        for place in view.list(&ImagePath::fixed(directory))? {
            add_place(root, place, &mut found)?;
        }
    }
    for directory in view.list(&ImagePath::fixed(manifest::DATA_ROOT))? {
        match Data::read(view, directory.name()) {
            Ok(None) => {}
            Ok(data) => slot(&mut found, directory.name()).active = data,
            Err(fault) => slot(&mut found, directory.name()).fault = Some(fault),
        }
    }
    for extension in found.values_mut() {
        let count = merged.len();
        merged.retain(|stem| !is_named(stem, &extension.name));
        extension.is_merged = merged.len() < count;
    }
    for name in merged {
        slot(&mut found, name).is_merged = true;
    }
    Ok(found.into_values().collect())
}

/// The extension of that name, which may be nowhere.
pub fn find(root: &Root, name: &str) -> Result<Installed> {
    let found = all(root)?
        .into_iter()
        .find(|extension| extension.name == name);
    Ok(found.unwrap_or_else(|| Installed::named(name)))
}

fn slot<'f>(found: &'f mut BTreeMap<String, Installed>, name: &str) -> &'f mut Installed {
    found
        .entry(name.to_owned())
        .or_insert_with(|| Installed::named(name))
}

fn add_place(root: &Root, place: ImagePath, found: &mut BTreeMap<String, Installed>) -> Result<()> {
    let file_name = place.name();
    let Ok((real, entry)) = root.view().locate(&place) else {
        return Ok(());
    };
    let read_image =
        |path: &ImagePath, stem| Description::read(Raw::open(&root.target(path)?)?.view(), stem);
    let versioned = file_name.strip_suffix(".raw.v");
    let (stem, image) = match (entry, file_name.strip_suffix(".raw"), versioned) {
        _ if file_name.starts_with(".#") => return Ok(()),
        (Entry::File, Some(stem), _) => (stem, read_image(&real, stem)),
        (Entry::Directory, _, Some(stem)) => {
            let versions = root.view().list(&real)?.into_iter();
            let versions = versions.filter(|path| path.name().ends_with(".raw"));
            match versions.max_by_key(|path| super::needs::numbers(path.name())) {
                Some(newest) => (stem, read_image(&newest, stem)),
                None => return Ok(()),
            }
        }
        (Entry::Directory, ..) if root.view().names(&real)?.is_empty() => {
            let extension = slot(found, file_name);
            if extension.places.is_empty() {
                extension.mask.get_or_insert(place);
            }
            return Ok(());
        }
        (Entry::Directory, ..) => {
            let directory = DirectoryView(root.file(&real)?);
            (file_name, Description::read(&directory, file_name))
        }
        _ => return Ok(()),
    };
    let image = image.and_then(|image| {
        if !is_named(stem, &image.name) && image.data.is_some() {
            Err(error!("it must be named {}.raw", image.name))
        } else {
            Ok(image)
        }
    });
    let name = match &image {
        Ok(image) if is_named(stem, &image.name) => &image.name,
        _ => stem.trim_end_matches(".sysext"),
    };
    let extension = slot(found, name);
    if extension.places.is_empty() {
        match image {
            Ok(image) => extension.image = Some(image),
            Err(fault) => extension.fault = Some(fault),
        }
    }
    extension.places.push(place);
    Ok(())
}
