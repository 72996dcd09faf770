//! `nodegraft cache`

use std::time::Duration;

use super::Context;
use super::context::parse_size;
use crate::image::store::{Overview, Retention};
use crate::support::error::Result;
use crate::support::text::size;

const DEFAULT_DAYS: u32 = 30;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show where the cache is, and its size
    #[command(visible_aliases = ["size", "show"])]
    Info,
    /// Remove what has not been used for 30 days, or what the options say
    Prune {
        /// Remove what has not been used for this many days
        #[arg(long, value_name = "DAYS")]
        older_than: Option<u32>,

        /// Remove what was used least recently until the rest fits, such as in 2GiB
        #[arg(long, value_name = "SIZE", value_parser = parse_size)]
        max_size: Option<u64>,

        /// Remove everything
        #[arg(long, conflicts_with_all = ["older_than", "max_size"])]
        all: bool,
    },
}

pub fn run(args: Args, cli: &Context) -> Result<()> {
    let store = cli.open_store()?;
    let Some(Action::Prune {
        older_than,
        max_size,
        all,
    }) = args.action
    else {
        let overview = store.overview()?;
        return cli.result(&overview, || describe(&overview));
    };
    let days = if all {
        Some(0)
    } else {
        older_than.or(max_size.is_none().then_some(DEFAULT_DAYS))
    };
    let keep = Retention {
        used_within: days.map_or(Duration::MAX, |days| Duration::from_hours(24) * days),
        size: max_size.unwrap_or(u64::MAX),
    };
    let removed = store.prune(&keep, || {
        cli.progress()
            .note("waiting for other runs that use the cache")
    })?;
    let overview = store.overview()?;
    cli.result(
        &serde_json::json!({"removed": removed, "cache": overview}),
        || {
            format!(
                "Removed {} entries, {}\n{}",
                removed.entries,
                size(removed.size),
                describe(&overview)
            )
        },
    )
}

fn describe(
    Overview {
        directory,
        size: total,
        downloads,
        prepared,
    }: &Overview,
) -> String {
    format!(
        "{} holds {}\n  downloads: {} in {} files\n  prepared sources: {}\n",
        directory.display(),
        size(*total),
        size(downloads.size),
        downloads.entries,
        size(prepared.size)
    )
}
