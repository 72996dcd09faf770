//! The OCI layout, from its tag down to its layers.

use std::collections::{BTreeMap, BTreeSet};

use oci_spec::image::{Descriptor, ImageConfiguration, ImageIndex, ImageManifest};
use serde::de::DeserializeOwned;

use super::folder::FolderAudit;
use crate::extension::artifact::ArtifactKind::{self, OciIndex, OciManifest};
use crate::extension::binding;
use crate::extension::file_names::in_layout;
use crate::extension::manifest::{self, Manifest};
use crate::extension::sums::SUMS_FILE;
use crate::image::format::oci;
use crate::support::arch::Arch;
use crate::support::digest::Sha256;

/// The documents of an OCI layout. It is empty for an output with no OCI image.
#[derive(Default)]
pub struct OciGraph {
    pub index: Option<Sha256>,
    /// Every file that belongs to the layout.
    pub files: BTreeSet<String>,
    pub images: BTreeMap<Arch, Vec<Layer>>,
    binding: Option<Sha256>,
}

pub struct Layer {
    pub file: String,
    pub diff_id: Sha256,
}

fn json<T: DeserializeOwned>(folder: &mut FolderAudit, name: &str) -> Option<T> {
    folder.parse(name, |bytes| Ok(serde_json::from_slice(bytes)?))
}

impl OciGraph {
    /// Returns the graph, and whether every document could be read.
    pub fn walk(folder: &mut FolderAudit, manifest: &Manifest) -> (Self, bool) {
        let mut graph = Self::default();
        let has_image = manifest.has_artifact(ArtifactKind::OciLayout);
        let is_whole = !has_image || graph.layout(folder, manifest).is_some();
        (graph, is_whole)
    }

    fn layout(&mut self, folder: &mut FolderAudit, manifest: &Manifest) -> Option<()> {
        let [marker, tags_file] = [oci::MARKER_FILE, oci::INDEX_FILE].map(in_layout);
        if folder.parse(&marker, |bytes| Ok(bytes == oci::MARKER)) == Some(false) {
            folder.fault(&marker, "does not mark an OCI layout");
        }
        self.files.insert(marker);
        let tags: ImageIndex = json(folder, &tags_file)?;
        let [tagged] = tags.manifests().as_slice() else {
            folder.fault(&tags_file, "does not have exactly one tag");
            return None;
        };
        let index_file = self.blob(folder, &tags_file, tagged)?;
        let index: ImageIndex = json(folder, &index_file)?;
        self.index = Some(folder.require(&index_file)?.sha256);
        let mut annotations = index.annotations().iter();
        self.binding = annotations.find_map(|all| all.get(binding::ANNOTATION)?.parse().ok());

        let mut documents = BTreeSet::from([(OciIndex, None, index_file.clone())]);
        let mut is_whole = true;
        for descriptor in index.manifests() {
            let is_its_platform = |arch: &Arch| oci::platform(*arch).ok() == *descriptor.platform();
            let Some(arch) = manifest.architectures.iter().copied().find(is_its_platform) else {
                folder.fault(&index_file, "has a platform that manifest.json lacks");
                return None;
            };
            let file = self.blob(folder, &index_file, descriptor);
            is_whole &=
                (file.as_ref()).is_some_and(|file| self.image(folder, file, arch).is_some());
            documents.extend(file.map(|file| (OciManifest, Some(arch), file)));
        }
        let listed = (manifest.artifacts.iter())
            .filter(|artifact| matches!(artifact.kind, OciIndex | OciManifest))
            .map(|artifact| {
                (
                    artifact.kind.clone(),
                    artifact.arch(),
                    artifact.path.clone(),
                )
            });
        let agrees =
            documents == listed.collect() && self.images.keys().eq(&manifest.architectures);
        if is_whole && !agrees {
            let what = format!("does not list the images that {tags_file} leads to");
            folder.fault(manifest::FILE_NAME, what);
        }
        is_whole.then_some(())
    }

    fn image(&mut self, folder: &mut FolderAudit, file: &str, arch: Arch) -> Option<()> {
        let image: ImageManifest = json(folder, file)?;
        let layers = image.layers().iter();
        let layers: Vec<_> = layers.map(|layer| self.blob(folder, file, layer)).collect();
        let config_file = self.blob(folder, file, image.config())?;
        let config: ImageConfiguration = json(folder, &config_file)?;
        let diff_ids = config.rootfs().diff_ids().iter();
        let diff_ids = diff_ids.map(|digest| digest.parse()).collect();
        let diff_ids: Vec<Sha256> = folder.blame(&config_file, diff_ids)?;
        if diff_ids.len() != layers.len() || config.architecture().to_string() != arch.name() {
            folder.fault(
                &config_file,
                format!("is not the config of the {arch} image"),
            );
        }
        let layer = |(file, diff_id): (Option<_>, _)| {
            Some(Layer {
                file: file?,
                diff_id,
            })
        };
        let layers = layers.into_iter().zip(diff_ids).map(layer);
        self.images.insert(arch, layers.collect::<Option<_>>()?);
        Some(())
    }

    /// Returns the file that a descriptor in `parent` names, if it is as described.
    fn blob(
        &mut self,
        folder: &mut FolderAudit,
        parent: &str,
        blob: &Descriptor,
    ) -> Option<String> {
        let digest = folder.blame(parent, blob.digest().to_string().parse())?;
        let name = in_layout(&oci::blob_path(digest));
        self.files.insert(name.clone());
        let found = folder.require(&name)?;
        if found.sha256 != digest {
            folder.fault(&name, "does not match the digest that it is named for");
        } else if !folder.has_size(&name, blob.size()) {
            folder.fault(parent, format!("has the wrong size for {name}"));
        } else {
            return Some(name);
        }
        None
    }

    /// Verifies an otherwise sound directory against the digest that its image index has of it.
    pub fn check_binding(&self, folder: &mut FolderAudit, manifest: &Manifest) {
        if self.index.is_none() || !folder.is_sound() {
            return;
        }
        let found = binding::digest(manifest, &folder.summed(), &|name| folder.read(name));
        if self.binding.is_none() || found.ok() != self.binding {
            let what =
                "lists other files than those that the OCI image was built with: one has changed";
            folder.fault(SUMS_FILE, what);
        }
    }
}
