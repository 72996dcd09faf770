//! What gVisor needs of the base and of its own release.

use super::outcome::Unchecked;
use super::versions::gvisor_release;
use super::{Findings, Merged, Subject};
use crate::image::tree::View;
use crate::recipe::{Handler, HandlerKind, Recipe};
use crate::support::error::{Result, error};
use crate::support::text;
use crate::target::runtimes::Needs;
use crate::wiring;

/// runsc looks for its sidecars in this directory, beside its own file.
const SIDECARS: &str = "gvisor-bin";

pub fn handlers(recipe: &Recipe) -> impl Iterator<Item = &Handler> {
    recipe
        .handlers
        .iter()
        .filter(|handler| handler.kind == HandlerKind::Gvisor)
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
                findings.skip(Unchecked::with_remedy(
                    "it is not known whether the nodes use SELinux",
                    "name their distribution in `base.distro`",
                ));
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
        let name = &handler.name;
        let runsc = merged.image.wired(handler).and_then(|wired| {
            let (real, _) = merged.tree().locate(wired.binary.as_ref()?).ok()?;
            Some((&merged.tree().get(&real)?.origin, real.parent()?))
        });
        let Some((origin, directory)) = runsc else {
            findings.skip(format!("the runsc of handler `{name}` is not in the image"));
            continue;
        };
        let release = gvisor_release(&merged.subject(), handler);
        let mut wanted = Needs::of(&handler.kind, release.as_ref()).sidecars;
        if release.is_some() && wanted.is_empty() {
            continue;
        }
        // Which sidecars a release needs keeps changing, so all that came with runsc count.
        let held = merged
            .holdings_of(origin)
            .into_iter()
            .flat_map(|holdings| &holdings.paths);
        let came_along = held.filter(|path| path.parts().nth_back(1) == Some(SIDECARS));
        wanted.extend(came_along.map(|path| path.name().to_owned()));
        if wanted.is_empty() {
            findings.skip(Unchecked::with_remedy(
                format!("the gVisor release of handler `{name}` is not known"),
                "give it as its source's `version`",
            ));
        }

        let directory = directory.join(SIDECARS)?;
        let is_there = |sidecar: &String| {
            let real = directory.join(sidecar).and_then(|path| merged.file(&path));
            let node = real
                .ok()
                .flatten()
                .and_then(|real| merged.tree().get(&real));
            node.is_some_and(|node| node.mode.is_executable())
        };
        wanted.retain(|sidecar| !is_there(sidecar));
        wanted.sort();
        wanted.dedup();
        if !wanted.is_empty() {
            let finding = error!(
                "handler `{name}` starts no sandbox without the programs in {directory}, and the image lacks {}",
                text::list(wanted)
            );
            let hint =
                "keep the release's whole `gvisor-bin` directory beside runsc, with mode 0755";
            findings.add(finding.at(&handler.at).hint(hint));
        }
    }
    Ok(())
}
