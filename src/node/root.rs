//! The root file system that a command works on. No link leads out of it.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::image::os_release::OsRelease;
use crate::image::tree::view::DirectoryView;
use crate::image::tree::{Entry, ImagePath, View};
use crate::support::arch::Arch;
use crate::support::digest::Sha256;
use crate::support::disk;
use crate::support::error::{Context, Result, error};
use crate::support::progress::Progress;
use crate::target::elf_machine;

pub struct Root(DirectoryView);

impl Root {
    pub fn open(path: &Path) -> Result<Self> {
        const HINT: &str = "`--root` takes the directory in which the image's root is mounted";
        let real = fs::canonicalize(path)
            .map_err(|cause| disk::failure("read", path, cause))
            .hint(HINT)?;
        if real.is_dir() {
            Ok(Self(DirectoryView(real)))
        } else {
            Err(error!("{} is not a directory", path.display()).hint(HINT))
        }
    }

    pub fn path(&self) -> &Path {
        &self.0.0
    }

    pub fn view(&self) -> &dyn View {
        &self.0
    }

    /// Keeps other runs away until the result is dropped.
    pub fn lock(&self, progress: &dyn Progress) -> Result<File> {
        disk::lock_directory(&self.0.0, || {
            progress.note("waiting for another `nodegraft node` command to finish");
        })
    }

    /// `path` with the links above its last part resolved.
    pub fn real(&self, path: &ImagePath) -> Result<ImagePath> {
        match path.parent() {
            Some(parent) => self.0.locate(&parent)?.0.join(path.name()),
            None => Ok(path.clone()),
        }
    }

    /// Where this machine has what stands at `path`, be it a link.
    pub fn file(&self, path: &ImagePath) -> Result<PathBuf> {
        Ok(self.0.0.join(self.real(path)?.relative()))
    }

    /// Where this machine has what `path` leads to.
    pub fn target(&self, path: &ImagePath) -> Result<PathBuf> {
        self.file(&self.0.locate(path)?.0)
    }

    /// What stands at `path`, be it a link.
    pub fn entry(&self, path: &ImagePath) -> Result<Entry> {
        self.0.entry(&self.real(path)?)
    }

    /// Whether `path` leads to anything.
    pub fn has(&self, path: &str) -> bool {
        let found = path.parse().and_then(|path| self.0.locate(&path));
        found.is_ok_and(|(_, entry)| entry != Entry::Absent)
    }

    pub fn has_program(&self, name: &str) -> bool {
        let directories = ["/usr/bin", "/bin", "/usr/sbin", "/usr/local/bin"];
        directories
            .iter()
            .any(|directory| self.has(&format!("{directory}/{name}")))
    }

    /// The directories above `path` that do not exist, from the top down.
    pub fn missing_directories(&self, path: &ImagePath) -> Result<Vec<ImagePath>> {
        let mut missing: Vec<_> = self
            .real(path)?
            .ancestors()
            .take_while(|directory| !self.has(directory.as_str()))
            .collect();
        missing.reverse();
        Ok(missing)
    }

    /// Whether something can be put at `path`, or taken from there.
    pub fn can_change(&self, path: &ImagePath) -> bool {
        let directory = path
            .ancestors()
            .find(|directory| self.has(directory.as_str()));
        directory
            .and_then(|directory| self.target(&directory).ok())
            .is_some_and(|directory| {
                rustix::fs::access(directory, rustix::fs::Access::WRITE_OK).is_ok()
            })
    }

    /// Creates the directories above `path`, open to all whatever the umask.
    pub fn create_directories_above(&self, path: &ImagePath) -> Result<()> {
        let missing = self.missing_directories(path)?;
        missing
            .iter()
            .try_for_each(|directory| self.create_directory(directory, 0o755))
    }

    pub fn create_directory(&self, path: &ImagePath, mode: u32) -> Result<()> {
        let directory = self.file(path)?;
        fs::create_dir(&directory)
            .and_then(|()| fs::set_permissions(&directory, fs::Permissions::from_mode(mode)))
            .map_err(|cause| disk::failure("create", &directory, cause))
    }

    /// Replaces a file, whole and for good.
    pub fn write(&self, path: &ImagePath, bytes: &[u8]) -> Result<()> {
        self.create_directories_above(path)?;
        let file = self.file(path)?;
        disk::replace(&file, bytes)?;
        sync_directory_of(&file)
    }

    /// Removes what stands at `path`, and what a killed [`Root::write`] left beside it.
    pub fn remove(&self, path: &ImagePath) -> Result<()> {
        let file = self.file(path)?;
        // On a read-only file system, even removing nothing fails.
        let both = [disk::partial(&file), file].into_iter();
        both.filter(|file| file.symlink_metadata().is_ok())
            .try_for_each(|file| disk::remove(&file))
    }

