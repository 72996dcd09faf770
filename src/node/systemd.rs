//! Questions to the running node's systemd.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};

use crate::support::disk;
use crate::support::error::{Result, error, optional};

/// Returns what the program printed. A missing program is a "not found" error.
pub fn ask(program: &str, arguments: &[&str]) -> Result<String> {
    let output = Command::new(program)
        .args(arguments)
        .envs([("LC_ALL", "C"), ("SYSTEMD_COLORS", "0")])
        .stdin(Stdio::null())
        .output()
        .map_err(|cause| disk::failure("run", program.as_ref(), cause))?;
    if !output.status.success() {
        let reason = String::from_utf8_lossy(&output.stderr);
        return Err(error!("{}", reason.trim()).context(format!("`{program}` failed")));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Some properties of each unit; `names` has commas between them.
pub fn properties(units: &[&str], names: &str) -> Result<Vec<BTreeMap<String, String>>> {
    let arguments = [&["show", "--property", names, "--"], units].concat();
    let parse = |block: &str| {
        let pairs = block.lines().filter_map(|line| line.split_once('='));
        pairs.map(|(k, v)| (k.to_owned(), v.to_owned())).collect()
    };
    let text = ask("systemctl", &arguments)?;
    Ok(text.split("\n\n").map(parse).collect())
}

/// `None` if the node has no systemd-sysext.
pub fn sysext_version() -> Result<Option<u32>> {
    let text = optional(ask("systemd-sysext", &["--version"]))?.unwrap_or_default();
    let first = super::needs::numbers(&text).into_iter().next();
    Ok(first.and_then(|number| number.try_into().ok()))
}

/// Why the unit does not run, unless it was stopped or has finished.
pub fn unit_problem(unit: &str) -> Result<Option<String>> {
    let shown = properties(&[unit], "LoadState,ActiveState,SubState,Result")?;
    let get = |key| Some(shown.first()?.get(key)?.as_str());
    let state = match (get("LoadState"), get("ActiveState"), get("SubState")) {
        (Some(load), ..) if load != "loaded" => format!("is {load}"),
        (_, Some("failed"), _) => "has failed".to_owned(),
        (.., Some(sub)) if sub.starts_with("auto-restart") && get("Result") != Some("success") => {
            "keeps failing".to_owned()
        }
        _ => return Ok(None),
    };
    Ok(Some(format!(
        "the unit {unit} {state}: see `journalctl -u {unit}`"
    )))
}
