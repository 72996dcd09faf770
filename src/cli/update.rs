//! `nodegraft outdated` and `nodegraft update`

use std::path::PathBuf;

use serde_json::json;

use super::context::parse_argument;
use super::inspect::table;
use super::{Context, selection};
use crate::build::update::{self, Mode, Outcome, Report, Scope, VersionChange};
use crate::support::arch::Arch;
use crate::support::error::Result;
use crate::support::names::SourceName;
use crate::support::text;

#[derive(clap::Args)]
pub struct Args {
    /// The recipes [default: the project's, or the only one here]
    #[arg(value_name = "RECIPE")]
    recipes: Vec<PathBuf>,

    /// Only this source; repeatable [default: all of them]
    #[arg(long, value_name = "NAME", value_parser = parse_argument::<SourceName>)]
    source: Vec<SourceName>,

    /// Consider prereleases too
    #[arg(long)]
    prerelease: bool,

    /// The lock, which several recipes may share [default: the project's, or RECIPE with the ending .lock]
    #[arg(long, value_name = "FILE")]
    lock: Option<PathBuf>,
}

pub fn run(args: Args, mode: Mode, cli: &Context) -> Result<()> {
    let named = selection::recipes(&args.recipes, args.lock.as_deref(), cli)?;
    let others = selection::neighbours(&args.recipes, args.lock.as_deref(), cli)?;
    let scope = Scope {
        sources: args.source,
        takes_prereleases: args.prerelease,
    };
    let Outcome { reports, written } = cli.with_session(false, |session| {
        update::run(&named, &others, &scope, mode, session)
    })?;
    let is_outdated = reports.iter().any(|report| !report.changes.is_empty());
    let result = json!({"outdated": is_outdated, "recipes": reports, "written": written});
    cli.result(&result, || {
        let last_line = if !written.is_empty() {
            format!(
                "Wrote {}\n",
                text::list(written.iter().map(|path| path.display()))
            )
        } else if is_outdated {
            "`nodegraft update` makes these changes\n".to_owned()
        } else {
            "Nothing to update\n".to_owned()
        };
        reports.iter().map(describe).chain([last_line]).collect()
    })
}

fn describe(report: &Report) -> String {
    let mut rows = Vec::new();
    if let (Some(old), Some(new)) = (&report.old_version, &report.new_version)
        && old != new
    {
        rows.push(vec!["version".to_owned(), format!("{old} -> {new}")]);
    }
    let changes = report.changes.iter();
    rows.extend(changes.map(|change| change_row(change, &report.architectures)));
    let mut notes = Vec::new();
    for held in &report.held {
        let name = subject(&held.source, held.package.as_deref());
        notes.push(format!(
            "{name} {} is not taken: {}",
            held.newest, held.reason
        ));
    }
    for known in &report.advisories {
        let state = if known.fixed {
            "fixed by the update".to_owned()
        } else {
            format!("NOT fixed, which takes {}", known.fixed_in)
        };
        let (id, source, version) = (known.id, &known.source, &known.version);
        notes.push(format!(
            "{source} {version} has {id} ({state}): {}",
            known.effect
        ));
    }
    for source in &report.unchecked {
        notes.push(format!(
            "{source} is not checked: it has no list of versions"
        ));
    }
    if rows.is_empty() && notes.is_empty() {
        return String::new();
    }
    let notes: Vec<_> = notes.into_iter().map(|note| vec![note]).collect();
    let (name, path) = (&report.name, report.recipe.display());
    format!(
        "{name} ({path})\n{}{}\n",
        table("  ", &rows),
        table("  ", &notes)
    )
}

fn subject(source: &SourceName, package: Option<&str>) -> String {
    match package {
        Some(package) => format!("{source}: {package}"),
        None => source.to_string(),
    }
}

/// The row names the change's architectures unless they are `all`.
pub(super) fn change_row(change: &VersionChange, all: &[Arch]) -> Vec<String> {
    let versions = match (&change.from, &change.to) {
        (Some(from), Some(to)) => format!("{from} -> {to}"),
        (Some(from), None) => format!("{from}, removed"),
        (None, to) => format!("{}, added", to.as_deref().unwrap_or_default()),
    };
    let mut remarks = Vec::new();
    if change.security {
        remarks.push("security fix".to_owned());
    }
    if change.architectures != all {
        remarks.push(format!("for {}", text::list(&change.architectures)));
    }
    let name = subject(&change.source, change.package.as_deref());
    vec![name, versions, text::list(remarks)]
}
