//! The `gvisor` source: one release of upstream gVisor.

mod latest;

pub use latest::releases;
use url::Url;

use super::payload::{Part, Payload};
use super::{Remote, SourceContext, apt, sums};
use crate::build::lock::{Pin, PinnedFile};
use crate::image::archive::Codec;
use crate::image::store::{Blob, PreparedKind, Shape};
use crate::image::tree::{ImagePath, Mode};
use crate::recipe::GvisorSource;
use crate::remote::net;
use crate::support::digest::Digest;
use crate::support::disk;
use crate::support::error::{Error, Result, error, optional};

const BUCKET: &str = "https://storage.googleapis.com/gvisor/releases";
const ARCHIVES: [(&str, Codec); 2] = [
    ("gvisor.tar.zstd", Codec::Zstd),
    ("gvisor.tar.bz2", Codec::Bzip2),
];
const LOOSE_FILES: [&str; 2] = ["runsc", "containerd-shim-runsc-v1"];
/// Where upstream's package has the programs.
const PACKAGE_PREFIX: &str = "/usr/bin";

impl Remote for GvisorSource {
    fn definition(&self, _: SourceContext<'_>) -> Result<serde_json::Value> {
        let mut definition = serde_json::json!({"gvisor": self.release, "digest": self.digest});
        // Only `latest` is verified against a key.
        if let (None, Some(keyring)) = (&self.release, &self.keyring) {
            definition["keyring"] = apt::keyring_digest(keyring)?.to_string().into();
        }
        Ok(definition)
    }

    fn definition_in_schema_1(&self, _: SourceContext<'_>) -> Result<Option<serde_json::Value>> {
        Ok(Some(
            serde_json::json!({"gvisor": self.release, "digest": self.digest}),
        ))
    }

    fn resolve(&self, context: SourceContext<'_>) -> Result<Pin> {
        let Some(release) = &self.release else {
            let pin = latest::resolve(self, context)?;
            let (Some(digest), [package]) = (self.digest, &*pin.files) else {
                return Ok(pin);
            };
            let file = context.pin(package.address.parse::<Url>()?.into(), Some(digest))?;
            if file.sha256 != package.sha256 {
                return Err(
                    error!("the latest package is not the one with the digest {digest}")
                        .hint("name a release in place of `latest`, or remove the digest"),
                );
            }
            return Ok(pin);
        };
        let directory = format!("{BUCKET}/release/{release}/{}", context.arch.kernel_name());
        let files = ReleaseDirectory {
            url: directory.parse()?,
            context,
        }
        .resolve(self.digest)?;
        Ok(Pin {
            version: Some(release.clone()),
            image: None,
            files,
        })
    }

    fn fetch(&self, file: &PinnedFile, context: SourceContext<'_>) -> Result<Blob> {
        context.download(file, &[file.address.parse::<Url>()?.into()])
    }
}

/// One release's directory in the bucket, for one architecture.
struct ReleaseDirectory<'a> {
    url: Url,
    context: SourceContext<'a>,
}

impl ReleaseDirectory<'_> {
    /// The recipe's digest may be that of either archive, or of the loose `runsc`.
    fn resolve(&self, digest: Option<Digest>) -> Result<Vec<PinnedFile>> {
        let mut first_failure = None;
        for (name, codec) in ARCHIVES {
            match self.pin(name, digest) {
                // The store answers for a digest under any name, and the lock must not depend on that.
                Ok(file) if digest.is_some() && self.codec_of(&file)? != Some(codec) => {}
                Ok(archive) => return Ok(vec![archive]),
                Err(error) if error.is_not_found() => {}
                Err(error) if digest.is_some() => drop(first_failure.get_or_insert(error)),
                Err(error) => return Err(error),
            }
        }
        // A digest of `runsc` alone must not turn a release with sidecars into its loose files.
        if let Some(error) = first_failure {
            return Err(error);
        }
        let [runsc, shim] = LOOSE_FILES;
        let runsc = self
            .pin(runsc, digest)
            .map_err(|error| self.explain(error))?;
        Ok(vec![runsc, self.pin(shim, None)?])
    }

    fn pin(&self, name: &str, digest: Option<Digest>) -> Result<PinnedFile> {
        let url = net::append(&self.url, name);
        if digest.is_some() {
            return self.context.pin(url.into(), digest);
        }
        let sums = net::append(&self.url, &format!("{name}.sha512"));
        match optional(sums::fetch(self.context.fetcher, sums.into(), &url))? {
            Some(digest) => self.context.pin(url.into(), Some(digest)),
            None if self.context.fetcher.exists(&url.clone().into())? => Err(error!(
                "{url} has no {name}.sha512 beside it"
            )
            .hint("copy that file to the mirror too, or pin the source with `sha256` or `sha512`")),
            None => Err(error!("there is no {url}").not_found()),
        }
    }

    fn codec_of(&self, file: &PinnedFile) -> Result<Option<Codec>> {
        let blob = self.context.store.blob(file.sha256)?;
        Ok(Codec::of_reader(disk::open(&blob.path)?)?)
    }

    fn explain(&self, error: Error) -> Error {
        if !error.is_not_found() {
            return error;
        }
        let place = self.context.fetcher.describe(&self.url);
        error!(
            "there is no gVisor release for {} at {place}",
            self.context.arch
        )
        .hint(format!(
            "neither {} nor {} was found: check the release's number, or use `gvisor: latest`",
            ARCHIVES.map(|(name, _)| name).join(", "),
            LOOSE_FILES[0]
        ))
    }
}

/// Puts the release under `prefix`, whether it came as an archive, loose files or the package.
pub fn arrange(source: &GvisorSource, payload: &mut Payload) -> Result<()> {
    for Part { shape, entries, .. } in &mut payload.parts {
        for (path, mut entry) in std::mem::take(entries) {
            let inside = match shape {
                Shape::Package => path.below(PACKAGE_PREFIX),
                _ => Some(path.relative()),
            };
            if *shape == Shape::Plain {
                entry.mode = Mode::EXECUTABLE;
            }
            match inside {
                Some(inside) => drop(entries.insert(source.prefix.join(inside)?, entry)),
                None if matches!(entry.kind, PreparedKind::Directory) => {}
                None => drop(entries.insert(path, entry)),
            }
        }
        if *shape == Shape::Plain {
            *shape = Shape::Archive;
        }
    }
    let has = |path: &ImagePath| {
        payload
            .parts
            .iter()
            .any(|part| part.entries.contains_key(path))
    };
    if has(&source.prefix.join(LOOSE_FILES[0])?) {
        Ok(())
    } else {
        Err(error!("the release holds no `runsc`").hint("check what the mirror serves"))
    }
}
