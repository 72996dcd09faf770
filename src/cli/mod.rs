//! Arguments, progress and printing. No other module prints.

mod build;
mod bundle;
mod cache;
mod check;
mod console;
mod context;
mod diff;
mod disk_image;
mod init;
mod inspect;
mod lock;
mod man;
mod markdown;
mod node;
mod publish;
mod pull;
mod push;
#[cfg(test)]
mod reference;
pub mod render;
mod rollout;
mod selection;
mod shipped;
mod subject;
mod update;
mod verify;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
pub use context::Context;

use crate::build::update::Mode;
use crate::extension::manifest::to_pretty_json;
use crate::support::error::Result;

/// Adds container runtimes to Kubernetes nodes that have a read-only root.
///
/// One YAML recipe goes in. Out come a verified, reproducible systemd system extension and an OCI
/// overlay image, wired into containerd, with the RuntimeClasses and node labels to match.
#[derive(Parser)]
#[command(name = "nodegraft", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: context::Options,
}

#[derive(Subcommand)]
enum Command {
    /// Write a working recipe: the shipped one of that name, or else one for gVisor
    Init(init::Args),
    /// Run every check that needs no download
    Check(check::Args),
    /// Resolve the recipes' remote sources, and write their lock
    Lock(lock::Args),
    /// Show what is newer than the recipes and their lock, and which advisories apply
    Outdated(update::Args),
    /// Move the recipes and their lock to what is newer
    Update(update::Args),
    /// Build the images, the RuntimeClasses and the node labels
    Build(build::Args),
    /// Write one file with the recipes, their locks and every input, for `build --bundle`
    Bundle(bundle::Args),
    /// Show what an output directory, an image or a bundle holds
    Inspect(inspect::Args),
    /// Install, prove or remove an extension, on a node or in an image being baked
    Node(node::Args),
    /// Check that outputs are whole, and who signed them
    Verify(verify::Args),
    /// Show what changes from one output, or set of pools, to another
    Diff(diff::Args),
    /// Send output directories to an OCI registry
    Push(push::Args),
    /// Fetch an output directory from an OCI registry
    Pull(pull::Args),
    /// Show the cache's size, or prune it
    Cache(cache::Args),
    /// Add outputs to a directory that nodes fetch from, with their provisioning files
    Publish(publish::Args),
    /// Write a copy of a disk image with extensions installed
    Bake(disk_image::BakeArgs),
    /// Boot a throw-away copy of a disk image, and prove its extensions
    Test(disk_image::TestArgs),
    /// Print the recipe's JSON Schema
    Schema,
    /// Print completions for a shell
    Completions {
        /// The shell to complete in
        shell: clap_complete::Shell,
    },
    /// Print the man page
    Man,
}

impl Command {
    /// A node must not take mirrors from the directory that its administrator happens to be in.
    fn uses_project(&self) -> bool {
        !matches!(
            self,
            Self::Node(_)
                | Self::Init(_)
                | Self::Cache(_)
                | Self::Schema
                | Self::Completions { .. }
                | Self::Man
        )
    }

    fn run(self, cli: &mut Context) -> Result<()> {
        if self.uses_project() {
            cli.find_project()?;
        }
        match self {
            Self::Init(args) => init::run(args, cli),
            Self::Check(args) => check::run(args, cli),
            Self::Lock(args) => lock::run(args, cli),
            Self::Outdated(args) => update::run(args, Mode::Preview, cli),
            Self::Update(args) => update::run(args, Mode::Write, cli),
            Self::Build(args) => build::run(args, cli),
            Self::Bundle(args) => bundle::run(args, cli),
            Self::Inspect(args) => inspect::run(args, cli),
            Self::Node(args) => node::run(args, cli),
            Self::Verify(args) => verify::run(args, cli),
            Self::Diff(args) => diff::run(args, cli),
            Self::Push(args) => push::run(args, cli),
            Self::Pull(args) => pull::run(args, cli),
            Self::Cache(args) => cache::run(args, cli),
            Self::Publish(args) => publish::run(args, cli),
            Self::Bake(args) => disk_image::bake(args, cli),
            Self::Test(args) => disk_image::test(args, cli),
            Self::Schema => cli.print(&to_pretty_json(&crate::recipe::json_schema())?),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "nodegraft", &mut script);
                cli.print(&script)
            }
            Self::Man => cli.print(&man::page(Cli::command())?),
        }
    }
}

/// Runs the `nodegraft` command with this process's arguments.
pub fn run() -> ExitCode {
    crate::support::allocator::return_large_buffers();
    let Cli { command, options } = Cli::parse();
    let mut context = Context::new(options);
    match context
        .start_threads()
        .and_then(|()| command.run(&mut context))
    {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            context.report_failure(&error);
            ExitCode::FAILURE
        }
    }
}
