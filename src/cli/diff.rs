//! `nodegraft diff`

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Value, json};

use super::inspect::table;
use super::markdown::{self, Block, Table};
use super::selection::{self, Outputs};
use super::{Context, subject};
use crate::extension::audit::{self, Change, ChangeKind, Diff, Subject};
use crate::support::digest::Sha256;
use crate::support::error::{Result, error};
use crate::support::names::ExtensionName;
use crate::support::text;

/// How many digits of a file's digest are shown.
const SHORT_DIGEST: usize = 12;

#[derive(clap::Args)]
pub struct Args {
    /// The older output directory, directory of them, .raw file or registry reference
    #[arg(value_name = "X")]
    old: PathBuf,

    /// The newer one [default: the project's outputs]
    #[arg(value_name = "Y")]
    new: Option<PathBuf>,

    /// Print the differences as Markdown, for the body of a pull request
    #[arg(long)]
    markdown: bool,
}

/// One pool of two sets. A pool that only one side has is added or removed, and has no `diff`.
#[derive(Serialize)]
struct PoolDiff {
    name: ExtensionName,
    /// `None` if the pool is the same on both sides.
    change: Option<ChangeKind>,
    #[serde(flatten)]
    diff: Option<Diff>,
}

pub fn run(args: Args, cli: &Context) -> Result<()> {
    let old = selection::outputs(std::slice::from_ref(&args.old), cli)?;
    let new = selection::outputs(args.new.as_slice(), cli)?;
    if let (Some(path), false) = (&args.new, old.is_set || new.is_set) {
        let open = |path| subject::open(path, true, cli);
        let diff = audit::diff(&open(&args.old)?, &open(path)?)?;
        return cli.result(&diff, || {
            if args.markdown {
                markdown::render(&blocks(&diff))
            } else {
                describe(&diff)
            }
        });
    }
    let pools = diff_pools(&old, &new, cli)?;
    let identical = pools.iter().all(|pool| pool.change.is_none());
    cli.result(&json!({"identical": identical, "outputs": pools}), || {
        if args.markdown {
            markdown::render(&Vec::from_iter(pools.iter().flat_map(pool_blocks)))
        } else {
            Vec::from_iter(pools.iter().map(describe_pool)).join("\n")
        }
    })
}

/// Pairs the pools by name. One output is compared with its namesake in a set, and with no other pool.
fn diff_pools(old: &Outputs, new: &Outputs, cli: &Context) -> Result<Vec<PoolDiff>> {
    let mut pairs = BTreeMap::<_, [Option<Subject>; 2]>::new();
    for (side, outputs) in [old, new].into_iter().enumerate() {
        for path in &outputs.paths {
            let (name, pool) = open_pool(path, cli)?;
            if pairs.entry(name.clone()).or_default()[side]
                .replace(pool)
                .is_some()
            {
                return Err(
                    error!("{} is a second output named `{name}`", path.display())
                        .hint("move it away, or compare one pair of outputs at a time"),
                );
            }
        }
    }
    let mut pools = Vec::new();
    for (name, pair) in pairs {
        let (change, diff) = match pair {
            [Some(old), Some(new)] => {
                let diff = audit::diff(&old, &new)?;
                ((!diff.identical).then_some(ChangeKind::Changed), Some(diff))
            }
            [None, _] if old.is_set => (Some(ChangeKind::Added), None),
            [_, None] if new.is_set => (Some(ChangeKind::Removed), None),
            _ => continue,
        };
        pools.push(PoolDiff { name, change, diff });
    }
    Ok(pools)
}

fn open_pool(path: &Path, cli: &Context) -> Result<(ExtensionName, Subject)> {
    let pool = subject::open(path, true, cli)?;
    let manifest = pool.manifest().ok_or_else(|| {
        error!(
            "nodegraft did not build {}, so it is no pool",
            path.display()
        )
        .hint("name one output on each side")
    })?;
    Ok((manifest.name.clone(), pool))
}

