//! The image that is to be installed, and what is checked of it before anything changes.

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::installed::{Data, Description};
use super::root::Root;
use crate::extension::audit::Subject;
use crate::extension::manifest::{self, Manifest};
use crate::extension::sums::SUMS_FILE;
use crate::image::format::Raw;
use crate::image::os_release::{FIRST_SYSTEMD_WITH_WILDCARD, OsRelease};
use crate::recipe::Role;
use crate::remote::sign::pkcs7;
use crate::support::arch::Arch;
use crate::support::digest::{Checksum, Hashing, Sha256};
use crate::support::error::{Context, Error, Result, error, optional};
use crate::support::progress::{Progress, Silent};
use crate::support::{disk, text};
use crate::wiring::Contents;
use crate::wiring::installer::ImageFacts;

const DAMAGE_HINT: &str = "copy or build it again";
const SUMS_LIMIT: u64 = 16 << 20;

pub struct Candidate {
    path: PathBuf,
    raw: Raw,
    pub checksum: Checksum,
    pub release: OsRelease,
    pub data: Data,
    /// Whether a list of digests vouches for the image.
    is_listed: bool,
}

impl Candidate {
    /// Without `arch`, this takes the only image, or else this machine's.
    pub fn choose(subject: &Subject, arch: Option<Arch>) -> Result<Self> {
        let (path, listed) = match subject {
            Subject::Sysext(sysext) => match sysext.vouched {
                Some(signed) => (sysext.path.clone(), Some(signed.sha256)),
                None => (sysext.path.clone(), listed_nearby(&sysext.path)?),
            },
            Subject::Directory(directory) => {
                let artifact = sysext_for(&directory.manifest, arch)?;
                let own_digest = Checksum::of_file(&directory.file(manifest::FILE_NAME)?)?.sha256;
                for (name, digest) in [
                    (manifest::FILE_NAME, own_digest),
                    (&artifact.path, artifact.sha256),
                ] {
                    if listed_in(&directory.path, name)? != Some(digest) {
                        let sums = directory.path.join(SUMS_FILE);
                        let error = error!("{} does not vouch for {name}", sums.display());
                        return Err(error.hint("copy the whole output directory again"));
                    }
                }
                (directory.file(&artifact.path)?, Some(artifact.sha256))
            }
        };
        let checksum = Checksum::of_file(&path)?;
        if let Some(listed) = listed.filter(|listed| *listed != checksum.sha256) {
            let (path, found) = (path.display(), checksum.sha256);
            let error = error!("{path} has the digest {found}, and {SUMS_FILE} lists {listed}");
            return Err(error.hint(DAMAGE_HINT));
        }
        let raw = Raw::open(&path)?;
        let image = Description::read(raw.view(), "")
            .context(|| format!("cannot read {}", path.display()))?;
        let data = image
            .data
            .filter(|data| *data.manifest.name == image.name)
            .ok_or_else(|| {
                error!("nodegraft did not build {}", path.display())
                    .hint("install other extensions as `man systemd-sysext` describes")
            })?;
        if let Some(arch) = arch.filter(|arch| !data.manifest.architectures.contains(arch)) {
            return Err(wrong_arch(&data.manifest, arch));
        }
        Ok(Self {
            path,
            raw,
            checksum,
            release: image.release,
            data,
            is_listed: listed.is_some(),
        })
    }

    pub fn manifest(&self) -> &Manifest {
        &self.data.manifest
    }

    pub fn name(&self) -> &str {
        &self.data.manifest.name
    }

    pub fn absolute_path(&self) -> Result<PathBuf> {
        Ok(std::path::absolute(&self.path)?)
    }

    /// Reads the whole image, which finds damage where no digest vouches for it.
    pub fn contents(&self) -> Result<Contents> {
        let read = || {
            if let Some(verity) = self.raw.verity().filter(|_| !self.is_listed) {
                verity.check(&Silent)?;
            }
            Contents::of_image(&self.path, self.name())
        };
        read()
            .context(|| format!("{} is damaged", self.path.display()))
            .hint(DAMAGE_HINT)
    }

