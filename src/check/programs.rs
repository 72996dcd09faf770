//! Whether the kernel can start the image's programs and scripts.

use std::io::Read;

use super::elf::Elf;
use super::merged::{ElfFile, is_inert};
use super::{Findings, Merged};
use crate::error::{Result, error};
use crate::tree::view::follow;
use crate::tree::{Content, Entry, ImagePath, Node, Origin, View};

pub fn wrong_architecture(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    let arch = merged.base.arch;
    for file in &merged.elves {
        if let Some(elf) = findings.attempt(file.elf.clone())
            && elf.arch() != Some(arch)
            && (runs_on_the_node(file, &elf) || merged.is_run_by_handler(file.path))
        {
            let (path, machine) = (file.path, elf.machine_name());
            let finding = error!("{path} is built for {machine}, and the image is for {arch}")
                .hint(
                    "write `{arch}` in the source's address or path, or narrow the recipe's `arch`",
                );
            findings.add(merged.blame(&file.node.origin, finding));
        }
    }
    Ok(())
}

/// BPF objects, firmware and the boot code of guests are ELF files too.
fn runs_on_the_node(file: &ElfFile<'_>, elf: &Elf) -> bool {
    let name = file.path.name();
    let lies_in = |folder| file.path.parts().any(|part| part == folder);
    let is_data = elf.machine == object::elf::EM_BPF.0
        || lies_in("firmware")
        || lies_in("share") && elf.arch().is_none();
    let is_library = name.ends_with(".so") || name.contains(".so.");
    let is_run = file.node.mode.is_executable() || is_library || file.path.is_command();
    !is_data && (elf.is_loadable && is_run || name.ends_with(".ko"))
}

pub fn missing_interpreter(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    for file in &merged.elves {
        if let Some(elf) = findings.attempt(file.elf.clone())
            && elf.arch() == Some(merged.base.arch)
            && let Some(loader) = &elf.interpreter
            && let Some(fault) = cannot_run(merged, loader, findings)
        {
            let finding = error!(
                "{} needs the dynamic loader {loader}, which {fault}",
                file.path
            )
            .hint("use a build for the base's C library, or a static one");
            findings.add(merged.blame(&file.node.origin, finding));
        }
    }
    for (path, node) in merged.tree().iter() {
        if let Some(content) = node.content()
            && content.magic().starts_with(b"#!")
            && node.mode.is_executable()
            && node.origin != Origin::Wiring
            && !is_inert(path)
        {
            check_script(merged, path, node, &first_line(content)?, findings);
        }
    }
    Ok(())
}

/// What follows `#!`, as far as the kernel reads.
fn first_line(content: &Content) -> Result<String> {
    let mut start = Vec::new();
    content.reader().take(256).read_to_end(&mut start)?;
    let line = start.into_iter().skip(2).take_while(|&byte| byte != b'\n');
    Ok(String::from_utf8_lossy(&line.collect::<Vec<_>>()).into_owned())
}

fn check_script(
    merged: &Merged<'_>,
    path: &ImagePath,
    node: &Node,
    line: &str,
    findings: &mut Findings,
) {
    let mut words = line.split([' ', '\t']).filter(|word| !word.is_empty());
    let program = match words.next() {
        Some("/usr/bin/env" | "/bin/env") => {
            words.find(|it| !it.starts_with('-') && !it.contains('='))
        }
        other => other,
    };
    let finding = match program {
        Some(program) if program.ends_with('\r') => {
            error!("the script {path} has Windows line ends, so its `#!` line names no program")
                .hint("save it with Unix line ends")
        }
        // Every node with systemd has one, even where `rootfs` holds only a part of the node.
        None | Some("/bin/sh" | "sh") => return,
        Some(program) => match cannot_run(merged, program, findings) {
            Some(fault) => error!("the script {path} needs {program}, which {fault}").hint(
                "add a source that has the interpreter, or leave the script out with `files`",
            ),
            None => return,
        },
    };
    let finding = merged.blame(&node.origin, finding);
    match merged.is_package(&node.origin) && !merged.is_run_by_handler(path) {
        true => findings.warn(finding),
        false => findings.add(finding),
    }
}

/// What is certainly wrong with an interpreter, given by its path or as a command's name.
fn cannot_run(merged: &Merged<'_>, program: &str, findings: &mut Findings) -> Option<&'static str> {
    let found = match program.contains('/') {
        true => follow(&ImagePath::root(), program, |path| merged.entry(path))
            .and_then(|real| Ok((merged.entry(&real)? == Entry::File).then_some(real))),
        false => merged.command(program),
    };
    let found = findings.attempt(found)?;
    if let Some(node) = found.as_ref().and_then(|real| merged.tree().get(real)) {
        return (!node.mode.is_executable()).then_some("is not executable");
    }
    if let Some(why) = merged.blind_spot() {
        findings.skip(why);
        return None;
    }
    (found.is_none()).then_some("neither the image nor the base has")
}
