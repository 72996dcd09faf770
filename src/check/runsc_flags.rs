//! runsc's flags. It reads them only when a pod starts, and one bad flag fails every pod.

use super::{Findings, Subject, gvisor};
use crate::error::{Result, error};
use crate::recipe::runsc::{flags, is_true};
use crate::text;

pub fn unknown_runsc_flag(subject: &Subject<'_>, findings: &mut Findings) -> Result<()> {
    let names = || flags().map(|(name, _)| name);
    for (name, value) in gvisor::handlers(subject.recipe).flat_map(|handler| &handler.flags) {
        if !names().any(|known| known == name) {
            let hint = match text::nearest(name, names()) {
                Some(nearest) => format!("did you mean `{nearest}`?"),
                None => "see whether `runsc flags` of your release lists it".to_owned(),
            };
            let finding =
                error!("`{name}` is not a known runsc flag; if runsc lacks it, every pod fails");
            findings.add(finding.at(&value.at).hint(hint));
        }
    }
    Ok(())
}

pub fn bad_runsc_flag(subject: &Subject<'_>, findings: &mut Findings) -> Result<()> {
    for handler in gvisor::handlers(subject.recipe) {
        let other = |name: &str| handler.flags.get(name).map(|value| value.as_str());
        for (name, value) in &handler.flags {
            let kind = flags().find(|(known, _)| known == name);
            let hint = match (name.as_str(), value.as_str()) {
                ("file-access", "shared") if other("overlay2") != Some("none") => {
                    Some("it needs `overlay2: none` beside it".to_owned())
                }
                ("overlay", on) if is_true(on) && other("overlay2") != Some("none") => {
                    Some("write `overlay2: all:memory` in its place".to_owned())
                }
                ("fsgofer-host-uds", on)
                    if is_true(on) && other("host-uds").is_some_and(|it| it != "none") =>
                {
                    Some("keep `host-uds` alone".to_owned())
                }
                ("pause-external-networking", on)
                    if is_true(on) && other("network").is_some_and(|it| it != "sandbox") =>
                {
                    Some("it needs `network: sandbox`".to_owned())
                }
                ("profile-block" | "profile-cpu" | "profile-heap" | "profile-mutex", file)
                    if !file.is_empty() && !other("profile").is_some_and(is_true) =>
                {
                    Some("it needs `profile: true` beside it".to_owned())
                }
                ("num-network-channels", count) if count.parse().is_ok_and(|it: i64| it < 1) => {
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
