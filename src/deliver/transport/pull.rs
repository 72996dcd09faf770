//! Fetching an output directory, or a part of it. Each file is verified against the digest that the
//! registry lists for it, and the caller verifies the directory as a whole.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use oci_spec::image::ImageManifest;

use super::listing::{self, ListedFile, ListedFiles, Listings};
use super::overlay::{self, OverlayImage};
use crate::extension::manifest::Manifest;
use crate::extension::staging::Staging;
use crate::remote::net;
use crate::remote::registry::{
    Client, ManifestName, RawManifest, Reference, Repository, subject_of,
};
use crate::support::arch::Arch;
use crate::support::digest::Sha256;
use crate::support::error::{Context, Result, error};
use crate::support::parallel;
use crate::support::progress::Progress;

/// How much of an output to fetch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Whole,
    /// Everything except the overlay image's layers.
    WithoutLayers,
    /// Everything except those layers and the sysexts of other architectures.
    Sysext(Arch),
}

/// The manifest through which an output was fetched.
pub struct Origin {
    /// The digest of the overlay image's index, or of the listing if there is no overlay image.
    pub digest: Sha256,
    /// Whether the output has no overlay image.
    pub is_listing: bool,
}

pub struct Pulled {
    pub directory: PathBuf,
    pub manifest: Manifest,
    pub origin: Origin,
}

/// Makes `output/NAME`, which appears only once `approve` has accepted its contents.
pub fn pull(
    reference: &Reference,
    part: Part,
    output: &Path,
    registry: &Client<'_>,
    progress: &dyn Progress,
    approve: impl FnOnce(&Path, &Origin) -> Result<()>,
) -> Result<Pulled> {
    let cannot_fetch = || format!("cannot fetch {reference}");
    let repository = registry.reader(reference).context(cannot_fetch)?;
    let remote = RemoteOutput::find(&repository, reference).context(cannot_fetch)?;
    let files = remote.part(part);
    let sizes = files.values().map(|file| file.checksum.size);
    let size = sizes.fold(0, u64::saturating_add);
    let limits = registry.limits();
    limits.admit(files.len(), size).context(cannot_fetch)?;
    let directory = output.join(&*remote.manifest.name);
    let staging = Staging::begin(&directory, progress)?;
    for found in &remote.image.manifests {
        staging.write(&overlay::blob_file(found.sha256), &found.document.bytes)?;
    }
    parallel::map(&files, net::CONNECTIONS, |(name, file)| {
        download(&repository, name, *file, &staging)
            .context(|| format!("cannot fetch {name} of {reference}"))
    })?;
    let origin = Origin {
        digest: remote.digest,
        is_listing: remote.image.top().is_none(),
    };
    approve(&staging.path(""), &origin)?;
    staging.commit()?;
    Ok(Pulled {
        directory,
        manifest: remote.manifest,
        origin,
    })
}

fn download(
    repository: &Repository<'_>,
    name: &str,
    file: ListedFile,
    staging: &Staging,
) -> Result<()> {
    let mut target = staging.create(name)?;
    let write_failure = |cause| staging.write_failure(name, cause);
    let expected = (file.checksum.sha256, Some(file.checksum.size));
    repository.download(expected, name, &mut target, &write_failure)?;
    if file.is_executable {
        // Whoever the umask allows to read the file may also run it.
        let mode = target.metadata()?.permissions().mode();
        let mode = Permissions::from_mode(mode | (mode & 0o444) >> 2);
        target.set_permissions(mode).map_err(write_failure)?;
    }
    Ok(())
}

/// An output directory as a registry has it.
struct RemoteOutput {
    digest: Sha256,
    manifest: Manifest,
    image: OverlayImage,
    /// The files that are not part of the overlay image.
    files: ListedFiles,
}

impl RemoteOutput {
    fn find(repository: &Repository<'_>, reference: &Reference) -> Result<Self> {
        let named = match repository.manifest(&reference.manifest_name()) {
            Err(error) if error.is_not_found() => return Err(error.hint(
                "check the repository's name and the tag, which is the recipe's `version` unless `push` was given one",
            )),
            fetched => fetched?,
        };
        let by_digest = |sha256| repository.manifest(&ManifestName::Digest(sha256));
        let mut digest = named.sha256;
        let (listing, top) = match listing::parse(&named) {
            Some(listing) => {
                let top = subject_of(&listing).map(by_digest).transpose()?;
                (listing, top)
            }
            None => (listing_of(repository, &named, reference)?, Some(named)),
        };
        let mut image = OverlayImage::default();
        if let Some(top) = top {
            digest = top.sha256;
            image = OverlayImage::walk(top, by_digest)?;
        }
        let files = listing::files(&listing)?;
        if let Some((name, _)) = image.files().find(|(name, _)| files.contains_key(name)) {
            return Err(error!("it lists `{name}` twice"));
        }
        Ok(Self {
            digest,
            manifest: listing::fetch_manifest(repository, &files)?,
            image,
            files,
        })
    }

    /// The files of `part` that are blobs in the registry, which the image's manifests are not.
    fn part(&self, part: Part) -> ListedFiles {
        let mut files = self.files.clone();
        let mut blobs = self.image.configs.clone();
        if part == Part::Whole {
            blobs.extend(&self.image.layers);
        }
        for checksum in blobs {
            let file = ListedFile {
                checksum,
                is_executable: false,
            };
            files.insert(overlay::blob_file(checksum.sha256), file);
        }
        if let Part::Sysext(wanted) = part {
            for artifact in &self.manifest.artifacts {
                if artifact.arch().is_some_and(|arch| arch != wanted) {
                    files.remove(&artifact.path);
                }
            }
        }
        files
    }
}

/// Finds the listing that `reference` means, among those that refer to the image.
fn listing_of(
    repository: &Repository<'_>,
    image: &RawManifest,
    reference: &Reference,
) -> Result<ImageManifest> {
    let tag = match reference.manifest_name() {
        ManifestName::Tag(tag) => Some(tag),
        ManifestName::Digest(_) => reference.tag.clone(),
    };
    let listings = Listings::of(repository, image.sha256)?;
    let chosen = listings.choose(tag.as_ref());
    chosen.cloned().ok_or_else(listing::not_an_output)
}
