//! `nodegraft lock`

use std::path::PathBuf;

use super::Context;
use super::context::parse_argument;
use crate::build::lock::{Key, Pin};
use crate::build::pipeline::{self, LockPolicy, Locks, Plan, Update};
use crate::support::arch::Arch;
use crate::support::error::Result;
use crate::support::names::SourceName;
use crate::support::progress::Silent;
use crate::support::text;

#[derive(clap::Args)]
pub struct Args {
    /// The recipe to lock
    recipe: PathBuf,

    /// Resolve these sources again, or all of them if none is named
    #[arg(long, value_name = "SOURCE", num_args = 0.., value_parser = parse_argument::<SourceName>)]
    update: Option<Vec<SourceName>>,

    /// Require only this architecture; repeatable [default: all of the recipe's]
    #[arg(long, value_name = "A", value_delimiter = ',', value_parser = parse_argument::<Arch>)]
    arch: Vec<Arch>,

    /// The lock, which several recipes may share [default: RECIPE with the ending .lock]
    #[arg(long, value_name = "FILE")]
    lock: Option<PathBuf>,

    /// Use only the cache and mirror directories
    #[arg(long)]
    offline: bool,
}

pub fn run(args: Args, cli: &Context) -> Result<()> {
    let update = match args.update {
        None => Update::Nothing,
        Some(names) if names.is_empty() => Update::Everything,
        Some(names) => Update::Sources(names),
    };
    let lock = pipeline::lock_path(&args.recipe, args.lock.as_deref());
    cli.with_session(args.offline, |session| {
        let mut plan = Plan::load(&args.recipe, &args.arch, args.lock.as_deref(), session)?;
        pipeline::require_sound(std::slice::from_ref(&plan), session.progress)?;
        let mut locks = Locks::new(LockPolicy::Resolve(update));
        let resolution = plan.resolve(&mut locks, session)?;
        let changed = locks.commit(None, &Silent, || Ok(()))?;
        let describe = |(key, pin): (&Key, &Pin)| {
            serde_json::json!({"name": key.source, "arch": key.arch, "version": pin.version, "files": pin.files})
        };
        let sources: Vec<_> = resolution.pins.iter().map(describe).collect();
        let path = lock.display().to_string();
        cli.result(&serde_json::json!({"lock": path, "changed": changed, "sources": sources}), || {
            let head = if changed { format!("Wrote {path}\n") } else { format!("{path} is up to date\n") };
            [head].into_iter().chain(resolution.pins.iter().map(line)).collect()
        })
    })
}

fn line((key, pin): (&Key, &Pin)) -> String {
    let version = pin
        .version
        .as_ref()
        .map(|version| format!(" {version}"))
        .unwrap_or_default();
    let size = text::size(
        pin.files
            .iter()
            .fold(0, |sum, file| file.size.saturating_add(sum)),
    );
    let files = match &*pin.files {
        [only] => only.name(),
        files => format!("{} files", files.len()),
    };
    format!(
        "  {}{version} for {}: {files}, {size}\n",
        key.source, key.arch
    )
}
