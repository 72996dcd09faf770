//! An image of `host.images`, which an extension carries whole, as an OCI archive.
//!
//! Its pin lists the manifest for one architecture, then the config, then the layers.

use std::collections::BTreeSet;
use std::io::{self, Cursor, Read};

use oci_spec::image::{ANNOTATION_REF_NAME, MediaType};
use serde::Deserialize;

use super::pin::{FULL_NAME, pin as pin_layers, pinned_layer};
use super::select::{Documents, LayerManifest};
use crate::build::lock::{Pin, PinnedFile};
use crate::build::source::pinned::fetch;
use crate::build::source::{Remote, SourceContext};
use crate::image::format::oci;
use crate::image::store::{Blob, PreparedKey, PreparedSource, Shape, Store};
use crate::image::tree::{Content, ImagePath, Member, MemberKind, Mode};
use crate::remote::net;
use crate::remote::registry::{Cache, Reference};
use crate::support::digest::Sha256;
use crate::support::error::{Result, error};
use crate::support::{disk, parallel, text};

const TAR_BLOCK: u64 = 512;

/// Pins an image that pods are to find under each of `references`. `digest` is that of the document
/// which its name led to. The manifest and the config go into the store, since a local image may have
/// no file for them.
pub fn pin(
    references: &[Reference],
    digest: Sha256,
    manifest: &LayerManifest,
    documents: &Documents<'_>,
    store: &Store,
) -> Result<Pin> {
    let Some(first) = references.first() else {
        return Err(
            error!("it was saved without its name, so no pod could ask for it").hint(
                "save it with its whole name, as in `docker save -o FILE HOST/REPOSITORY:TAG` \
             or `skopeo copy SOURCE oci-archive:FILE:HOST/REPOSITORY:TAG`",
            ),
        );
    };
    if !manifest.is_container_image(documents)? {
        return Err(error!("{first} is not a container image")
            .hint("to take an artifact's files, make it the `image` of a source"));
    }
    let repository = first.name();
    let mut pin = pin_layers(&repository, digest, None, manifest, documents)?;
    let config = (documents.config)(oci::checksum(&manifest.config)?)?;
    let keep = |bytes: &[u8]| -> Result<_> {
        Ok(pinned_layer(&repository, store.add_local(bytes)?.checksum))
    };
    let names: BTreeSet<_> = references.iter().flat_map(names_in_store).collect();
    let named_manifest = PinnedFile {
        names: names.into_iter().collect(),
        ..keep(&manifest.bytes)?
    };
    pin.files.splice(..0, [named_manifest, keep(&config)?]);
    let tag = first.tag.as_ref().map(ToString::to_string);
    pin.version = tag.filter(|tag| tag != "latest");
    Ok(pin)
}

/// CRI looks an image up by its digest if the pod gives one, and otherwise by its tag.
fn names_in_store(reference: &Reference) -> Vec<String> {
    let repository = reference.name();
    let mut names = Vec::new();
    match (&reference.tag, reference.digest) {
        (Some(tag), _) => names.push(format!("{repository}:{tag}")),
        (None, None) => names.push(format!("{repository}:latest")),
        (None, Some(_)) => {}
    }
    names.extend(
        reference
            .digest
            .map(|digest| reference.at(digest).to_string()),
    );
    names
}

/// The archive that `ctr images import` takes.
pub fn archive(remote: &dyn Remote, pin: &Pin, context: SourceContext<'_>) -> Result<Content> {
    let Some(manifest) = pin.files.first().filter(|file| !file.names.is_empty()) else {
        return Err(error!("the lock has no name for it").hint("run `nodegraft lock --update`"));
    };
    let fetch_all = || {
        parallel::map(&pin.files, net::CONNECTIONS, |file| {
            fetch(remote, file, context)
        })
    };
    let store = context.store;
    let lacks_a_file = |cache: &Cache<'_>| pin.files.iter().any(|file| !cache.has(file.sha256));
    if context.shared_cache.is_some_and(lacks_a_file) {
        fetch_all()?;
    }
    for file in &pin.files {
        store.mark_blob_used(file.sha256);
    }
    let key = PreparedKey::new("CarriedImage", Sha256::of(serde_json::to_vec(&pin.files)?));
    let prepared = store
        .prepared(key)
        .or_else(|_| prepare(&manifest.names, &fetch_all()?, key, store))?;
    let content = prepared.entries.values().find_map(|entry| entry.content());
    content
        .cloned()
        .ok_or_else(|| error!("the cache has no archive for it"))
}

