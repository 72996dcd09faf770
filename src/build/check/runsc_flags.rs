//! runsc's flags. It reads them only when a pod starts, and one bad flag fails every pod.

use super::shim_file::effective_flags;
use super::versions::gvisor_release;
use super::{Findings, Merged, Subject, gvisor, runsc_program};
use crate::image::tree::View;
use crate::recipe::Handler;
use crate::recipe::runsc::{flags, is_true};
use crate::support::error::{Error, Result, error};
use crate::support::text;
use crate::target::runtimes::Needs;

fn is_listed(name: &str) -> bool {
    flags().any(|(known, _)| known == name)
}

fn with_hint(finding: Error, name: &str) -> Error {
    let nearest = text::nearest(name, flags().map(|(name, _)| name));
    finding.hint(match nearest {
        Some(nearest) if nearest != name => format!("did you mean `{nearest}`?"),
        _ => "remove it, or use a release whose `runsc flags` lists it".to_owned(),
    })
}

/// Without the program, a flag that nodegraft has not heard of may yet be one of a newer release.
pub fn unlisted_runsc_flag(subject: &Subject<'_>, findings: &mut Findings) -> Result<()> {
    for (name, value) in gvisor::handlers(subject.recipe).flat_map(|handler| &handler.flags) {
        findings.skip("the runsc in the image decides, and `build` reads it");
        if !is_listed(name) {
            let finding =
                error!("`{name}` is not a known runsc flag; if runsc lacks it, `build` fails");
            findings.warn(with_hint(finding, name).at(&value.at));
        }
    }
    Ok(())
}

pub fn unknown_runsc_flag(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    for handler in gvisor::handlers(merged.recipe) {
        let given = effective_flags(&merged.subject(), handler);
        if given.is_empty() {
            continue;
        }
        let lacking = lacking_in_program(merged, handler, given.keys().map(String::as_str));
        let lacking = findings.attempt(lacking).flatten();
        let handler = &handler.name;
        if lacking.is_none() {
            findings.skip(format!(
                "the runsc of handler `{handler}` does not show its flags"
            ));
        }
        for (name, value) in &given {
            let finding = match &lacking {
                Some(lacking) if lacking.contains(&name.as_str()) => {
                    error!(
                        "the runsc of handler `{handler}` has no flag `{name}`, so every pod would fail"
                    )
                }
                None if !is_listed(name) => {
                    error!("`{name}` is not a known runsc flag; if runsc lacks it, every pod fails")
                }
                _ => continue,
            };
            findings.add(with_hint(finding, name).at(&value.at));
        }
    }
    Ok(())
}

fn lacking_in_program<'f>(
    merged: &Merged<'_>,
    handler: &Handler,
    names: impl Iterator<Item = &'f str>,
) -> Result<Option<Vec<&'f str>>> {
    let binary = merged
        .image
        .wired(handler)
        .and_then(|wired| wired.binary.as_ref());
    match merged.program(binary.map_or("runsc", |path| path.as_str()))? {
        Some(runsc) => runsc_program::lacking(merged.open_file(&runsc)?, names),
        None => Ok(None),
    }
}

pub fn bad_runsc_flag(subject: &Subject<'_>, findings: &mut Findings) -> Result<()> {
    for handler in gvisor::handlers(subject.recipe) {
        let given = effective_flags(subject, handler);
        let release = gvisor_release(subject, handler);
        let needs = release.map(|release| Needs::of(&handler.kind, Some(&release)));
        let other = |name: &str| given.get(name).map(|value| value.as_str());
        for (name, value) in &given {
            let kind = flags().find(|(known, _)| known == name);
            let hint = match (name.as_str(), value.as_str()) {
                ("file-access", "shared") if other("overlay2") != Some("none") => {
                    Some("it needs `overlay2: none` beside it".to_owned())
                }
                ("overlay", on) if is_true(on) && other("overlay2") != Some("none") => {
                    Some("write `overlay2: all:memory` in its place".to_owned())
                }
                ("fsgofer-host-uds", on)
                    if is_true(on) && other("host-uds").is_some_and(|value| value != "none") =>
                {
                    Some("keep `host-uds` alone".to_owned())
                }
                ("pause-external-networking", on)
                    if is_true(on) && other("network").is_some_and(|value| value != "sandbox") =>
                {
                    Some("it needs `network: sandbox`".to_owned())
                }
                ("profile-block" | "profile-cpu" | "profile-heap" | "profile-mutex", file)
                    if !file.is_empty() && !other("profile").is_some_and(is_true) =>
                {
                    Some("it needs `profile: true` beside it".to_owned())
                }
                ("platform", "auto")
                    if needs
                        .as_ref()
                        .is_some_and(|needs| !needs.has_automatic_platform) =>
                {
                    Some("this release is too old for it: use `systrap`".to_owned())
                }
                ("rootless", on) if is_true(on) => {
                    Some("remove it: runsc creates no pod in that mode".to_owned())
                }
                ("num-network-channels", count)
                    if count.parse().is_ok_and(|count: i64| count < 1) =>
                {
                    Some("use 1 or more".to_owned())
                }
                ("qdisc", "tbf")
                    if other("qdisc-tbf-rate")
                        .and(other("qdisc-tbf-burst"))
                        .is_none() =>
                {
                    Some("it needs `qdisc-tbf-rate` and `qdisc-tbf-burst` beside it".to_owned())
                }
                _ => kind.and_then(|(_, kind)| kind.refusal(value)),
            };
            if let Some(hint) = hint {
                let finding = error!("runsc refuses `{}` for the flag `{name}`", value.value);
                findings.add(finding.at(&value.at).hint(hint));
            }
        }
    }
    Ok(())
}
