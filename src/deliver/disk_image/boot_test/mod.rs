//! Booting a throw-away copy of a disk, in which a unit proves the extensions and reports what it finds.

mod guest;
mod junit;
mod machine;
mod report;
mod stand_in;
mod watch;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use self::machine::Machine;
pub use self::report::Report;
use super::installation::{Installation, Installed};
use super::overlay::Overlay;
use super::programs::{self, Emulator};
use crate::node::{ExtensionStatus, ManagedNode};
use crate::support::arch::Arch;
use crate::support::disk::{self, Readers, Replacement};
use crate::support::error::{Result, error};
use crate::support::progress::Progress;

pub struct BootOptions {
    /// How long the machine may run.
    pub time_limit: Duration,
    /// Where the logs go. Without it, only those of a failure are kept, in a new temporary directory.
    pub logs: Option<PathBuf>,
}

pub fn boot_test(
    installation: &Installation,
    source: &Path,
    options: &BootOptions,
    progress: &dyn Progress,
) -> Result<Report> {
    installation.check()?;
    let overlay = Overlay::create(source, true)?;
    options
        .logs
        .as_deref()
        .map(disk::create_dir_all)
        .transpose()?;
    let has_esp = overlay.boots_with_uefi()?;
    let Installed { disk, arch, .. } = installation.apply(&overlay, progress)?;
    let emulator = Emulator::find(arch, has_esp || arch == Arch::Arm64)?;
    let extensions = extensions_to_test(disk.root(), source, progress)?;
    guest::install(&disk, arch, &extensions)?;
    disk.close(progress)?;

    let uses_kvm = installation.allows_kvm && programs::has_kvm_for(arch);
    let manner = if uses_kvm { "with" } else { "without" };
    progress.note(&format!("booting a copy of the disk, {manner} KVM"));
    let machine = Machine::start(&overlay, &emulator, arch, uses_kvm)?;
    let findings = watch::until_done(machine, options.time_limit, progress)?;
    let mut report = Report::new(arch, uses_kvm, &extensions, findings);
    if !report.ok || options.logs.is_some() {
        match keep_logs(&overlay, options.logs.clone()) {
            Ok(directory) => report.logs = Some(directory),
            Err(error) => progress.warn(&error.context("cannot keep the logs")),
        }
    }
    Ok(report)
}

/// Fails with what the disk's files show already, which spares the boot.
fn extensions_to_test(
    root: &Path,
    source: &Path,
    progress: &dyn Progress,
) -> Result<Vec<ExtensionStatus>> {
    let mut status = ManagedNode::baked(root, progress)?.status(false)?;
    status.verdict()?;
    status
        .extensions
        .retain(|extension| extension.nodegraft.is_some());
    if status.extensions.is_empty() {
        let source = source.display();
        return Err(error!("the disk {source} has no extension of nodegraft's")
            .hint("name the outputs to test, or give a disk that `nodegraft bake` wrote"));
    }
    Ok(status.extensions)
}

fn keep_logs(overlay: &Overlay, named: Option<PathBuf>) -> Result<PathBuf> {
    let directory = match named {
        Some(directory) => directory,
        None => tempfile::Builder::new()
            .prefix("nodegraft-test-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()?
            .keep(),
    };
    for name in [machine::CONSOLE, machine::JOURNAL] {
        // containerd logs its configuration, which may hold credentials.
        let mut kept = Replacement::for_readers(&directory.join(name), Readers::OwnerOnly)?;
        std::io::copy(
            &mut fs::File::open(overlay.directory.join(name))?,
            &mut kept.file,
        )?;
        kept.commit()?;
    }
    Ok(directory)
}
