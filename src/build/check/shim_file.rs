//! The file that configures gVisor's shim, where a handler brings its own with `ConfigPath`.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::versions::gvisor_release;
use super::{Findings, Merged, Subject, gvisor};
use crate::image::tree::{ImagePath, View};
use crate::recipe::Handler;
use crate::support::error::{Located, Result, error};
use crate::target::runtimes::Needs;

const MAX_SIZE: u64 = 1 << 20;

/// As the shim decodes it: it passes over other keys, and takes only strings for flags.
#[derive(Deserialize)]
struct ShimFile {
    binary_name: Option<String>,
    #[serde(default)]
    runsc_config: BTreeMap<String, String>,
}

/// `None` unless the handler names a file that the image has.
fn read(subject: &Subject<'_>, handler: &Handler) -> Option<Located<Result<ShimFile>>> {
    let option = handler.options.get("ConfigPath")?;
    let path: ImagePath = option.as_str()?.parse().ok()?;
    let bytes = subject.image?.tree.read(&path, MAX_SIZE).transpose()?;
    let decode = |bytes: Vec<u8>| {
        toml::from_slice(&bytes).map_err(|cause: toml::de::Error| {
            error!("gVisor's shim cannot read {path}: {}", cause.message())
                .hint("write it as TOML, with every value under `[runsc_config]` in quotes")
        })
    };
    Some(Located {
        value: bytes.and_then(decode),
        at: option.at.clone(),
    })
}

/// The flags that runsc is given: those of the handler's own file, or else the recipe's.
pub fn effective_flags(
    subject: &Subject<'_>,
    handler: &Handler,
) -> BTreeMap<String, Located<String>> {
    let Some(Located {
        value: Ok(file),
        at,
    }) = read(subject, handler)
    else {
        return handler.flags.clone();
    };
    let locate = |(name, value)| {
        (
            name,
            Located {
                value,
                at: at.clone(),
            },
        )
    };
    file.runsc_config.into_iter().map(locate).collect()
}

pub fn bad_shim_file(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    let subject = merged.subject();
    for handler in gvisor::handlers(merged.recipe) {
        let Some(Located { value, at }) = read(&subject, handler) else {
            continue;
        };
        let file = match value {
            Ok(file) => file,
            Err(fault) => {
                findings.add(fault.at(&at));
                continue;
            }
        };
        let name = &handler.name;
        let runs = file.binary_name.as_deref().unwrap_or("runsc");
        if let Some(meant) = merged
            .image
            .wired(handler)
            .and_then(|wired| wired.binary.as_ref())
            && findings.attempt(merged.program(runs)) != findings.attempt(merged.file(meant))
        {
            let finding = error!("the file of handler `{name}` runs `{runs}`, not {meant}");
            let hint = format!("write `binary_name = \"{meant}\"` at the top of that file");
            findings.add(finding.at(&at).hint(hint));
        }
        if let Some(release) = gvisor_release(&subject, handler)
            && !Needs::of(&handler.kind, Some(&release)).detects_cgroup_driver
            && !file.runsc_config.contains_key("systemd-cgroup")
        {
            let finding = error!(
                "the file of handler `{name}` has no `systemd-cgroup`, so where kubelet uses systemd, \
                 gVisor {release} runs pods with no limits"
            );
            let hint = "set it under `[runsc_config]`; or write `flags` in place of `ConfigPath`, \
                and the node's driver is followed";
            findings.add(finding.at(&at).hint(hint));
        }
    }
    Ok(())
}
