//! Whether the versions that a recipe names are safe, and work together.

use super::outcome::Unchecked;
use super::{Findings, Subject};
use crate::recipe::{ContainerRuntime, Handler, HandlerKind, Recipe, Source, SourceKind};
use crate::support::error::{Error, Located, Result, error};
use crate::target::DottedVersion;
use crate::target::runtimes::{Needs, current_gvisor, gvisor_advisories};

/// `base.containerd`, where the nodes run containerd.
pub fn containerd_version(recipe: &Recipe) -> Option<Located<DottedVersion>> {
    let written = recipe.base.containerd.as_ref()?;
    let (value, at) = (written.parse().ok()?, written.at.clone());
    (recipe.base.runtime() == ContainerRuntime::Containerd).then_some(Located { value, at })
}

/// The release of a `gvisor` source. That of `latest` is known only once it is resolved.
fn source_release(subject: &Subject<'_>, source: &Source) -> Option<DottedVersion> {
    let SourceKind::Gvisor(gvisor) = &source.definitions.get(&subject.base.arch)?.kind else {
        return None;
    };
    let resolved = subject.image.and_then(|image| {
        let mut sources = image.manifest.sources.iter();
        sources.find(|resolved| resolved.name == source.name)
    });
    let version = resolved.and_then(|resolved| resolved.version.as_ref());
    DottedVersion::of_gvisor(version.or(gvisor.release.as_ref())?)
}

/// The gVisor release that a handler runs. Before the image is there, only a `gvisor` source tells.
pub fn gvisor_release(subject: &Subject<'_>, handler: &Handler) -> Option<DottedVersion> {
    if handler.kind != HandlerKind::Gvisor {
        return None;
    }
    if let Some(image) = subject.image {
        return DottedVersion::of_gvisor(image.wired(handler)?.version.as_ref()?);
    }
    let mut sources = Vec::from_iter(&subject.recipe.sources);
    sources.retain(|source| !source.is_carried());
    let source = match (&handler.source, sources.as_slice()) {
        (Some(name), _) => subject.recipe.source(name)?,
        (None, [only]) if handler.binary.is_none() => only,
        (None, _) => return None,
    };
    source_release(subject, source)
}

pub fn gvisor_advisory(subject: &Subject<'_>, findings: &mut Findings) -> Result<()> {
    let recipe = subject.recipe;
    let of_sources = recipe
        .sources
        .iter()
        .filter_map(|source| Some((source_release(subject, source)?, &source.at)));
    let of_handlers = recipe
        .handlers
        .iter()
        .filter_map(|handler| Some((gvisor_release(subject, handler)?, &handler.at)));
    let mut seen = Vec::new();
    for (release, at) in of_sources.chain(of_handlers) {
        let advisories: Vec<_> = gvisor_advisories(&release)
            .map(|known| {
                format!(
                    "{} ({}; fixed in {})",
                    known.id, known.effect, known.fixed_in
                )
            })
            .collect();
        if advisories.is_empty() || seen.contains(&release) {
            continue;
        }
        let finding = error!("gVisor {release} has {}", advisories.join(" and "));
        let hint = format!(
            "move to a newer release, such as `gvisor: {}`",
            current_gvisor()
        );
        findings.add(finding.at(at).hint(hint));
        seen.push(release);
    }
    Ok(())
}

pub fn containerd_leaks_pods(subject: &Subject<'_>, findings: &mut Findings) -> Result<()> {
    let mut handlers = subject.recipe.handlers.iter();
    if !handlers.any(|handler| handler.kind == HandlerKind::Gvisor) {
        return Ok(());
    }
    let Some(named) = containerd_or_skip(subject.recipe, findings) else {
        return Ok(());
    };
    for range in Needs::of(&HandlerKind::Gvisor, None).containerd_except {
        let [first, last] = &range;
        let finding = error!("containerd {first} to {last} does not clean up after gVisor pods");
        report_range(&named, &range, finding, findings);
    }
    Ok(())
}

pub fn containerd_too_old(subject: &Subject<'_>, findings: &mut Findings) -> Result<()> {
    // Without a version in the recipe, the installer compares `requires` with the node's.
    let Some(named) = containerd_version(subject.recipe) else {
        return Ok(());
    };
    for handler in &subject.recipe.handlers {
        let name = &handler.name;
        let needs = Needs::of(&handler.kind, gvisor_release(subject, handler).as_ref());
        if let Some(oldest) = &needs.containerd {
            let finding = error!("handler `{name}` needs containerd {oldest} or later")
                .at(&named.at)
                .hint(format!(
                    "run containerd {oldest} or later, and write that in `base.containerd`"
                ));
            if named.is_before(oldest) {
                findings.add(finding);
            } else if named.includes(oldest) {
                findings.warn(finding);
            }
        }
        // `containerd-leaks-pods` reports the ranges that gVisor excepts.
        if handler.kind != HandlerKind::Gvisor {
            for range @ [first, last] in &needs.containerd_except {
                let finding =
                    error!("handler `{name}` does not work on containerd {first} to {last}");
                report_range(&named, range, finding, findings);
            }
        }
    }
    Ok(())
}

fn containerd_or_skip(recipe: &Recipe, findings: &mut Findings) -> Option<Located<DottedVersion>> {
    let named = containerd_version(recipe);
    if named.is_none() && recipe.base.runtime() == ContainerRuntime::Containerd {
        findings.skip(Unchecked::with_remedy(
            "the nodes' version of containerd is not known",
            "give it in `base.containerd`",
        ));
    }
    named
}

/// A release in the range is a fault. A series that has such releases also has later ones, which work.
fn report_range(
    named: &Located<DottedVersion>,
    [first, last]: &[DottedVersion; 2],
    finding: Error,
    findings: &mut Findings,
) {
    let hint = format!("run a release after {last}, and write it in `base.containerd`");
    let finding = finding.at(&named.at).hint(hint);
    if named.includes(last) {
        findings.warn(finding);
    } else if !named.is_before(first) && !last.is_before(named) {
        findings.add(finding);
    }
}
