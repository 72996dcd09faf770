//! Whether containerd can start each handler. It lists a handler even when it cannot.

use super::{Findings, Merged};
use crate::error::{Located, Result, error};
use crate::recipe::{Handler, HandlerKind};
use crate::tree::ImagePath;
use crate::wiring;

/// Whoever installs containerd installs these with it.
const CONTAINERDS_OWN: [&str; 2] = ["containerd-shim-runc-v2", "runc"];

/// One of the two programs that a handler runs.
struct Program<'a> {
    /// The recipe key that names it.
    key: &'static str,
    named: Option<&'a Located<ImagePath>>,
    /// The path that the wiring gives containerd.
    wired: Option<&'a ImagePath>,
    /// What containerd looks for on its `PATH` otherwise.
    default: Option<String>,
}

pub fn missing_handler_binary(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    for handler in &merged.recipe.handlers {
        let wired = (merged.image.manifest.handlers.iter()).find(|it| it.name == handler.name);
        let shim = Program {
            key: "shim",
            named: handler.shim.as_ref(),
            wired: wired.and_then(|it| it.shim.as_ref()),
            default: Some(wiring::shim_name(handler.kind.runtime_type())),
        };
        let mut options = ["BinaryName", "binary_name"].into_iter();
        let option = options.find_map(|key| handler.options.get(key)?.as_str());
        let binary = Program {
            key: "binary",
            named: handler.binary.as_ref(),
            wired: wired.and_then(|it| it.binary.as_ref()),
            default: match handler.kind {
                _ if option.is_some_and(|name| !name.is_empty()) => option.map(str::to_owned),
                HandlerKind::Gvisor => Some("runsc".to_owned()),
                HandlerKind::Runc => Some("runc".to_owned()),
                HandlerKind::Other(_) => None,
            },
        };
        if handler.kind == HandlerKind::Runc && binary.wired.is_none() && option.is_none() {
            check_fallback_to_runc(merged, handler, findings);
        }
        for program in [shim, binary] {
            check_program(merged, handler, &program, findings);
        }
    }
    Ok(())
}

/// Pods would start, and nobody would notice that they run under the node's runc.
fn check_fallback_to_runc(merged: &Merged<'_>, handler: &Handler, findings: &mut Findings) {
    let name = &handler.name;
    let namesake = merged.command(name).ok().flatten();
    let namesake =
        namesake.filter(|path| path.name() != "runc" && merged.tree().get(path).is_some());
    match (&handler.source, namesake) {
        (Some(source), _) => findings.add(
            error!(
                "source `{}` has no runtime for handler `{name}`",
                source.value
            )
            .at(&source.at)
            .hint("give the runtime's path in the handler's `binary`"),
        ),
        (None, Some(path)) => findings.warn(
            error!("handler `{name}` runs the node's runc, not {path}")
                .at(&handler.at)
                .hint(format!("add `binary: {path}` to the handler")),
        ),
        (None, None) => {}
    }
}

fn check_program(
    merged: &Merged<'_>,
    handler: &Handler,
    program: &Program<'_>,
    findings: &mut Findings,
) {
    let (shown, found) = match (program.wired, &program.default) {
        (Some(path), _) => (path.as_str(), merged.file(path)),
        (None, Some(name)) => (name.as_str(), merged.command(name)),
        (None, None) => return,
    };
    let Some(found) = findings.attempt(found) else {
        return;
    };
    let Program { key, named, .. } = *program;
    let fault = |what: &str| {
        error!("the {key} of handler `{}`, {shown}, {what}", handler.name)
            .at(named.map_or(&handler.at, |path| &path.at))
    };
    let shipped = (found.as_ref().or(program.wired)).and_then(|real| merged.tree().get(real));
    if let Some(node) = shipped.filter(|node| node.is_directory() || node.content().is_some()) {
        match node.content().map(|content| content.magic()) {
            None => findings.add(fault("is a directory").hint("name the program in it")),
            Some(_) if !node.mode.is_executable() => findings.add(
                fault("is not executable").hint("give it `mode: \"0755\"` in the source's `files`"),
            ),
            Some([0x7f, b'E', b'L', b'F'] | [b'#', b'!', ..]) => {}
            Some(_) => findings.warn(
                fault("is neither an ELF program nor a script")
                    .hint("see what the source really holds"),
            ),
        }
        return;
    }

    let name = shown.rsplit('/').next().unwrap_or(shown);
    let hint = match (&handler.kind, named) {
        (HandlerKind::Gvisor, None) => {
            "a `gvisor` source has both runsc and its shim; Debian's `runsc` package has no shim"
                .to_owned()
        }
        _ => format!("add a source that has it, or give its path in the handler's `{key}`"),
    };
    let is_containerds = CONTAINERDS_OWN.contains(&name);
    match merged.blind_spot() {
        None if found.is_some() => {}
        None if is_containerds && named.is_none() => {
            findings.skip(format!(
                "the base has no {name}, which comes with containerd"
            ));
        }
        None => findings.add(fault("is in neither the image nor the base").hint(hint)),
        // A recipe with no sources can only mean a program of the node's own.
        Some(why)
            if is_containerds
                || found.is_some()
                || named.is_some() && merged.recipe.sources.is_empty() =>
        {
            findings.skip(why);
        }
        Some(_) => findings.add(fault("is not in the image").hint(hint)),
    }
}
