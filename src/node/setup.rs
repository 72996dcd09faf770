//! What a node needs in `/etc` to come up with its extensions.

use super::installed::{self, Installed};
use super::record::Record;
use super::root::Root;
use crate::image::tree::{Entry, ImagePath};
use crate::support::error::{Result, error};
use crate::support::progress::Progress;
use crate::wiring::{RELOAD_UNIT, RELOAD_UNIT_NAME};

pub const SYSEXT_UNIT: &str = "systemd-sysext.service";
const FIRST_SYSTEMD_THAT_RELOADS: u32 = 255;
const OWN_UNITS: &str = "/etc/systemd/system";
const VENDOR_UNITS: &str = "/usr/lib/systemd/system";
/// Flatcar's own reload unit.
const OTHER_RELOAD_UNIT: &str = "ensure-sysext.service";

enum Addition {
    ReloadUnit,
    /// A link to this unit file.
    Enabling(String),
}

fn enabling_link(units: &str, unit: &str) -> Result<ImagePath> {
    format!("{units}/sysinit.target.wants/{unit}").parse()
}

fn is_enabled(root: &Root, unit: &str) -> bool {
    [OWN_UNITS, VENDOR_UNITS, "/lib/systemd/system"]
        .into_iter()
        .filter_map(|units| root.entry(&enabling_link(units, unit).ok()?).ok())
        .any(|entry| entry != Entry::Absent)
}

fn missing(root: &Root, systemd: Option<u32>) -> Result<Vec<(ImagePath, Addition)>> {
    let mut missing = Vec::new();
    let enable = |units, unit| {
        let addition = Addition::Enabling(format!("{units}/{unit}"));
        enabling_link(OWN_UNITS, unit).map(|link| (link, addition))
    };
    // The reload unit wants the other.
    if !is_enabled(root, SYSEXT_UNIT) && !is_enabled(root, RELOAD_UNIT_NAME) {
        missing.push(enable(VENDOR_UNITS, SYSEXT_UNIT)?);
    }
    let reloads = systemd.is_some_and(|version| version >= FIRST_SYSTEMD_THAT_RELOADS)
        || is_enabled(root, RELOAD_UNIT_NAME)
        || is_enabled(root, OTHER_RELOAD_UNIT);
    if !reloads {
        let unit = format!("{OWN_UNITS}/{RELOAD_UNIT_NAME}");
        if !root.has(&unit) {
            missing.push((unit.parse()?, Addition::ReloadUnit));
        }
        missing.push(enable(OWN_UNITS, RELOAD_UNIT_NAME)?);
    }
    Ok(missing)
}

/// Why the next boot would not bring the extensions up.
pub fn boot_problems(root: &Root, systemd: Option<u32>) -> Result<Vec<String>> {
    let mut problems = Vec::new();
    let unit = format!("{OWN_UNITS}/{SYSEXT_UNIT}").parse()?;
    if root.view().locate(&unit)?.0.as_str() == "/dev/null" {
        problems.push(format!("{SYSEXT_UNIT} is masked"));
    }
    let missing = missing(root, systemd)?;
    problems.extend(missing.iter().map(|(path, _)| format!("{path} is missing")));
    Ok(problems)
}

/// Adds what is missing, and warns of what cannot be added. Says whether it added anything.
pub fn add(
    root: &Root,
    systemd: Option<u32>,
    record: &mut Record,
    progress: &dyn Progress,
) -> Result<bool> {
    let mut missing = missing(root, systemd)?;
    missing.retain(|(path, _)| root.can_change(path));
    for (path, addition) in &missing {
        if !record.files.contains(path) {
            record.files.push(path.clone());
        }
        record.claim_folders_above(root, path)?;
        record.save(root)?;
        root.create_folders_above(path)?;
        match addition {
            Addition::ReloadUnit => root.write(path, RELOAD_UNIT.as_bytes())?,
            Addition::Enabling(unit) => root.symlink(unit, path)?,
        }
        progress.detail(&format!("added {path}"));
    }
    let problems = boot_problems(root, systemd)?;
    if !problems.is_empty() {
        let problems = crate::support::text::list(problems);
        progress.warn(&error!("this will not last past a reboot: {problems}").hint(
            "run `node install --root` where the node's image is made, or install again at each boot",
        ));
    }
    Ok(!missing.is_empty())
}

/// Takes over the reload unit that came with an extension which provisioning placed.
pub fn adopt(root: &Root, old: &Installed, record: &mut Record) -> Result<()> {
    if old.places.is_empty() || Record::is_stored(root) {
        return Ok(());
    }
    let unit = format!("{OWN_UNITS}/{RELOAD_UNIT_NAME}").parse()?;
    for path in [unit, enabling_link(OWN_UNITS, RELOAD_UNIT_NAME)?] {
        if root.entry(&path)? != Entry::Absent {
            record.files.push(path);
        }
    }
    Ok(())
}

/// Takes back what was added, once no image of nodegraft's is left. Says whether a unit went.
pub fn take_back(root: &Root, record: &mut Record, progress: &dyn Progress) -> Result<bool> {
    let mut left = installed::all(root)?;
    left.retain(|extension| !extension.places.is_empty());
    if left.iter().any(|extension| extension.data().is_some()) {
        return Ok(false);
    }
    record.files.retain(|path| {
        let reason = match left.first() {
            _ if !root.can_change(path) => "its folder is read-only".to_owned(),
            Some(other) if path.name() == SYSEXT_UNIT => format!("`{}` needs it", other.name),
            _ => return true,
        };
        progress.note(&format!("{path} stays, since {reason}"));
        false
    });
    let had_files = !record.files.is_empty();
    record.erase(root)?;
    Ok(had_files)
}

pub fn mention_package_manager(root: &Root, progress: &dyn Progress) {
    let mut managers = ["apt", "dnf", "yum", "zypper", "pacman"].into_iter();
    if let Some(manager) = managers.find(|name| root.has_program(name)) {
        progress.note(&format!(
            "/usr is read-only while an extension is merged, so {manager} cannot change packages; \
             an image made with `node install --root DIR --copy` has no such limit"
        ));
    }
}
