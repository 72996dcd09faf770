//! What would make every node that boots one disk look like the same machine.

use std::fs;

use super::mounted::MountedDisk;
use crate::image::tree::{Entry, ImagePath, View};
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
    let mut files = SEEDS.map(ImagePath::fixed).to_vec();
    files.extend(host_keys(disk.view())?);
    for path in files {
        let file = disk.file(path.as_str())?;
        // D-Bus's file is often a link to systemd's.
        if file != id && file.is_file() {
            progress.note(&format!("removing {path}"));
            fs::remove_file(file).context(|| format!("cannot remove {path}"))?;
        }
    }
    Ok(())
}

/// Refuses a disk that makes no new keys: its nodes would share these, or lock the operator out without them.
fn host_keys(view: &dyn View) -> Result<Vec<ImagePath>> {
    let mut keys = view.list(&ImagePath::fixed("/etc/ssh"))?;
    keys.retain(|file| file.name().starts_with("ssh_host_"));
    let has = |path| -> Result<_> { Ok(view.locate(&ImagePath::fixed(path))?.1 != Entry::Absent) };
    let runs_cloud_init = has("/etc/cloud/cloud.cfg")? && !has("/etc/cloud/cloud-init.disabled")?;
    if keys.is_empty() || runs_cloud_init || has("/usr/lib/systemd/system/sshd-keygen@.service")? {
        return Ok(keys);
    }
    Err(error!("the disk has SSH host keys in /etc/ssh, and nothing that would make new ones").hint(
        "all nodes would share them: give the disk cloud-init, or delete them and have each node run `ssh-keygen -A`",
    ))
}
