//! Opening a base's own root file system, and telling what it runs on.

use std::io::Read;
use std::sync::Arc;

use crate::image::os_release::OsRelease;
use crate::image::store::{Shape, Store};
use crate::image::tree::view::DirectoryView;
use crate::image::tree::{ImagePath, Origin, View};
use crate::recipe::LocalPath;
use crate::support::arch::Arch;
use crate::support::disk;
use crate::support::error::{Result, error};
use crate::support::progress::Progress;

pub fn open(path: &LocalPath, store: &Store, progress: &dyn Progress) -> Result<Arc<dyn View>> {
    const HINT: &str =
        "`rootfs` is a directory or a tar archive, relative to the file that names it";
    let metadata = std::fs::metadata(&path.resolved)
        .map_err(|cause| disk::failure("read", &path.resolved, cause).hint(HINT))?;
    if metadata.is_dir() {
        return Ok(Arc::new(DirectoryView(path.resolved.clone())));
    }
    let (_, prepared) = crate::image::archive::read_local(
        &path.resolved,
        crate::image::archive::Reading::Archive,
        store,
        progress,
    )?;
    match prepared.shape {
        Shape::Archive => Ok(Arc::new(prepared.to_tree(&Origin::Wiring))),
        Shape::Plain | Shape::Package | Shape::Layer => {
            Err(error!("it is not a tar archive").hint(HINT))
        }
    }
}

/// Whether the root's own programs are built for another architecture.
pub fn is_foreign(root: &dyn View, arch: Arch) -> bool {
    const PROGRAMS: [&str; 4] = [
        "/usr/lib/systemd/systemd",
        "/usr/bin/env",
        "/usr/bin/sh",
        "/bin/sh",
    ];
    let machine = |program: &&'static str| {
        let mut header = [0; 20];
        let mut file = root.open(&ImagePath::fixed(program)).ok()??;
        file.read_exact(&mut header).ok()?;
        let is_elf = header.starts_with(b"\x7fELF");
        is_elf.then(|| u16::from_le_bytes([header[18], header[19]]))
    };
    let found = PROGRAMS.iter().find_map(machine);
    found.is_some_and(|machine| machine != elf_machine(arch))
}

/// Whether SELinux is on, permissive included, and containerd's usual file asks for labels.
pub fn has_selinux_labels(root: &dyn View) -> bool {
    let read = |path| root.read_text(&ImagePath::fixed(path), 1 << 20).ok()?;
    let asks_for_labels = || {
        let config: toml::Table = read("/etc/containerd/config.toml")?.parse().ok()?;
        let mut plugins = config.get("plugins")?.as_table()?.values();
        plugins.find_map(|plugin| plugin.get("enable_selinux")?.as_bool())
    };
    let selinux = read("/etc/selinux/config").map(|text| OsRelease::parse(&text));
    selinux.is_some_and(|config| matches!(config.get("SELINUX"), Some("enforcing" | "permissive")))
        && asks_for_labels() == Some(true)
}

/// An architecture's number in an ELF header.
pub fn elf_machine(arch: Arch) -> u16 {
    match arch {
        Arch::Amd64 => 62,
        Arch::Arm64 => 183,
    }
}
