//! Installing extensions on a mounted disk.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

use super::mounted::{MountOptions, MountedDisk};
use super::overlay::Overlay;
use crate::extension::audit::Subject;
use crate::image::format;
use crate::image::tree::{ImagePath, Member, MemberKind};
use crate::node::{ManagedNode, Outcome, Waivers};
use crate::support::arch::Arch;
use crate::support::error::{Context, Result, error};
use crate::support::progress::Progress;
use crate::support::text;

const BLOCK_SIZE: u64 = 4096;
/// The installer's records and units take less than this.
const RECORDS_SIZE: u64 = 1 << 20;

/// What goes onto a disk, and how.
pub struct Installation {
    pub subjects: Vec<Subject>,
    /// The files go into the disk's own `/usr`.
    pub copies: bool,
    pub waivers: Waivers,
    pub allows_kvm: bool,
}

/// A disk that has the extensions, and is still mounted.
pub(super) struct Installed {
    pub disk: MountedDisk,
    pub arch: Arch,
    pub outcomes: Vec<Outcome>,
}

impl Installation {
    /// The refusals that need no look at the disk.
    pub(super) fn check(&self) -> Result<()> {
        let mut names = BTreeSet::new();
        for manifest in self.subjects.iter().filter_map(Subject::manifest) {
            if !names.insert(&manifest.name) {
                return Err(error!("two extensions are named `{}`", manifest.name)
                    .hint("a node has one extension of each name, so leave one out"));
            }
        }
        Ok(())
    }

    pub(super) fn holds_secrets(&self) -> bool {
        let mut manifests = self.subjects.iter().filter_map(Subject::manifest);
        manifests.any(|manifest| manifest.holds_secrets)
    }

    pub(super) fn apply(&self, overlay: &Overlay, progress: &dyn Progress) -> Result<Installed> {
        let options = MountOptions {
            changes_programs: self.copies,
            allows_kvm: self.allows_kvm,
        };
        let mut disk = MountedDisk::open(overlay, &options, progress)?;
        let node = ManagedNode::baked(disk.root(), progress)?;
        let Some(arch) = node.arch()? else {
            disk.free_space("/usr/lib")?;
            let source = overlay.source.display();
            return Err(error!("the disk {source} has neither systemd nor a shell"));
        };
        let footprint = self.footprint(arch)?;
        if !self.subjects.is_empty() {
            self.check_space(&disk, footprint.size)?;
            overlay.check_room(footprint.size)?;
            progress.note("installing the extensions");
        }
        let install = |subject| {
            if self.copies {
                node.copy(subject)
            } else {
                node.install(subject, &self.waivers)
            }
        };
        let outcomes = self.subjects.iter().map(install).collect::<Result<_>>()?;
        for path in &footprint.copied {
            disk.note_copied(path)?;
        }
        Ok(Installed {
            disk,
            arch,
            outcomes,
        })
    }

    fn footprint(&self, arch: Arch) -> Result<Footprint> {
        let mut footprint = Footprint {
            size: RECORDS_SIZE,
            copied: Vec::new(),
        };
        // The installer refuses a subject that has no image for this architecture.
        let images = self.subjects.iter();
        for image in images.filter_map(|subject| image_of(subject, arch)) {
            let cannot_read = || format!("cannot read {}", image.display());
            // A copy holds the image too, while it is being unpacked.
            footprint.size += image.metadata().context(cannot_read)?.len();
            if self.copies {
                format::walk(&image, &mut |member| footprint.add(member)).context(cannot_read)?;
            }
        }
        Ok(footprint)
    }

    fn check_space(&self, disk: &MountedDisk, needed: u64) -> Result<()> {
        let directory = if self.copies {
            "/usr/lib"
        } else {
            "/var/lib/extensions"
        };
        let free = disk.free_space(directory)?;
        if needed <= free {
            return Ok(());
        }
        let (needed, free) = (text::size(needed), text::size(free));
        Err(error!(
            "the extensions need {needed} in {directory}, and the disk has {free} free there"
        )
        .hint("grow that file system first, for example with `virt-resize`"))
    }
}

fn image_of(subject: &Subject, arch: Arch) -> Option<PathBuf> {
    match subject {
        Subject::Sysext(sysext) => Some(sysext.path.clone()),
        Subject::Directory(directory) => {
            directory.file(&directory.manifest.sysext(arch)?.path).ok()
        }
    }
}

/// What the extensions take on the disk.
struct Footprint {
    size: u64,
    /// The paths that copies bring.
    copied: Vec<ImagePath>,
}

impl Footprint {
    fn add(&mut self, Member { path, kind, .. }: Member<'_>) -> Result<()> {
        let length = match kind {
            MemberKind::File(reader) => io::copy(reader, &mut io::sink())?,
            _ => BLOCK_SIZE,
        };
        self.size += length.next_multiple_of(BLOCK_SIZE);
        self.copied.push(path);
        Ok(())
    }
}
