//! What would make every node that boots one disk look like the same machine.

use std::fs;

use super::mounted::MountedDisk;
use crate::image::tree::{Entry, ImagePath};
use crate::support::error::{Context, Result, error};
use crate::support::progress::Progress;

/// systemd fills an empty file at the next boot. Without the file, it would apply the presets of a first boot.
const MACHINE_ID: &str = "/etc/machine-id";
const MACHINE_ID_LENGTH: u64 = 32;
/// Each is made again when it is missing. systemd would take the old machine ID back from the first.
const SEEDS: [&str; 2] = ["/var/lib/dbus/machine-id", "/var/lib/systemd/random-seed"];

pub fn remove(disk: &MountedDisk, progress: &dyn Progress) -> Result<()> {
    let id = disk.file(MACHINE_ID)?;
    let has_id = fs::metadata(&id).is_ok_and(|file| file.len() >= MACHINE_ID_LENGTH);
    if has_id {
        progress.note(&format!(
            "emptying {MACHINE_ID}, so that each node makes its own"
        ));
        fs::write(&id, "").context(|| format!("cannot empty {MACHINE_ID}"))?;
    }
    for seed in SEEDS {
        let file = disk.file(seed)?;
        // D-Bus's file is often a link to systemd's.
        if file != id && file.is_file() {
            progress.note(&format!("removing {seed}"));
            fs::remove_file(file).context(|| format!("cannot remove {seed}"))?;
        }
    }
    // Removing these keys would lock the operator out of a node that does not make new ones.
    let view = disk.view();
    let files = view.list(&ImagePath::fixed("/etc/ssh"))?;
    let has_keys = files
        .iter()
        .any(|file| file.name().starts_with("ssh_host_"));
    let (_, cloud_init) = view.locate(&ImagePath::fixed("/etc/cloud/cloud.cfg"))?;
    if has_keys && cloud_init == Entry::Absent {
        let warning = error!("the disk has SSH host keys, and no cloud-init to replace them");
        progress
            .warn(&warning.hint("unless each node makes its own, all of them will share these"));
    }
    Ok(())
}
