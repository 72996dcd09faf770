//! What gVisor needs of the base and of its own release.

use super::{Findings, Merged, Subject};
use crate::error::{Result, error};
use crate::recipe::{Handler, HandlerKind, Recipe};
use crate::tree::View;
use crate::wiring::{self, LEAKING_CONTAINERD, release_date};

/// The date of the first release that starts no sandbox without its sidecars.
const FIRST_WITH_SIDECARS: u32 = 20260831;

pub fn handlers(recipe: &Recipe) -> impl Iterator<Item = &Handler> {
    (recipe.handlers.iter()).filter(|handler| handler.kind == HandlerKind::Gvisor)
}

pub fn containerd_leaks_pods(subject: &Subject<'_>, findings: &mut Findings) -> Result<()> {
    if handlers(subject.recipe).next().is_none() {
        return Ok(());
    }
    let Some(version) = &subject.recipe.base.containerd else {
        findings.skip("the recipe has no `base.containerd`");
        return Ok(());
    };
    let own = numbers(version);
    if own.is_empty() {
        findings.skip(format!("`{}` is not a version", version.value));
        return Ok(());
    }
    // `2.0` stands for every 2.0 release, so only as many numbers count as the recipe gives.
    let as_precise = |version| {
        numbers(version)
            .into_iter()
            .take(own.len())
            .collect::<Vec<_>>()
    };
    for [first, last] in LEAKING_CONTAINERD {
        if (as_precise(first)..=as_precise(last)).contains(&own) {
            let finding =
                error!("containerd {first} to {last} does not clean up after gVisor pods");
            let hint = format!("run a release after {last}, and write it in `base.containerd`");
            findings.add(finding.at(&version.at).hint(hint));
        }
    }
    Ok(())
}

/// The numbers in a version such as `v2.0.5-1`.
fn numbers(version: &str) -> Vec<u32> {
    let release = version
        .trim_start_matches('v')
        .split(['-', '+', '~'])
        .next();
    let parts = release.unwrap_or_default().split('.').take(3);
    parts.map_while(|part| part.parse().ok()).collect()
}

pub fn selinux_labels(subject: &Subject<'_>, findings: &mut Findings) -> Result<()> {
    let Subject { recipe, base, .. } = *subject;
    let Some(handler) = handlers(recipe).next() else {
        return Ok(());
    };
    let runtime = recipe.base.runtime();
    let setting = wiring::dropin::enable_selinux(recipe);
    let (cause, at) = match &setting {
        Some(setting) if setting.value => (
            format!("`enable_selinux: true` makes {runtime} give"),
            &setting.at,
        ),
        Some(_) => return Ok(()),
        None if base.has_selinux_labels(runtime) => {
            (format!("{runtime} on {} gives", base.distro), &handler.at)
        }
        None => {
            if base.profile.id.is_none() && base.root.is_none() {
                findings.skip("it is not known whether the nodes use SELinux");
            }
            return Ok(());
        }
    };
    let finding = error!(
        "{cause} pods SELinux labels, which gVisor refuses: no pod of handler `{}` would start",
        handler.name
    );
    findings.add(finding.at(at).hint(
        "add `containerd: {enable_selinux: false}`, which turns the labels off for every pod of the node",
    ));
    Ok(())
}

pub fn missing_sidecars(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    for handler in handlers(merged.recipe) {
        let wired = (merged.image.manifest.handlers.iter()).find(|it| it.name == handler.name);
        let known = wired.and_then(|it| {
            let date = release_date(it.version.as_deref()?)?;
            let runsc = merged.tree().locate(it.binary.as_ref()?).ok()?.0;
            merged.tree().get(&runsc)?;
            Some((date, runsc.parent()?))
        });
        let Some((date, folder)) = known else {
            findings.skip(format!(
                "the gVisor release of handler `{}` is not known",
                handler.name
            ));
            continue;
        };
        let sidecars = folder.join("gvisor-bin")?;
        let is_program = |path| {
            let node = merged.file(&path).ok().flatten();
            (node.and_then(|real| merged.tree().get(&real)))
                .is_some_and(|it| it.mode.is_executable())
        };
        if date >= FIRST_WITH_SIDECARS && !merged.list(&sidecars)?.into_iter().any(is_program) {
            let finding = error!(
                "gVisor {date} starts no sandbox without the programs in {sidecars}, and the image has none"
            );
            let hint = "keep the release's whole `gvisor-bin` folder beside runsc, with mode 0755";
            findings.add(finding.at(&handler.at).hint(hint));
        }
    }
    Ok(())
}
