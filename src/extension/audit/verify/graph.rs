//! The OCI layout, from its tag down to its layers.

use std::collections::{BTreeMap, BTreeSet};

use oci_spec::image::{Descriptor, ImageConfiguration, ImageIndex, ImageManifest};
use serde::de::DeserializeOwned;

use super::directory::DirectoryAudit;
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

fn json<T: DeserializeOwned>(directory: &mut DirectoryAudit, name: &str) -> Option<T> {
    directory.parse(name, |bytes| Ok(serde_json::from_slice(bytes)?))
}

impl OciGraph {
    /// Returns the graph, and whether every document could be read.
    pub fn walk(directory: &mut DirectoryAudit, manifest: &Manifest) -> (Self, bool) {
        let mut graph = Self::default();
        let has_image = manifest.has_artifact(ArtifactKind::OciLayout);
        let is_whole = !has_image || graph.layout(directory, manifest).is_some();
        (graph, is_whole)
    }

    fn layout(&mut self, directory: &mut DirectoryAudit, manifest: &Manifest) -> Option<()> {
        let [marker, tags_file] = [oci::MARKER_FILE, oci::INDEX_FILE].map(in_layout);
        if directory.parse(&marker, |bytes| Ok(bytes == oci::MARKER)) == Some(false) {
            directory.fault(&marker, "does not mark an OCI layout");
        }
        self.files.insert(marker);
        let tags: ImageIndex = json(directory, &tags_file)?;
        let [tagged] = tags.manifests().as_slice() else {
            directory.fault(&tags_file, "does not have exactly one tag");
            return None;
        };
        let index_file = self.blob(directory, &tags_file, tagged)?;
        let index: ImageIndex = json(directory, &index_file)?;
        self.index = Some(directory.require(&index_file)?.sha256);
        let mut annotations = index.annotations().iter();
        self.binding = annotations.find_map(|all| all.get(binding::ANNOTATION)?.parse().ok());

        let mut documents = BTreeSet::from([(OciIndex, None, index_file.clone())]);
        let mut is_whole = true;
        for descriptor in index.manifests() {
            let is_its_platform = |arch: &Arch| oci::platform(*arch).ok() == *descriptor.platform();
            let Some(arch) = manifest.architectures.iter().copied().find(is_its_platform) else {
                directory.fault(&index_file, "has a platform that manifest.json lacks");
                return None;
            };
            let file = self.blob(directory, &index_file, descriptor);
            is_whole &= file
                .as_ref()
                .is_some_and(|file| self.image(directory, file, arch).is_some());
            documents.extend(file.map(|file| (OciManifest, Some(arch), file)));
        }
        let listed = manifest
            .artifacts
            .iter()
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
            directory.fault(manifest::FILE_NAME, what);
        }
        is_whole.then_some(())
    }

    fn image(&mut self, directory: &mut DirectoryAudit, file: &str, arch: Arch) -> Option<()> {
        let image: ImageManifest = json(directory, file)?;
        let layers = image.layers().iter();
        let layers: Vec<_> = layers
            .map(|layer| self.blob(directory, file, layer))
            .collect();
        let config_file = self.blob(directory, file, image.config())?;
        let config: ImageConfiguration = json(directory, &config_file)?;
        let diff_ids = config.rootfs().diff_ids().iter();
        let diff_ids = diff_ids.map(|digest| digest.parse()).collect();
        let diff_ids: Vec<Sha256> = directory.blame(&config_file, diff_ids)?;
        if diff_ids.len() != layers.len() || config.architecture().to_string() != arch.name() {
            directory.fault(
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
        directory: &mut DirectoryAudit,
        parent: &str,
        blob: &Descriptor,
    ) -> Option<String> {
        let digest = directory.blame(parent, blob.digest().to_string().parse())?;
        let name = in_layout(&oci::blob_path(digest));
        self.files.insert(name.clone());
        let found = directory.require(&name)?;
        if found.sha256 != digest {
            directory.fault(&name, "does not match the digest that it is named for");
        } else if !directory.has_size(&name, blob.size()) {
            directory.fault(parent, format!("has the wrong size for {name}"));
        } else {
            return Some(name);
        }
        None
    }

    /// Verifies an otherwise sound directory against the digest that its image index has of it.
    pub fn check_binding(&self, directory: &mut DirectoryAudit, manifest: &Manifest) {
        if self.index.is_none() || !directory.is_sound() {
            return;
        }
        let found = binding::digest(manifest, &directory.summed(), &|name| directory.read(name));
        if self.binding.is_none() || found.ok() != self.binding {
            let what =
                "lists other files than those that the OCI image was built with: one has changed";
            directory.fault(SUMS_FILE, what);
        }
    }
}
