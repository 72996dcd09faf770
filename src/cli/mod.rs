//! Arguments, progress and printing. No other module prints.

mod console;
mod context;
mod render;

use std::process::ExitCode;

use clap::Parser;
pub use context::Context;

/// Adds container runtimes to Kubernetes nodes that have a read-only root.
///
/// One YAML recipe goes in. Out come a verified, reproducible systemd system extension and an OCI
/// overlay image, wired into containerd, with the RuntimeClasses and node labels to match.
#[derive(Parser)]
#[command(name = "nodegraft", version, max_term_width = 100)]
struct Cli {
    #[command(flatten)]
    options: context::Options,
}

/// Runs the `nodegraft` command with this process's arguments.
pub fn run() -> ExitCode {
    let cli = Cli::parse();
    let context = Context::new(cli.options);
    match context.start_threads() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            context.report_failure(&error);
            ExitCode::FAILURE
        }
    }
}
