//! The files that make a copy of a disk test itself when it boots.

use std::fs;

use super::stand_in;
use crate::deliver::disk_image::mounted::MountedDisk;
use crate::node::ExtensionStatus;
use crate::support::arch::Arch;
use crate::support::disk;
use crate::support::error::{Context, Result, error};
use crate::support::text::shell_word;
use crate::wiring::installer::{self, Reader};

const UNIT: &str = include_str!("../../../../overlays/boot-test/nodegraft-test.service");
const MAIN: &str = include_str!("../../../../overlays/boot-test/main.sh");
const STAND_INS: &str = include_str!("../../../../overlays/boot-test/stand-ins.sh");
const TOML_READER: &str = include_str!("../../../../overlays/composer/toml.awk");
const UNIT_NAME: &str = "nodegraft-test.service";
const UNIT_DIRECTORY: &str = "/etc/systemd/system";
/// The unit runs the script from here.
const DIRECTORY: &str = "/etc/systemd/nodegraft-test";

pub fn install(disk: &MountedDisk, arch: Arch, extensions: &[ExtensionStatus]) -> Result<()> {
    let script = script(extensions)?;
    // A first boot may apply presets, which would remove a link in a `.wants` directory.
    let drop_in = format!("[Unit]\nWants={UNIT_NAME}\n");
    let files = [
        (format!("{DIRECTORY}/test.sh"), script.into_bytes()),
        (
            format!("{DIRECTORY}/pause.tar"),
            stand_in::pause_image(arch)?,
        ),
        (format!("{UNIT_DIRECTORY}/{UNIT_NAME}"), UNIT.into()),
        (
            format!("{UNIT_DIRECTORY}/sysinit.target.d/nodegraft-test.conf"),
            drop_in.into_bytes(),
        ),
    ];
    for (path, bytes) in files {
        let file = disk.file(&path)?;
        fs::create_dir_all(disk::parent(&file))
            .and_then(|()| fs::write(&file, bytes))
            .context(|| format!("cannot write {path} in the copy of the disk"))?;
    }
    Ok(())
}

/// The installer, with the test's program in place of its last line.
fn script(extensions: &[ExtensionStatus]) -> Result<String> {
    let installer = installer::script("nodegraft", &[], &Reader::Nodegraft(""));
    let functions = installer.strip_suffix("main \"$@\"\n");
    let functions = functions.ok_or_else(|| error!("the installer does not end with `main`"))?;
    let names = Vec::from_iter(extensions.iter().map(|extension| extension.name.as_str()));
    let (names, toml_reader) = (shell_word(&names.join("\n")), shell_word(TOML_READER));
    Ok(format!(
        "{functions}extensions={names}\ntoml_reader={toml_reader}\n{STAND_INS}\n{MAIN}"
    ))
}
