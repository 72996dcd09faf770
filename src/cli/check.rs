//! `nodegraft check`

use std::path::PathBuf;

use super::Context;
use super::context::parse_argument;
use crate::build::check;
use crate::build::pipeline::Plan;
use crate::support::arch::Arch;
use crate::support::error::Result;
use crate::support::progress::require_no_warning;

#[derive(clap::Args)]
pub struct Args {
    /// The recipe to check
    recipe: PathBuf,

    /// Check only this architecture; repeatable [default: all of the recipe's]
    #[arg(long, value_name = "A", value_delimiter = ',', value_parser = parse_argument::<Arch>)]
    arch: Vec<Arch>,

    /// Fail on any warning that the recipe does not waive
    #[arg(long)]
    strict: bool,
}

pub fn run(args: Args, cli: &Context) -> Result<()> {
    let plan =
        cli.with_light_session(|session| Plan::load(&args.recipe, &args.arch, None, session))?;
    let checks = plan.check()?;
    check::warnings(&checks).for_each(|warning| cli.progress().warn(warning));
    let mut verdict = check::verdict(&checks);
    if args.strict {
        verdict = verdict.and_then(|()| require_no_warning(cli.progress()));
    }
    let report =
        serde_json::json!({"name": plan.recipe.name, "ok": verdict.is_ok(), "checks": checks});
    cli.result(&report, || match verdict {
        Ok(()) => format!("{} is valid\n", args.recipe.display()),
        Err(_) => String::new(),
    })?;
    verdict
}
