//! `nodegraft check`

use std::path::{Path, PathBuf};

use super::context::parse_argument;
use super::{Context, selection};
use crate::build::check::{self, Outcome};
use crate::build::pipeline::{self, Plan};
use crate::support::arch::Arch;
use crate::support::digest::Sha256;
use crate::support::error::Result;
use crate::support::names::ExtensionName;
use crate::support::progress::require_no_warning;

#[derive(clap::Args)]
pub struct Args {
    /// The recipes to check, as the pools of one cluster [default: the project's, or the only one here]
    #[arg(value_name = "RECIPE")]
    recipes: Vec<PathBuf>,

    /// Check only this architecture; repeatable [default: all of the recipe's]
    #[arg(long, value_name = "A", value_delimiter = ',', value_parser = parse_argument::<Arch>)]
    arch: Vec<Arch>,

    /// Fail on any warning that the recipe does not waive
    #[arg(long)]
    strict: bool,
}

#[derive(serde::Serialize)]
struct Report<'a> {
    name: &'a ExtensionName,
    recipe: &'a Path,
    /// The digest by which a provenance names the recipe.
    sha256: Sha256,
    ok: bool,
    checks: Vec<Outcome>,
}

pub fn run(args: Args, cli: &Context) -> Result<()> {
    let files = selection::recipes(&args.recipes, None, cli)?;
    let progress = cli.progress();
    let plans = cli.with_light_session(|session| {
        let loaded = files
            .iter()
            .map(|file| (&*file.path, Plan::load(file, &args.arch, session)));
        selection::all_or_failures(loaded)
    })?;
    pipeline::require_compatible(&plans, progress)?;
    let has_common_warning = progress.warnings() > 0;
    let (mut reports, mut verdicts) = (Vec::new(), Vec::new());
    for (file, plan) in files.iter().zip(&plans) {
        let checks = plan.check()?;
        check::warnings(&checks).for_each(|warning| progress.warn(warning));
        let has_warning = has_common_warning || check::warnings(&checks).next().is_some();
        let verdict = check::verdict(&checks);
        reports.push(Report {
            name: &plan.recipe.name,
            recipe: &file.path,
            sha256: plan.recipe.digest,
            ok: verdict.is_ok() && !(args.strict && has_warning),
            checks,
        });
        verdicts.push((&*file.path, verdict));
    }
    let text = || String::from_iter(reports.iter().map(|report| describe(report, cli)));
    if let ([_], [report]) = (&*args.recipes, &*reports) {
        cli.result(report, text)?;
    } else {
        let ok = reports.iter().all(|report| report.ok);
        cli.result(&serde_json::json!({"ok": ok, "recipes": reports}), text)?;
    }
    selection::all_or_failures(verdicts.into_iter())?;
    if args.strict {
        require_no_warning(progress)?;
    }
    Ok(())
}

fn describe(report: &Report<'_>, cli: &Context) -> String {
    if !report.ok {
        return String::new();
    }
    let mut text = format!("{} is valid\n", report.recipe.display());
    if cli.is_verbose() {
        for Outcome { check, status, .. } in &report.checks {
            text += &format!("  {status:11}  {check}\n");
        }
    }
    text
}