    pub fn facts<'c>(&self, contents: &'c Contents) -> ImageFacts<'c> {
        let verity = self.raw.verity();
        let unsigned = verity.filter(|verity| verity.signature.is_none());
        ImageFacts {
            arch: self.arch(),
            sha256: self.checksum.sha256,
            root_hash: unsigned.map(|verity| verity.root_hash),
            certificate: verity.and_then(|verity| verity.signature.as_ref()?.certificate),
            file_names: Vec::new(),
            contents,
        }
    }

    fn arch(&self) -> Arch {
        let first = self.manifest().architectures.first();
        first.copied().unwrap_or(Arch::Amd64)
    }

    /// Checks the os-release for a copy. No systemd reads a copy's extension-release, so an old systemd is no obstacle.
    pub fn check_release(&self, root: &Root) -> Result<()> {
        let systemd = root
            .systemd_version()
            .max(Some(FIRST_SYSTEMD_WITH_WILDCARD));
        let verdict = root
            .os_release()?
            .accepts(&self.release, self.arch(), systemd);
        verdict.map_err(|mismatch| {
            error!("`{}` is not for this node: {mismatch}", self.name())
                .hint("build it with a `base` that describes this node")
        })
    }

    /// One signed image that a node does not trust keeps all its extensions from merging.
    pub fn check_signer(&self, root: &Root) -> Result<()> {
        let Some(verity) = self.raw.verity() else {
            return Ok(());
        };
        match &verity.signature {
            Some(signature) if !pkcs7::root_trusts(root.view(), verity.root_hash, signature)? => {
                let name = self.name();
                Err(error!("the node does not trust the certificate that signed `{name}`").hint(format!(
                    "if you do, copy it to /etc/verity.d/{name}.crt, even where the kernel's keyring has it; \
                     a build leaves it in the output directory as {name}.verity.crt"
                )))
            }
            _ => Ok(()),
        }
    }

    /// Checks the role for a copy. `sign` is what shows that the node is a control plane.
    pub fn check_role(&self, sign: Option<String>, progress: &dyn Progress) -> Result<()> {
        let (name, roles) = (self.name(), &self.manifest().roles);
        match sign {
            Some(sign) if !roles.contains(&Role::ControlPlane) => Err(error!(
                "`{name}` is for workers, and this is a control-plane node: {sign}"
            )
            .hint("add `control-plane` to the recipe's `nodes.roles` if it belongs here")),
            // A control plane looks like a worker until it is set up.
            None if !roles.contains(&Role::Worker) => {
                progress.warn(&error!(
                    "`{name}` is for control-plane nodes, and this does not look like one"
                ));
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Copies the image to a new file, and verifies the bytes that arrived.
    pub fn stage(&self, to: &Path) -> Result<()> {
        let cannot_write = |cause| disk::failure("write", to, cause);
        // An image may hold a registry's credentials.
        let file = File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(to)
            .map_err(cannot_write)?;
        let mut source = BufReader::with_capacity(1 << 20, disk::open(&self.path)?);
        let mut copy = Hashing::new(&file);
        io::copy(&mut source, &mut copy)
            .and_then(|_| file.sync_all())
            .map_err(cannot_write)?;
        let shown = self.path.display();
        if copy.checksum() != self.checksum {
            return Err(error!("{shown} changed while it was being read").hint("try again"));
        }
        if !self.is_listed {
            self.contents()?;
        }
        Ok(())
    }
}

fn sysext_for(manifest: &Manifest, arch: Option<Arch>) -> Result<&manifest::Artifact> {
    let arch = match (arch, &*manifest.architectures) {
        (Some(arch), _) | (None, &[arch]) => arch,
        (None, _) => Arch::host()?,
    };
    if !manifest.architectures.contains(&arch) {
        return Err(wrong_arch(manifest, arch));
    }
    let found = manifest.sysext(arch);
    found.ok_or_else(|| {
        error!("`{}` was built without a system extension", manifest.name)
            .hint("build it with `sysext` in `outputs`, for a base that takes one")
    })
}

fn wrong_arch(manifest: &Manifest, arch: Arch) -> Error {
    let (name, built) = (&manifest.name, text::list(&manifest.architectures));
    error!("`{name}` is built for the architecture {built}, and the node's is {arch}").hint(
        format!("install an image that was built with `--arch {arch}`"),
    )
}

/// The digest that the directory's sums file gives for `name`.
fn listed_in(directory: &Path, name: &str) -> Result<Option<Sha256>> {
    let Some(sums) = optional(text::read_file(&directory.join(SUMS_FILE), SUMS_LIMIT))? else {
        return Ok(None);
    };
    Ok(sums.text.lines().find_map(|line| {
        let (digest, listed) = line.split_once(' ')?;
        (listed.trim_start_matches([' ', '*']) == name).then(|| digest.parse().ok())?
    }))
}

/// A lone image may still be in its output directory, or in one that is served.
fn listed_nearby(image: &Path) -> Result<Option<Sha256>> {
    let image = fs::canonicalize(image).map_err(|cause| disk::failure("read", image, cause))?;
    for directory in image.ancestors().skip(1).take(2) {
        let name = image.strip_prefix(directory)?.to_string_lossy();
        if let Some(digest) = listed_in(directory, &name)? {
            return Ok(Some(digest));
        }
    }
    Ok(None)
}
