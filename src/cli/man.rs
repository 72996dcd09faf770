//! One man page for all commands.

use clap::Command;
use clap_mangen::Man;

use crate::support::error::Result;

/// Each command that does something, by its whole name, without the options that all share.
pub fn leaves(parent: &Command, name: &str) -> Vec<Command> {
    let expand = |command: &Command| {
        let name = format!("{name} {}", command.get_name());
        if command.has_subcommands() {
            leaves(command, &name)
        } else {
            vec![command.clone().bin_name(name).disable_help_flag(true)]
        }
    };
    let shown = parent
        .get_subcommands()
        .filter(|command| !command.is_hide_set());
    shown.flat_map(expand).collect()
}

pub fn page(root: Command) -> Result<Vec<u8>> {
    let commands = leaves(&root, root.get_name());
    let mut page = Vec::new();
    let man = Man::new(root);
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_description_section(&mut page)?;
    man.render_options_section(&mut page)?;
    for command in commands {
        let title = command.get_bin_name().unwrap_or_default().to_uppercase();
        let (man, mut body) = (Man::new(command), Vec::new());
        man.render_synopsis_section(&mut body)?;
        man.render_description_section(&mut body)?;
        man.render_options_section(&mut body)?;
        page.extend(format!(".SH \"{title}\"\n").bytes());
        for line in String::from_utf8(body)?.lines() {
            page.extend(
                if line.starts_with(".SH") { ".PP" } else { line }
                    .bytes()
                    .chain([b'\n']),
            );
        }
    }
    page.extend(
        b".SH \"EXIT STATUS\"\n0 on success, 1 for a failure, 2 for a wrong command line.\n",
    );
    Ok(page)
}
