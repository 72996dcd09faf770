//! Whether the kernel can start the image's programs and scripts.

use std::io::Read;

use super::elf::Elf;
use super::merged::{ElfFile, is_inert};
use super::outcome::Severity;
use super::{Findings, Merged, hints};
use crate::image::archive::Codec;
use crate::image::tree::{Content, ImagePath, Mode, Origin, TreeNode};
use crate::support::error::{Error, Result, error};

pub fn not_a_program(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    const LOOK: &str = "see what the source really holds, and correct its address or path";
    for (path, node) in merged.tree().iter() {
        let is_run =
            node.mode.is_executable() && (path.is_command() || path.is_within("/usr/libexec"));
        let Some(magic) = node.content().filter(|_| is_run).map(Content::magic) else {
            continue;
        };
        let (what, hint) = match &magic {
            _ if Codec::of(&magic).is_some() || magic == *b"PK\x03\x04" => {
                ("compressed", "add `unpack: true` to its entry in `files`")
            }
            [b'<', b'!' | b'?' | b'h' | b'H', ..] => ("a web page", LOOK),
            [b'M', b'Z', ..] => ("a program for Windows", LOOK),
            b"\xcf\xfa\xed\xfe" | b"\xca\xfe\xba\xbe" => ("a program for macOS", LOOK),
            [0xef, 0xbb, 0xbf, b'#'] | [0xff, 0xfe, b'#', 0] => (
                "a script with a byte order mark",
                "save it as UTF-8 without one",
            ),
            b"vers" if starts_with(node, "version https://git-lfs") => {
                ("a Git LFS pointer", "run `git lfs pull` in the checkout")
            }
            _ => continue,
        };
        // A package may keep what it runs elsewhere in libexec.
        if path.is_command() || !merged.is_package(&node.origin) {
            let finding = error!("{path} is to be executable, but it is {what}").hint(hint);
            findings.add_for(path, merged.blame(&node.origin, finding));
        }
    }
    for file in merged.elves.iter().filter(|file| is_run(file)) {
        if let Err(cause) = &file.elf {
            let finding = cause
                .clone()
                .hint(format!("{LOOK}; or {}", hints::exclude(file.path)));
            findings.add_for(file.path, merged.blame(&file.node.origin, finding));
        }
    }
    Ok(())
}

fn starts_with(node: &TreeNode, text: &str) -> bool {
    let block = node.content().and_then(|content| content.block(0).ok());
    block.is_some_and(|block| block.starts_with(text.as_bytes()))
}

fn is_run(file: &ElfFile<'_>) -> bool {
    let name = file.path.name();
    let is_library = name.ends_with(".so") || name.contains(".so.");
    file.node.mode.is_executable() || is_library || file.path.is_command()
}

pub fn wrong_architecture(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    let arch = merged.base.arch;
    for file in &merged.elves {
        if let Some(elf) = findings.attempt(file.elf.clone())
            && elf.arch() != Some(arch)
            && (runs_on_the_node(merged, file, &elf) || merged.is_run_by_handler(file.path))
        {
            let (path, machine) = (file.path, elf.machine_name());
            let finding = error!("{path} is built for {machine}, and the image is for {arch}")
                .hint(
                    "write `{arch}` in the source's address or path, or narrow the recipe's `arch`",
                );
            findings.add_for(path, merged.blame(&file.node.origin, finding));
        }
    }
    Ok(())
}

/// BPF objects, firmware and the boot code of guests are ELF files too.
fn runs_on_the_node(merged: &Merged<'_>, file: &ElfFile<'_>, elf: &Elf) -> bool {
    let name = file.path.name();
    let lies_in = |directory| file.path.parts().any(|part| part == directory);
    let is_data = elf.machine == object::elf::EM_BPF.0
        || lies_in("firmware")
        || lies_in("share") && elf.arch().is_none();
    // A package may bring 32-bit helpers on purpose, as perf does.
    let is_helper =
        elf.arch().is_none() && !file.path.is_command() && merged.is_package(&file.node.origin);
    !is_data && !is_helper && (elf.is_loadable && is_run(file) || name.ends_with(".ko"))
}

pub fn missing_interpreter(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    for file in &merged.elves {
        if let Some(elf) = findings.attempt(file.elf.clone())
            && elf.arch() == Some(merged.base.arch)
            && let Some(loader) = &elf.interpreter
            && let Some(fault) = cannot_run(merged, loader, findings)
        {
            let finding = fault
                .context(format!("{} needs the dynamic loader {loader}", file.path))
                .replace_hint("use a build for the base's C library, or a static one");
            findings.add_for(file.path, merged.blame(&file.node.origin, finding));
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
    node: &TreeNode,
    line: &str,
    findings: &mut Findings,
) {
    let mut words = line.split([' ', '\t']).filter(|word| !word.is_empty());
    let program = match words.next() {
        Some("/usr/bin/env" | "/bin/env") => {
            words.find(|word| !word.starts_with('-') && !word.contains('='))
        }
        other => other,
    };
    let finding = match program {
        Some(program) if program.ends_with('\r') => {
            error!("the script {path} has Windows line ends, so its `#!` line names no program")
                .hint("save it with Unix line ends")
        }
        // Every node with systemd has `sh`, even where `rootfs` holds only a part of the node.
        None | Some("/bin/sh" | "sh") => return,
        Some(program) => match cannot_run(merged, program, findings) {
            Some(fault) => fault
                .context(format!("the script {path} needs {program}, and cannot run"))
                .hint(format!(
                    "add a source that has the interpreter, or {}",
                    hints::exclude(path)
                )),
            None => return,
        },
    };
    // A package's helper scripts may need what it only recommends.
    let severity = if merged.is_package(&node.origin) && !merged.is_run_by_handler(path) {
        Severity::Warning
    } else {
        Severity::Error
    };
    findings.add_as(severity, Some(path), merged.blame(&node.origin, finding));
}

/// What is certainly wrong with an interpreter, given by its path or as a command's name.
fn cannot_run(merged: &Merged<'_>, program: &str, findings: &mut Findings) -> Option<Error> {
    let found = findings.attempt(merged.program(program))?;
    if let Some(real) = &found
        && let Some(node) = merged.tree().get(real)
    {
        let fault = error!("{real} is not executable").hint(hints::mode(real, Mode::EXECUTABLE));
        return (!node.mode.is_executable()).then_some(fault);
    }
    let Some(why) = merged.blind_spot() else {
        return found
            .is_none()
            .then(|| error!("neither the image nor the base has it"));
    };
    let name = program.rsplit('/').next().unwrap_or(program);
    let is_usual = found.is_some() || name.starts_with("ld-linux") || name == "bash";
    // A root file system has many namesakes of an interpreter, such as /etc/perl and /usr/share/zsh.
    let could_be_it = |held: &ImagePath| {
        let is_in_root = ["/etc", "/usr", "/var"]
            .iter()
            .any(|top| held.is_within(top));
        held.is_command() || name.starts_with("ld-") || !is_in_root
    };
    let dropped = (!is_usual).then(|| merged.dropped(program, could_be_it));
    let fault = dropped.flatten();
    if fault.is_none() {
        findings.skip(why);
    }
    fault
}