/// Streams the layout into the store as one tar. The first of `blobs` is the manifest.
fn prepare(
    names: &[String],
    blobs: &[Blob],
    key: PreparedKey,
    store: &Store,
) -> Result<PreparedSource> {
    let index = layout_index(names, blobs)?;
    let mut tar: Box<dyn Read> = Box::new(io::empty());
    for (name, bytes) in [
        (oci::MARKER_FILE, oci::MARKER.to_vec()),
        (oci::INDEX_FILE, index),
    ] {
        tar = Box::new(tar.chain(member(name, bytes.len() as u64, Cursor::new(bytes))?));
    }
    let mut written = BTreeSet::new();
    for Blob { path, checksum } in blobs {
        if written.insert(checksum.sha256) {
            let name = oci::blob_path(checksum.sha256);
            tar = Box::new(tar.chain(member(&name, checksum.size, disk::open(path)?)?));
        }
    }
    let mut tar = tar.chain(io::repeat(0).take(2 * TAR_BLOCK));
    let mut writer = store.prepared_writer()?;
    let file = MemberKind::File(&mut tar);
    writer.add(Member::new(ImagePath::fixed("/file"), Mode::FILE, file))?;
    writer.finish(key, Shape::Plain)
}

/// Lists the manifest once under each name. Fails unless `blobs` are all that the manifest names.
fn layout_index(names: &[String], blobs: &[Blob]) -> Result<Vec<u8>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Typed {
        media_type: Option<MediaType>,
        #[serde(flatten)]
        manifest: LayerManifest,
    }
    let mismatch = || {
        error!("the lock does not list the blobs of its manifest")
            .hint("run `nodegraft lock --update`")
    };
    let (first, others) = blobs.split_first().ok_or_else(mismatch)?;
    let bytes = text::read_limited(disk::open(&first.path)?, oci::DOCUMENT_LIMIT)?;
    let Typed {
        media_type,
        manifest,
    } = serde_json::from_slice(&bytes)?;
    let listed = [&manifest.config]
        .into_iter()
        .chain(manifest.layers.iter().flatten());
    let listed = listed.map(oci::checksum).collect::<Result<Vec<_>>>()?;
    if !others.iter().map(|blob| blob.checksum).eq(listed) {
        return Err(mismatch());
    }
    let media_type = media_type.unwrap_or(MediaType::ImageManifest);
    let mut entries = Vec::new();
    for name in names {
        let mut entry = oci::descriptor(media_type.clone(), first.checksum)?;
        let annotations = [FULL_NAME, ANNOTATION_REF_NAME].map(|key| (key.into(), name.clone()));
        entry.set_annotations(Some(annotations.into()));
        entries.push(entry);
    }
    Ok(oci::Document::index(entries, None)?.bytes)
}

/// A file as a tar holds it: a header, the bytes, and padding to a whole block.
fn member<R: Read>(name: &str, size: u64, bytes: R) -> Result<impl Read + use<R>> {
    let mut header = tar::Header::new_gnu();
    header.set_path(name)?;
    header.set_entry_type(tar::EntryType::Regular);
    header.set_mode(Mode::FILE.bits().into());
    header.set_size(size);
    header.set_uid(0);
    header.set_gid(0);
    header.set_cksum();
    let padding = io::repeat(0).take(size.next_multiple_of(TAR_BLOCK) - size);
    Ok(Cursor::new(*header.as_bytes()).chain(bytes).chain(padding))
}
