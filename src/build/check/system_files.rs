//! Files of which a node can have only one, so that the image's would take the place of the node's.

use std::sync::LazyLock;

use globset::{GlobBuilder, GlobSet};

use super::{Findings, Merged, hints};
use crate::image::tree::{ImagePath, Origin};
use crate::support::error::{Result, error};
use crate::target::Packaging;

/// Each lists the files of the whole node, and what the image's copy lacks is lost.
static INDEXES: LazyLock<Table> = LazyLock::new(|| {
    Table::new(&[
        ("/usr/lib/modules/*/modules.*", "kernel modules"),
        ("/usr/lib/udev/hwdb.bin", "hardware"),
        (
            "/usr/{lib,lib64,lib/*}/gconv/gconv-modules{,.cache}",
            "character sets",
        ),
        ("/usr/lib/locale/locale-archive", "locales"),
        (
            "/usr/{lib,lib64,lib/*}/gio/modules/giomodule.cache",
            "GIO modules",
        ),
        (
            "/usr/{lib,lib64,lib/*}/gdk-pixbuf-2.0/*/loaders.cache",
            "image loaders",
        ),
        (
            "/usr/share/glib-2.0/schemas/gschemas.compiled",
            "GSettings schemas",
        ),
        (
            "/usr/share/mime/{mime.cache,globs,globs2,magic}",
            "file types",
        ),
        (
            "/usr/{lib/sysimage/rpm,lib/sysimage/rpm-ostree-base-db,share/rpm}/*",
            "packages",
        ),
    ])
});

/// Every node has these, and its own programs work only with its own build of them.
static CORE: LazyLock<Table> = LazyLock::new(|| {
    Table::new(&[
        (
            "/usr/{lib,lib64,lib/*-linux-gnu}/{libc.so.6,libm.so.6,ld-linux*}",
            "C library",
        ),
        (
            "/usr/{lib,lib64,lib/*-linux-gnu}/{libsystemd.so.0,libudev.so.1}",
            "systemd",
        ),
        (
            "/usr/{lib/systemd/systemd,bin/systemctl,bin/systemd-sysext}",
            "systemd",
        ),
        ("/usr/bin/{sh,env,mount,awk}", "basic command"),
    ])
});

/// Globs, each with the name of what it matches. One search tries them all.
struct Table {
    globs: GlobSet,
    names: Vec<&'static str>,
}

impl Table {
    fn new(rows: &[(&str, &'static str)]) -> Self {
        const TESTED: &str = "a test runs each built-in table";
        let globs = rows.iter().map(|(glob, _)| {
            let mut glob = GlobBuilder::new(glob);
            glob.literal_separator(true)
                .empty_alternates(true)
                .build()
                .expect(TESTED)
        });
        Self {
            globs: GlobSet::new(globs).expect(TESTED),
            names: rows.iter().map(|(_, name)| *name).collect(),
        }
    }

    fn find(&self, path: &ImagePath) -> Option<&'static str> {
        let first = *self.globs.matches(path.as_str()).first()?;
        self.names.get(first).copied()
    }
}

pub fn shadows_system_file(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    // Talos has no such files in its extensions' directories, and indexes their kernel modules itself.
    if merged.base.profile.packaging == Packaging::Talos {
        return Ok(());
    }
    // Where the base's files are known, `shadows-base-file` compares the image's with them.
    let core = merged.blind_spot().map(|_| &*CORE);
    for (path, node) in merged.tree().iter() {
        if node.is_directory() || node.origin == Origin::Wiring {
            continue;
        }
        let origin = &node.origin;
        let finding = if let Some(what) = INDEXES.find(path) {
            error!(
                "{path} of {origin} would hide the node's index of {what}, and all that it lists"
            )
        } else if let Some(what) = core.and_then(|core| core.find(path)) {
            error!(
                "{path} of {origin} would hide the node's own {what}, which its programs rely on"
            )
        } else {
            continue;
        };
        findings.add_for(
            path,
            merged.blame(origin, finding.hint(hints::exclude(path))),
        );
    }
    Ok(())
}