fn describe_pool(PoolDiff { name, change, diff }: &PoolDiff) -> String {
    match (change, diff) {
        (None, _) => format!("{name}: no differences\n"),
        (Some(_), Some(diff)) => format!("{name}: changed\n\n{}", describe(diff)),
        (Some(ChangeKind::Added), None) => format!("{name}: added\n"),
        (Some(_), None) => format!("{name}: removed\n"),
    }
}

fn describe(diff: &Diff) -> String {
    if diff.identical {
        return "No differences\n".to_owned();
    }
    let describe_part = |(title, changes): (String, &[Change])| {
        let rows: Vec<_> = changes.iter().map(row).collect();
        format!("{title}\n{}", table("  ", &rows))
    };
    Vec::from_iter(parts(diff).map(describe_part)).join("\n")
}

/// Each section that has changes, with its title. That of the files is divided by architecture.
fn parts(diff: &Diff) -> impl Iterator<Item = (String, &[Change])> {
    diff.sections().into_iter().flat_map(|(section, changes)| {
        changes
            .chunk_by(|a, b| a.arch == b.arch)
            .map(move |changes| {
                let arch = changes.first().and_then(|change| change.arch);
                let arch = arch.map(|arch| format!(" for {arch}")).unwrap_or_default();
                (format!("{section}{arch}"), changes)
            })
    })
}

fn pool_blocks(PoolDiff { name, change, diff }: &PoolDiff) -> Vec<Block> {
    let text = |text: &str| vec![Block::Markup(text.to_owned())];
    let mut all = text(&format!("### {name}"));
    all.extend(match (change, diff) {
        (_, Some(diff)) => blocks(diff),
        (Some(ChangeKind::Added), None) => text("This pool is new."),
        (_, None) => text("This pool is removed."),
    });
    all
}

fn blocks(diff: &Diff) -> Vec<Block> {
    if diff.identical {
        return vec![Block::Markup("No differences.".to_owned())];
    }
    let cell = |value: &Option<Value>| {
        let shown = value.as_ref().map(show);
        shown.map(with_short_digest).unwrap_or_default()
    };
    let row = |change: &Change| [change.name.clone(), cell(&change.from), cell(&change.to)];
    let block = |(title, changes): (String, &[Change])| {
        let rows = changes.iter().map(row).collect();
        Block::Table(Table { title, rows })
    };
    parts(diff).map(block).collect()
}

/// A source's input ends with its whole digest, which would crowd its version out of a table.
fn with_short_digest(text: String) -> String {
    match text.rsplit_once(" sha256:") {
        Some((origin, digest)) if digest.parse::<Sha256>().is_ok() => {
            format!("{origin} {digest:.SHORT_DIGEST$}")
        }
        _ => text,
    }
}

fn row(change: &Change) -> Vec<String> {
    let sign = match change.change {
        ChangeKind::Added => '+',
        ChangeKind::Removed => '-',
        ChangeKind::Changed => '~',
    };
    let values: Vec<_> = change.from.iter().chain(&change.to).map(show).collect();
    vec![format!("{sign} {}", change.name), values.join(" -> ")]
}

fn show(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => format!("[{}]", text::list(items.iter().map(show))),
        Value::Object(_) => show_file(value).unwrap_or_else(|| value.to_string()),
        _ => value.to_string(),
    }
}

fn show_file(file: &Value) -> Option<String> {
    let field = |key| file.get(key)?.as_str();
    Some(match field("type")? {
        "file" if field("sha256").is_none() => format!("{} (hidden)", field("mode")?),
        "file" => {
            let size = text::size(file.get("size")?.as_u64()?);
            let digest = field("sha256")?.get(..SHORT_DIGEST)?;
            format!("{} {size} {digest}", field("mode")?)
        }
        "symlink" => format!("link to {}", field("target")?),
        kind => format!("{} {kind}", field("mode")?),
    })
}
