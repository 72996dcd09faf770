//! Opens the images: a sysext and the layers hold one tree, and its manifest is the directory's.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use super::directory::DirectoryAudit;
use super::graph::{Layer, OciGraph};
use crate::extension::artifact::ArtifactKind;
use crate::extension::audit::files::{Keep, Listing};
use crate::extension::manifest::{self, Manifest};
use crate::image::format::Raw;
use crate::image::tree::ImagePath;
use crate::image::{archive, format};
use crate::remote::sign::pkcs7;
use crate::support::arch::Arch;
use crate::support::digest::Hashing;
use crate::support::error::{Context, Error, Result, error};
use crate::support::progress::Silent;
use crate::support::{disk, parallel, text};

/// How many differing paths a message names.
const SHOWN_PATHS: usize = 5;

/// One architecture's sysext or OCI image.
enum PackedTree<'a> {
    Sysext(&'a str),
    Layers(&'a [Layer]),
}

/// A failure comes with the name of the file that is at fault.
type ListingOrFault<'a> = std::result::Result<Listing, (&'a str, Error)>;

pub fn check(directory: &mut DirectoryAudit, manifest: &Manifest, graph: &OciGraph) {
    let mut images = Vec::new();
    for artifact in manifest.artifacts_of(ArtifactKind::Sysext) {
        match artifact.arch() {
            _ if directory.has_fault(&artifact.path) => {}
            Some(arch) => images.push((arch, PackedTree::Sysext(&artifact.path))),
            None => directory.fault(&artifact.path, "has no platform in manifest.json"),
        }
    }
    images.extend(
        graph
            .images
            .iter()
            .map(|(arch, layers)| (*arch, PackedTree::Layers(layers))),
    );

    let own_manifest = format!("/nodegraft/v1/{}/{}", manifest.name, manifest::FILE_NAME);
    let keep = |path: &ImagePath| path.as_str().ends_with(&own_manifest);
    let read = |(_, image): &(Arch, _)| Ok(PackedTree::read(image, directory, &keep));
    let listings = parallel::map(&images, parallel::jobs(), read);
    let listings = directory.blame(manifest::FILE_NAME, listings);

    let mut trees: Vec<(Arch, &PackedTree<'_>, Listing)> = Vec::new();
    for ((arch, image), listing) in images.iter().zip(listings.into_iter().flatten()) {
        match (listing, trees.iter().find(|(other, ..)| other == arch)) {
            (Err((file, error)), _) => drop(directory.blame::<()>(file, Err(error))),
            (Ok(listing), Some((_, first, tree))) => compare(directory, first, tree, &listing),
            (Ok(listing), None) => trees.push((*arch, image, listing)),
        }
    }
    if directory.is_sound() {
        trees.sort_by_key(|(arch, ..)| *arch);
        check_manifests(directory, manifest, &trees);
        check_root_hashes(directory, manifest);
    }
}

impl<'a> PackedTree<'a> {
    fn name(&self) -> &'a str {
        match self {
            Self::Sysext(file) => file,
            Self::Layers(_) => "oci/index.json",
        }
    }

    fn read(&self, directory: &DirectoryAudit, keep: Keep<'_>) -> ListingOrFault<'a> {
        let mut listing = Listing::default();
        match *self {
            Self::Sysext(file) => {
                read_sysext(&directory.path(file), &mut listing, keep)
                    .map_err(|error| (file, error))?;
            }
            Self::Layers(layers) => {
                for layer in layers {
                    read_layer(directory, layer, &mut listing, keep)
                        .map_err(|error| (&*layer.file, error))?;
                }
            }
        }
        Ok(listing)
    }
}

/// Reads every file of the image, and checks its hash tree if it has one.
pub fn read_sysext(path: &Path, listing: &mut Listing, keep: Keep<'_>) -> Result<()> {
    if let Some(verity) = Raw::open(path)?.verity() {
        let checked = verity
            .check(&Silent)
            .and_then(|()| match &verity.signature {
                Some(signature) if pkcs7::is_intact(verity.root_hash, signature) == Some(false) => {
                    Err(error!("the signature of its root hash is damaged"))
                }
                _ => Ok(()),
            });
        checked.context(|| format!("cannot use {}", path.display()))?;
    }
    format::walk(path, &mut |member| listing.add(member, keep))
}

fn read_layer(
    directory: &DirectoryAudit,
    layer: &Layer,
    listing: &mut Listing,
    keep: Keep<'_>,
) -> Result<()> {
    let mut tar = Hashing::new(archive::decompress(disk::open(
        &directory.path(&layer.file),
    )?)?);
    archive::walk_tar(&mut tar, &mut |member| listing.add(member, keep))?;
    io::copy(&mut tar, &mut io::sink())?;
    if tar.checksum().sha256 == layer.diff_id {
        Ok(())
    } else {
        Err(error!("unpacked, it does not match its diff_id"))
    }
}

fn compare(
    directory: &mut DirectoryAudit,
    sysext: &PackedTree<'_>,
    one: &Listing,
    other: &Listing,
) {
    let paths = BTreeSet::from_iter(one.files.keys().chain(other.files.keys()));
    let differing = paths
        .iter()
        .filter(|path| one.files.get(path) != other.files.get(path));
    let differing: Vec<_> = differing.collect();
    if !differing.is_empty() {
        let mut paths = text::list(differing.iter().take(SHOWN_PATHS));
        if differing.len() > SHOWN_PATHS {
            paths += &format!(" and {} more", differing.len() - SHOWN_PATHS);
        }
        directory.fault(
            sysext.name(),
            format!("and the OCI layers differ in {paths}"),
        );
    }
}

fn check_manifests(
    directory: &mut DirectoryAudit,
    outer: &Manifest,
    trees: &[(Arch, &PackedTree<'_>, Listing)],
) {
    if !trees.iter().map(|(arch, ..)| arch).eq(&outer.architectures) {
        return directory.fault(
            manifest::FILE_NAME,
            "has other architectures than the images",
        );
    }
    let mut inner = Vec::new();
    for (arch, image, listing) in trees {
        let own = outer
            .data_directory()
            .and_then(|data| data.join(manifest::FILE_NAME));
        let at_home = own.ok().and_then(|path| listing.kept.get(&path));
        // Talos takes files only in a few directories below `rootfs/`, and reads its own manifest.
        let is_talos = outer.base.distro == "talos";
        let bytes = at_home.or(listing.kept.values().next().filter(|_| is_talos));
        match bytes.map(|bytes| directory.blame(image.name(), Manifest::parse(bytes))) {
            Some(Some(own)) if own.architectures == [*arch] => inner.push(own),
            Some(None) => {}
            None if is_talos => {}
            _ => directory.fault(image.name(), format!("holds no manifest for {arch}")),
        }
    }
    let Some(inner) = inner
        .into_iter()
        .reduce(Manifest::combine)
        .filter(|_| directory.is_sound())
    else {
        return;
    };
    let [inner, outer] = [&inner, outer].map(|manifest| serde_json::json!(manifest));
    let fields = outer.as_object().into_iter().flatten();
    let differing =
        fields.filter(|(key, value)| *key != "artifacts" && inner.get(key) != Some(value));
    let differing = text::list(differing.map(|(key, _)| format!("`{key}`")));
    if !differing.is_empty() {
        let what = format!("and the manifest in the images differ in {differing}");
        directory.fault(manifest::FILE_NAME, what);
    }
}

fn check_root_hashes(directory: &mut DirectoryAudit, manifest: &Manifest) {
    for artifact in manifest.artifacts_of(ArtifactKind::RootHash) {
        let image = directory.path(&artifact.path).with_extension("raw");
        directory.parse(&artifact.path, |bytes| {
            let line = Raw::open(&image)?
                .verity()
                .map(|verity| format!("{}\n", verity.root_hash));
            if line.is_some_and(|line| line.as_bytes() == bytes) {
                Ok(())
            } else {
                Err(error!("it is not the root hash of the image beside it"))
            }
        });
    }
}
