//! Keeps `docs/commands.md` the same as the command line.

use clap::{Arg, Command, CommandFactory};

const HEAD: &str = "\
# Commands

<!-- Generated from src/cli/. `NODEGRAFT_BLESS=1 cargo test` rewrites it. -->

Results go to stdout, progress and messages to stderr. The exit status is 0, 1 for a failure, or 2 for a wrong
command line. With `--json`, a failure that has no other result prints `{\"error\": …}`.
`SOURCE_DATE_EPOCH` sets every time in an output; without it they are 0.
";

fn row(argument: &Arg) -> String {
    let short = argument
        .get_short()
        .filter(|_| argument.get_long().is_some());
    let short = short
        .map(|letter| format!("-{letter}, "))
        .unwrap_or_default();
    let mut help = argument
        .get_long_help()
        .or(argument.get_help())
        .unwrap()
        .to_string();
    if let ([default], true) = (
        argument.get_default_values(),
        argument.get_action().takes_values(),
    ) {
        help += &format!(" [default: {}]", default.to_string_lossy());
    }
    if let Some(variable) = argument.get_env() {
        help += &format!(" [variable: {}]", variable.to_string_lossy());
    }
    format!(
        "| `{short}{argument}` | {} |\n",
        help.replace('\n', " ").replace('|', "\\|")
    )
}

fn table(command: &Command) -> String {
    let is_own = |argument: &&Arg| {
        !argument.is_hide_set() && !["help", "version"].contains(&argument.get_id().as_str())
    };
    let rows: String = command.get_arguments().filter(is_own).map(row).collect();
    if rows.is_empty() {
        rows
    } else {
        format!("\n| argument | meaning |\n|---|---|\n{rows}")
    }
}

#[test]
fn the_reference_is_current() {
    let mut root = super::Cli::command();
    let commands = super::man::leaves(&root, "nodegraft");
    root.build();
    let mut text = format!("{HEAD}\n## Options of every command\n{}", table(&root));
    for mut command in commands {
        let usage = command.render_usage().to_string();
        let about = command
            .get_long_about()
            .or(command.get_about())
            .unwrap()
            .to_string();
        let name = command
            .get_bin_name()
            .unwrap()
            .trim_start_matches("nodegraft ");
        let (usage, about) = (
            usage.trim_start_matches("Usage: "),
            about.trim_end_matches('.'),
        );
        text += &format!("\n## {name}\n\n`{usage}`\n\n{about}.\n{}", table(&command));
    }
    crate::support::generated::assert_current("docs/commands.md", &text);
}
