//! Fetching an output folder, or a part of it. Each file is held to the digest that the registry
//! lists for it; whether the folder as a whole is sound is for `audit` to say.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use oci_spec::image::ImageManifest;

use super::image::{self, Image};
use super::listing::{self, File, Files, Listings};
use crate::build::output::Staging;
use crate::build::pipeline::Session;
use crate::extension::manifest::{self, Manifest};
use crate::image::format::oci;
use crate::remote::net;
use crate::remote::registry::{self, Found, Reference, Repository, Target};
use crate::support::arch::Arch;
use crate::support::digest::Sha256;
use crate::support::error::{Context, Error, Result, error};
use crate::support::parallel;

const MANIFEST_LIMIT: u64 = 64 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Whole,
    /// All but the overlay image's layers.
    WithoutLayers,
    /// All but the layers and the images of other architectures.
    Sysext(Arch),
}

pub struct Origin {
    /// Of the overlay image's index, or of the listing of a folder that has none.
    pub digest: Sha256,
    /// There is no overlay image.
    pub is_listing: bool,
}

pub struct Pulled {
    pub folder: PathBuf,
    pub manifest: Manifest,
    pub origin: Origin,
}

/// Makes `output/NAME`, which appears only once `approve` has accepted its contents.
pub fn pull(
    reference: &Reference,
    part: Part,
    output: &Path,
    session: Session<'_>,
    approve: impl FnOnce(&Path, &Origin) -> Result<()>,
) -> Result<Pulled> {
    let cannot_fetch = || format!("cannot fetch {reference}");
    let repository = session.registry.reader(reference).context(cannot_fetch)?;
    let remote = Remote::find(&repository, reference).context(cannot_fetch)?;
    let files = remote.part(part);
    let size = (files.values()).fold(0, |sum: u64, file| sum.saturating_add(file.checksum.size));
    session
        .store
        .limits
        .admit(files.len(), size)
        .context(cannot_fetch)?;
    let folder = output.join(&*remote.manifest.name);
    let staging = Staging::begin(&folder, session.progress)?;
    for found in &remote.image.manifests {
        staging.write(&image::blob_file(found.sha256), &found.document.bytes)?;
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
        folder,
        manifest: remote.manifest,
        origin,
    })
}

fn download(repository: &Repository<'_>, name: &str, file: File, staging: &Staging) -> Result<()> {
    let mut target = staging.create(name)?;
    let write_failure = |cause| staging.write_failure(name, cause);
    let expected = (file.checksum.sha256, Some(file.checksum.size));
    repository.download(expected, name, &mut target, &write_failure)?;
    if file.is_executable {
        // Whoever the umask lets read it may run it.
        let mode = target.metadata()?.permissions().mode();
        let mode = Permissions::from_mode(mode | (mode & 0o444) >> 2);
        target.set_permissions(mode).map_err(write_failure)?;
    }
    Ok(())
}

/// A folder as a registry has it.
struct Remote {
    digest: Sha256,
    manifest: Manifest,
    image: Image,
    /// All that are not the image's.
    files: Files,
}

impl Remote {
    fn find(repository: &Repository<'_>, reference: &Reference) -> Result<Self> {
        let target = reference.target();
        let named = repository.manifest(&target).map_err(|error| match error.is_not_found() {
            true => error.hint("check the repository's name and the tag, which is the recipe's `version` unless `push` was given one"),
            false => error,
        })?;
        let by_digest = |sha256| repository.manifest(&Target::Digest(sha256));
        let mut digest = named.sha256;
        let (listing, top) = match as_listing(&named) {
            Some(listing) => {
                let subject = listing.subject().as_ref().map(oci::checksum).transpose()?;
                (listing, subject.map(|it| by_digest(it.sha256)).transpose()?)
            }
            None => {
                let tag = match &target {
                    Target::Tag(tag) => Some(tag),
                    Target::Digest(_) => reference.tag.as_ref(),
                };
                let listings = Listings::of(repository, named.sha256)?;
                (
                    listings.choose(tag).ok_or_else(not_ours)?.clone(),
                    Some(named),
                )
            }
        };
        let mut image = Image::default();
        if let Some(top) = top {
            digest = top.sha256;
            image = Image::walk(top, by_digest)?;
        }
        let files = listing::files(&listing)?;
        if let Some((name, _)) = image.files().find(|(name, _)| files.contains_key(name)) {
            return Err(error!("it lists `{name}` twice"));
        }
        let manifest = (files.get(manifest::FILE_NAME).ok_or_else(not_ours))
            .and_then(|file| repository.small_blob(file.checksum, MANIFEST_LIMIT))
            .and_then(|bytes| Manifest::parse(&bytes))
            .context(|| format!("cannot use its {}", manifest::FILE_NAME))?;
        Ok(Self {
            digest,
            manifest,
            image,
            files,
        })
    }

    /// The files that are blobs in the registry.
    fn part(&self, part: Part) -> Files {
        let layers = self.image.layers.iter().filter(|_| part == Part::Whole);
        let mut files = self.files.clone();
        files.extend(self.image.configs.iter().chain(layers).map(|&checksum| {
            let is_executable = false;
            (
                image::blob_file(checksum.sha256),
                File {
                    checksum,
                    is_executable,
                },
            )
        }));
        if let Part::Sysext(arch) = part {
            let artifacts = self.manifest.artifacts.iter();
            for other in artifacts.filter(|it| it.arch().is_some_and(|its| its != arch)) {
                files.remove(&other.path);
            }
        }
        files
    }
}

fn as_listing(found: &Found) -> Option<ImageManifest> {
    (found.parse().ok()).filter(|manifest| registry::is_kind(manifest, listing::KIND))
}

fn not_ours() -> Error {
    error!("no output folder of nodegraft hangs from it").hint(
        "name what `nodegraft push` printed; to copy that between registries, use `oras cp -r`, or `pull` and `push`",
    )
}
