//! A disk's operating system, mounted as a directory of this machine.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::file_systems::{self, FreeSpace, STATE_DIRECTORIES};
use super::guestfish::Guestfish;
use super::overlay::Overlay;
use super::{labels, process, programs};
use crate::image::tree::view::DirectoryView;
use crate::image::tree::{Entry, ImagePath, View};
use crate::support::arch::Arch;
use crate::support::error::{Context, Result, error};
use crate::support::interrupt::Unfinished;
use crate::support::progress::Progress;

const MOUNT_POINT: &str = "root";
/// A copy keeps its ledger here.
const COPY_DATA: &str = "/usr/lib/nodegraft";
/// Nothing else changes the disk, so the kernel may remember all that it has learnt of it.
const FUSE_OPTIONS: &str = "attr_timeout=3600,entry_timeout=3600,negative_timeout=3600,kernel_cache,\
    big_writes,use_ino,hard_remove,default_permissions";

pub struct MountOptions {
    pub changes_programs: bool,
    pub allows_kvm: bool,
}

pub struct MountedDisk {
    /// The directory is unmounted before guestfish is stopped.
    mount: Unfinished,
    guestfish: Guestfish,
    view: DirectoryView,
    free_space: FreeSpace,
    /// `None` unless the disk has SELinux labels. It holds the files that copies have brought.
    unlabelled: Option<BTreeSet<ImagePath>>,
}

impl MountedDisk {
    pub fn open(
        overlay: &Overlay,
        options: &MountOptions,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let uses_kvm = options.allows_kvm && programs::has_kvm_for(Arch::host()?);
        let source = overlay.source.display();
        let manner = if uses_kvm { "" } else { ", without KVM" };
        progress.note(&format!("opening {source} with libguestfs{manner}"));
        let mut guestfish = Guestfish::launch(overlay, uses_kvm)?;
        progress.detail("looking for its operating system");
        let free_space = file_systems::mount_all(&mut guestfish, options.changes_programs)
            .context(|| format!("cannot open the disk {source}"))?;
        let is_labelled = labels::is_labelled(&mut guestfish)?;

        let root = overlay.directory.join(MOUNT_POINT);
        fs::create_dir(&root)?;
        // The files are shown as the caller's, who then needs no root. On the disk, new ones are root's.
        let (user, group) = (rustix::process::geteuid(), rustix::process::getegid());
        let (user, group) = (user.as_raw(), group.as_raw());
        let fuse_options = format!("options:{FUSE_OPTIONS},uid={user},gid={group}");
        let (fusermount, mounted) = (overlay.programs.fusermount.clone(), root.clone());
        let mount = Unfinished::with(move || {
            let _ = process::output(process::command(&fusermount).arg("-uz").arg(&mounted));
        });
        guestfish
            .ask("mount-local", &[MOUNT_POINT, &fuse_options])
            .context(|| "cannot mount the disk on this machine")
            .hint("a container needs `--device /dev/fuse --cap-add SYS_ADMIN`")?;
        guestfish.begin("mount-local-run", &[])?;
        progress.detail("the disk is mounted");
        Ok(Self {
            mount,
            guestfish,
            view: DirectoryView(root),
            free_space,
            unlabelled: is_labelled.then(BTreeSet::new),
        })
    }

    pub fn root(&self) -> &Path {
        &self.view.0
    }

    pub fn view(&self) -> &dyn View {
        &self.view
    }

    /// Where this machine has what `path` leads to on the disk.
    pub fn file(&self, path: &str) -> Result<PathBuf> {
        let (real, _) = self.view.locate(&path.parse()?)?;
        Ok(self.root().join(real.relative()))
    }

    /// The free bytes for `directory`. Fails if the node would hide what is written there now.
    pub fn free_space(&self, directory: &str) -> Result<u64> {
        let (real, _) = self.view.locate(&directory.parse()?)?;
        let elsewhere = |point: &ImagePath| {
            error!("the node mounts a file system on {point} that cannot be found on the disk")
                .hint("if the disk has it, name it in /etc/fstab by its UUID or label")
        };
        // A mount unit or a partition's type may bring a file system too. Its mount point is then empty.
        let top = real.ancestors().filter(|above| !above.is_root()).last();
        if let Some(top) = top.filter(|top| self.view.list(top).is_ok_and(|all| all.is_empty())) {
            return Err(elsewhere(&top));
        }
        let mut mounts = self.free_space.iter();
        match mounts.rfind(|(point, _)| real.is_within(point.as_str())) {
            Some((point, free)) => free.ok_or_else(|| elsewhere(point)),
            None => Err(elsewhere(&real)),
        }
    }

    /// Notes a file that a copy has brought, for [`MountedDisk::close`] to label.
    pub fn note_copied(&mut self, path: &ImagePath) -> Result<()> {
        if let (Some(unlabelled), Some(parent)) = (&mut self.unlabelled, path.parent()) {
            unlabelled.insert(self.view.locate(&parent)?.0.join(path.name())?);
        }
        Ok(())
    }

    /// Labels the new files for SELinux, and writes everything to the overlay.
    pub fn close(mut self, progress: &dyn Progress) -> Result<()> {
        if let Some(unlabelled) = &mut self.unlabelled {
            progress.note("labelling the new files for SELinux");
            for directory in STATE_DIRECTORIES.into_iter().chain([COPY_DATA]) {
                let (real, _) = self.view.locate(&ImagePath::fixed(directory))?;
                add_all_below(&self.view, real, unlabelled)?;
            }
        }
        progress.detail("closing the disk");
        drop(self.mount);
        let mut guestfish = self.guestfish;
        guestfish.answer()?;
        labels::inherit(&mut guestfish, &self.unlabelled.unwrap_or_default())?;
        guestfish.ask("umount-all", &[])?;
        guestfish.ask("shutdown", &[]).map(drop)
    }
}

fn add_all_below(view: &dyn View, path: ImagePath, paths: &mut BTreeSet<ImagePath>) -> Result<()> {
    match view.entry(&path)? {
        Entry::Absent => return Ok(()),
        Entry::Directory => {
            for inside in view.list(&path)? {
                add_all_below(view, inside, paths)?;
            }
        }
        Entry::File | Entry::Symlink(_) => {}
    }
    paths.insert(path);
    Ok(())
}
