//! Whether containerd can start each handler. It lists a handler even when it cannot.

use super::{Findings, Merged, hints};
use crate::image::tree::{Content, ImagePath, Mode, TreeNode};
use crate::recipe::{Handler, HandlerKind};
use crate::support::error::{Error, Located, Result, error};
use crate::support::text;
use crate::wiring;

/// Whoever installs containerd installs these with it.
const CONTAINERDS_OWN: [&str; 2] = ["containerd-shim-runc-v2", "runc"];

/// These take runc's place behind its shim. A handler of `type: runc` with one of them in its name, or
/// unused in its image, is unlikely to mean runc.
const RUNC_ALTERNATIVES: [&str; 4] = ["crun", "nvidia", "nvidia-container-runtime", "youki"];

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
        let wired = merged.image.wired(handler);
        let shim = Program {
            key: "shim",
            named: handler.shim.as_ref(),
            wired: wired.and_then(|wired| wired.shim.as_ref()),
            default: Some(wiring::shim_name(handler.kind.runtime_type())),
        };
        let mut options = ["BinaryName", "binary_name"].into_iter();
        let option = options.find_map(|key| handler.options.get(key)?.as_str());
        let binary = Program {
            key: "binary",
            named: handler.binary.as_ref(),
            wired: wired.and_then(|wired| wired.binary.as_ref()),
            default: match handler.kind {
                _ if option.is_some_and(|name| !name.is_empty()) => option.map(str::to_owned),
                HandlerKind::Gvisor => Some("runsc".to_owned()),
                HandlerKind::Runc => Some("runc".to_owned()),
                HandlerKind::Other(_) => None,
            },
        };
        if handler.kind == HandlerKind::Runc
            && binary.wired.is_none()
            && option.is_none_or(str::is_empty)
            && let Some(fault) = fallback_to_runc(merged, handler)
        {
            findings.add(fault);
        }
        for program in [shim, binary] {
            check_program(merged, handler, &program, findings);
        }
    }
    Ok(())
}

/// Pods would start, and nobody would notice that they run under the node's runc.
fn fallback_to_runc(merged: &Merged<'_>, handler: &Handler) -> Option<Error> {
    let name = &*handler.name;
    if let Some(source) = &handler.source {
        let fault = error!(
            "source `{}` has no runtime for handler `{name}`",
            source.value
        );
        return Some(
            fault
                .at(&source.at)
                .hint("give the runtime's path in the handler's `binary`"),
        );
    }
    let is_meant = |(path, _): &(&ImagePath, _)| {
        let is_a_runtime =
            RUNC_ALTERNATIVES.contains(&path.name()) || (path.name() == name && name != "runc");
        let real = is_a_runtime
            .then(|| merged.file(path).ok().flatten())
            .flatten();
        real.is_some_and(|real| {
            let content = merged.tree().get(&real).and_then(TreeNode::content);
            content.is_some_and(Content::is_program)
                && (path.name() == name || !merged.is_run_by_handler(&real))
        })
    };
    let names_another = name
        .split('-')
        .any(|word| RUNC_ALTERNATIVES.contains(&word));
    let shipped = merged
        .tree()
        .iter()
        .find(is_meant)
        .filter(|_| name != "runc");
    let (meant, binary) = match shipped {
        Some((path, _)) => (path.as_str(), text::yaml_word(path.as_str())),
        None if names_another => ("the runtime in its name", "PATH".to_owned()),
        None => return None,
    };
    let fault = error!("handler `{name}` runs the node's runc, not {meant}").at(&handler.at);
    Some(fault.hint(format!(
        "add `binary: {binary}` to the handler; if runc is meant, add `options: {{BinaryName: runc}}`"
    )))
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
    let shipped = found
        .as_ref()
        .or(program.wired)
        .and_then(|real| Some((real, merged.tree().get(real)?)));
    if let Some((real, node)) =
        shipped.filter(|(_, node)| node.is_directory() || node.content().is_some())
    {
        let elf = merged.elves.iter().find(|file| file.path == real);
        let is_no_program =
            elf.is_some_and(|file| !file.elf.as_ref().is_ok_and(|elf| elf.is_loadable));
        match node.content() {
            None => findings.add(fault("is a directory").hint("name the program in it")),
            Some(content) if !content.is_program() || is_no_program => findings.add(
                fault("is neither an ELF program nor a script")
                    .hint("see what the source really holds"),
            ),
            Some(_) if !node.mode.is_executable() => {
                findings.add(fault("is not executable").hint(hints::mode(real, Mode::EXECUTABLE)));
            }
            Some(_) => {}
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
                || named.is_some()
                    && merged
                        .recipe
                        .sources
                        .iter()
                        .all(|source| source.is_carried()) =>
        {
            findings.skip(why);
        }
        Some(_) => findings.add(fault("is not in the image").hint(hint)),
    }
}