    /// Removes a directory if it is empty, and says whether it is gone.
    pub fn prune(&self, path: &ImagePath) -> bool {
        self.file(path)
            .is_ok_and(|directory| fs::remove_dir(&directory).is_ok() || !directory.exists())
    }

    /// Does nothing if nothing stands at `from`.
    pub fn rename(&self, from: &ImagePath, to: &ImagePath) -> Result<()> {
        if self.entry(from)? == Entry::Absent {
            return Ok(());
        }
        let file = self.file(to)?;
        fs::rename(self.file(from)?, &file).map_err(|cause| {
            let shown = if is_aside(to) { from } else { to };
            crate::support::error::Error::from(cause).context(format!("cannot replace {shown}"))
        })?;
        // Between two names of one file, rename(2) does nothing.
        self.remove(from)
    }

    pub fn hard_link(&self, from: &ImagePath, to: &ImagePath) -> Result<()> {
        let link = self.file(to)?;
        fs::hard_link(self.file(from)?, &link)
            .map_err(|cause| disk::failure("create", &link, cause))
    }

    pub fn symlink(&self, target: &str, path: &ImagePath) -> Result<()> {
        let link = self.file(path)?;
        std::os::unix::fs::symlink(target, &link)
            .map_err(|cause| disk::failure("create", &link, cause))
    }

    /// Empty if the root has none.
    pub fn os_release(&self) -> Result<OsRelease> {
        Ok(OsRelease::of_root(&self.0)?.unwrap_or_default())
    }

    /// What the root's own programs are built for, if it has any.
    pub fn arch(&self) -> Result<Option<Arch>> {
        const PROGRAMS: [&str; 5] = [
            "/usr/lib/systemd/systemd",
            "/usr/bin/containerd",
            "/usr/bin/env",
            "/usr/bin/sh",
            "/bin/sh",
        ];
        let machine = |program: &'static str| {
            let mut header = [0; 20];
            let mut file = self.0.open(&ImagePath::fixed(program)).ok()??;
            file.read_exact(&mut header).ok()?;
            let is_elf = header.starts_with(b"\x7fELF");
            is_elf.then(|| (program, u16::from_le_bytes([header[18], header[19]])))
        };
        let Some((program, machine)) = PROGRAMS.into_iter().find_map(machine) else {
            return Ok(None);
        };
        let mut known = [Arch::Amd64, Arch::Arm64].into_iter();
        let arch = known.find(|&arch| elf_machine(arch) == machine);
        arch.map(Some)
            .ok_or_else(|| error!("the root's {program} is built for neither amd64 nor arm64"))
    }

    /// systemd names its private library for its version.
    pub fn systemd_version(&self) -> Option<u32> {
        const DIRECTORIES: [&str; 5] = [
            "/usr/lib/systemd",
            "/usr/lib64/systemd",
            "/usr/lib/x86_64-linux-gnu/systemd",
            "/usr/lib/aarch64-linux-gnu/systemd",
            "/lib/systemd",
        ];
        let version = |file: ImagePath| {
            let rest = file.name().strip_prefix("libsystemd-shared-")?;
            rest.split(|c: char| !c.is_ascii_digit())
                .next()?
                .parse()
                .ok()
        };
        DIRECTORIES
            .into_iter()
            .flat_map(|directory| {
                self.0
                    .list(&ImagePath::fixed(directory))
                    .unwrap_or_default()
            })
            .filter_map(version)
            .max()
    }
}

/// systemd takes a hidden directory for an extension too, unless its name starts like this.
const ASIDE_PREFIX: &str = ".#nodegraft-";

/// Where the next version of `path` waits.
pub fn incoming(path: &ImagePath) -> Result<ImagePath> {
    aside(path, "new")
}

/// Where what stood at `path` waits to be put back.
pub fn outgoing(path: &ImagePath) -> Result<ImagePath> {
    aside(path, "old")
}

/// In the same directory, for the same file system and SELinux label. A digest fits any name's length.
fn aside(path: &ImagePath, role: &str) -> Result<ImagePath> {
    let directory = path.parent().unwrap_or_else(ImagePath::root);
    let digest = Sha256::of(path.name());
    let short = hex::encode(&digest.0[..8]);
    directory.join(&format!("{ASIDE_PREFIX}{role}-{short}"))
}

fn is_aside(path: &ImagePath) -> bool {
    path.name().starts_with(ASIDE_PREFIX)
}

/// Makes a rename survive a power cut.
fn sync_directory_of(file: &Path) -> Result<()> {
    let directory = disk::parent(file);
    disk::open(directory)?
        .sync_all()
        .map_err(|cause| disk::failure("write", directory, cause))
}
