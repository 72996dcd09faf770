//! `nodegraft bundle`

use std::path::PathBuf;

use super::Context;
use super::build::{Inputs, source_date_epoch};
use crate::build::bundle;
use crate::support::error::Result;
use crate::support::text;

#[derive(clap::Args)]
pub struct Args {
    /// The recipes to bundle [default: the project's, or the only one here]
    #[arg(value_name = "RECIPE")]
    recipes: Vec<PathBuf>,

    /// The bundle to write
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,

    #[command(flatten)]
    inputs: Inputs,
}

pub fn run(args: Args, cli: &Context) -> Result<()> {
    let epoch = source_date_epoch()?.unwrap_or(0);
    let packed = cli.with_session(args.inputs.offline, |session| {
        let plans = args.inputs.load(&args.recipes, session, cli)?;
        bundle::pack(plans, &args.inputs.policy(), epoch, &args.output, session)
    })?;
    cli.result(&packed, || {
        let path = args.output.to_string_lossy();
        format!(
            "Bundled {} in {path}\n  inputs: {}, {}, sha256:{}\nNext: nodegraft build --bundle {}\n",
            text::list(&packed.recipes),
            packed.inputs,
            text::size(packed.size),
            packed.sha256,
            text::shell_word(&path)
        )
    })
}
