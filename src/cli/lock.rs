//! `nodegraft lock`

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::json;

use super::context::parse_argument;
use super::inspect::table;
use super::update::change_row;
use super::{Context, selection};
use crate::build::lock::{Key, Lock, Pin};
use crate::build::pipeline::{self, LockPolicy, Locks, Plan, Resolution, Update};
use crate::build::update::{VersionChange, changes, pins_of};
use crate::support::arch::Arch;
use crate::support::error::Result;
use crate::support::names::{ExtensionName, SourceName};
use crate::support::progress::Silent;
use crate::support::{disk, text};

#[derive(clap::Args)]
pub struct Args {
    /// The recipes to lock [default: the project's, or the only one here]
    #[arg(value_name = "RECIPE")]
    recipes: Vec<PathBuf>,

    /// Resolve these sources again, or all of them if none is named
    #[arg(long, value_name = "SOURCE", num_args = 0.., value_parser = parse_argument::<SourceName>)]
    update: Option<Vec<SourceName>>,

    /// Require only this architecture; repeatable [default: all of the recipe's]
    #[arg(long, value_name = "A", value_delimiter = ',', value_parser = parse_argument::<Arch>)]
    arch: Vec<Arch>,

    /// The lock, which several recipes may share [default: the project's, or RECIPE with the ending .lock]
    #[arg(long, value_name = "FILE")]
    lock: Option<PathBuf>,

    /// Use only the cache and mirror directories
    #[arg(long)]
    offline: bool,
}

/// One recipe, as it is in its lock now.
struct Locked<'a> {
    name: ExtensionName,
    lock: &'a Path,
    resolution: Resolution,
    /// The list is empty for a recipe that the lock did not have.
    changes: Vec<VersionChange>,
}

pub fn run(args: Args, cli: &Context) -> Result<()> {
    let update = match args.update {
        None => Update::Nothing,
        Some(names) if names.is_empty() => Update::Everything,
        Some(names) => Update::Sources(names),
    };
    let files = selection::recipes(&args.recipes, args.lock.as_deref(), cli)?;
    let mut locks = Locks::new(LockPolicy::Resolve(update.clone()));
    let locked = cli.with_session(args.offline, |session| {
        let load = |file| Plan::load(file, &args.arch, session);
        let plans = files.iter().map(load).collect::<Result<Vec<_>>>()?;
        pipeline::require_sound(&plans, session.progress)?;
        update.require_known(plans.iter())?;
        let mut locked = Vec::new();
        for (file, mut plan) in files.iter().zip(plans) {
            let old = pins_of(Lock::read(&file.lock)?.as_ref(), &plan.recipe.name);
            let resolution = plan.resolve(&mut locks, session)?;
            let changes = (!old.is_empty()).then(|| changes(&old, &resolution.pins));
            locked.push(Locked {
                resolution,
                changes: changes.unwrap_or_default(),
                name: plan.recipe.name,
                lock: &file.lock,
            });
        }
        Ok(locked)
    })?;
    let mut dropped = BTreeSet::new();
    if let (Some(project), [], None) = (cli.project(), &*args.recipes, &args.lock) {
        dropped = locks.drop_other_recipes(&project.lock)?;
    }
    let written = locks.commit(None, &Silent, || Ok(()))?;
    for name in dropped {
        let note = format!("`{name}` is not in the project, and the lock no longer has it");
        cli.progress().note(&note);
    }
    let is_written = |lock: &Path| {
        let lock = disk::through_links(lock);
        written.iter().any(|path| disk::through_links(path) == lock)
    };
    let mut reports = locked.iter().map(|one| to_json(one, is_written(one.lock)));
    let report = match args.recipes.len() {
        1 => reports.next().unwrap_or_default(),
        _ => json!({"changed": !written.is_empty(), "recipes": Vec::from_iter(reports)}),
    };
    cli.result(&report, || describe(&locked, is_written))
}

fn to_json(locked: &Locked<'_>, changed: bool) -> serde_json::Value {
    let source = |(key, pin): (&Key, &Pin)| json!({"name": key.source, "arch": key.arch, "version": pin.version, "files": pin.files});
    json!({
        "name": locked.name,
        "lock": locked.lock.to_string_lossy(),
        "changed": changed,
        "changes": locked.changes,
        "sources": Vec::from_iter(locked.resolution.pins.iter().map(source)),
    })
}

/// A pin that recipes share is shown once.
fn describe(locked: &[Locked<'_>], is_written: impl Fn(&Path) -> bool) -> String {
    let mut pins_by_lock = BTreeMap::<_, BTreeMap<_, _>>::new();
    for one in locked {
        let pins = pins_by_lock.entry(one.lock).or_default();
        pins.extend(&one.resolution.pins);
    }
    let mut text = String::new();
    for (lock, pins) in pins_by_lock {
        text += &if is_written(lock) {
            format!("Wrote {}\n", lock.display())
        } else {
            format!("{} is up to date\n", lock.display())
        };
        let architectures = Vec::from_iter(BTreeSet::from_iter(pins.keys().map(|key| key.arch)));
        text.extend(pins.into_iter().map(line));
        let recipes = locked.iter().filter(|one| one.lock == lock);
        let changes = BTreeSet::from_iter(recipes.flat_map(|one| &one.changes));
        if !changes.is_empty() {
            let row = |change| change_row(change, &architectures);
            let rows: Vec<_> = changes.into_iter().map(row).collect();
            text += &format!("Changes\n{}", table("  ", &rows));
        }
    }
    text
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
