//! Whether a root's next boot brings its extensions up.

use super::root::Root;
use crate::image::tree::Entry;
use crate::support::error::Result;
use crate::wiring::RELOAD_UNIT_NAME;

const SYSEXT_UNIT: &str = "systemd-sysext.service";
const FIRST_SYSTEMD_THAT_RELOADS: u32 = 255;
const OWN_UNITS: &str = "/etc/systemd/system";
/// Flatcar's own reload unit.
const OTHER_RELOAD_UNIT: &str = "ensure-sysext.service";

fn is_enabled(root: &Root, unit: &str) -> bool {
    let directories = [OWN_UNITS, "/usr/lib/systemd/system", "/lib/systemd/system"];
    directories.into_iter().any(|units| {
        let link = format!("{units}/sysinit.target.wants/{unit}").parse();
        link.and_then(|link| root.entry(&link))
            .is_ok_and(|entry| entry != Entry::Absent)
    })
}

/// Why it would not.
pub fn problems(root: &Root, systemd: Option<u32>) -> Result<Vec<String>> {
    let mut problems = Vec::new();
    let unit = format!("{OWN_UNITS}/{SYSEXT_UNIT}").parse()?;
    if root.view().locate(&unit)?.0.as_str() == "/dev/null" {
        problems.push(format!("{SYSEXT_UNIT} is masked"));
    }
    // The reload unit starts the other too.
    if is_enabled(root, RELOAD_UNIT_NAME) {
        return Ok(problems);
    }
    if !is_enabled(root, SYSEXT_UNIT) {
        problems.push(format!("{SYSEXT_UNIT} is not enabled"));
    }
    if systemd < Some(FIRST_SYSTEMD_THAT_RELOADS) && !is_enabled(root, OTHER_RELOAD_UNIT) {
        problems.push(format!("{RELOAD_UNIT_NAME} is missing"));
    }
    Ok(problems)
}
