//! `nodegraft diff`

use std::path::PathBuf;

use serde_json::Value;

use super::inspect::table;
use super::{Context, subject};
use crate::extension::audit::{self, Change, ChangeKind, Diff};
use crate::support::error::Result;
use crate::support::text;

/// How many digits of a file's digest are shown.
const SHORT_DIGEST: usize = 12;

#[derive(clap::Args)]
pub struct Args {
    /// The older output directory, .raw file or registry reference
    #[arg(value_name = "X")]
    old: PathBuf,

    /// The newer one
    #[arg(value_name = "Y")]
    new: PathBuf,
}

pub fn run(args: Args, cli: &Context) -> Result<()> {
    let old = subject::open(&args.old, true, cli)?;
    let new = subject::open(&args.new, true, cli)?;
    let diff = audit::diff(&old, &new)?;
    cli.result(&diff, || describe(&diff))
}

fn describe(diff: &Diff) -> String {
    if diff.identical {
        return "No differences\n".to_owned();
    }
    let mut parts = Vec::new();
    for (section, changes) in diff.sections() {
        for changes in changes.chunk_by(|a, b| a.arch == b.arch) {
            let arch = changes.first().and_then(|change| change.arch);
            let arch = arch.map(|arch| format!(" for {arch}")).unwrap_or_default();
            let rows: Vec<_> = changes.iter().map(row).collect();
            parts.push(format!("{section}{arch}\n{}", table("  ", &rows)));
        }
    }
    parts.join("\n")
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
        "file" => {
            let size = text::size(file.get("size")?.as_u64()?);
            let digest = field("sha256")?.get(..SHORT_DIGEST)?;
            format!("{} {size} {digest}", field("mode")?)
        }
        "symlink" => format!("link to {}", field("target")?),
        kind => format!("{} {kind}", field("mode")?),
    })
}
