//! `nodegraft bundle`

use std::path::PathBuf;

use super::Context;
use super::build::{Inputs, source_date_epoch};
use crate::build::bundle::{self, PackOptions};
use crate::remote::sign::PrivateKey;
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

    /// Sign the bundle, and the outputs that it builds, with this cosign key (its password in COSIGN_PASSWORD) or PEM key
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,

    /// Carry this static nodegraft along, which `tar -xf BUNDLE nodegraft` gets out
    #[arg(long, value_name = "FILE")]
    with_binary: Option<PathBuf>,

    #[command(flatten)]
    inputs: Inputs,
}

pub fn run(args: Args, cli: &Context) -> Result<()> {
    let key = args.key.as_deref().map(PrivateKey::load).transpose()?;
    let options = PackOptions {
        path: &args.output,
        lock: args.inputs.policy(),
        epoch: source_date_epoch()?.unwrap_or(0),
        key: key.as_ref(),
        binary: args.with_binary.as_deref(),
    };
    let packed = cli.with_session(args.inputs.offline, |session| {
        let plans = args.inputs.load(&args.recipes, session, cli)?;
        bundle::pack(plans, &options, session)
    })?;
    cli.result(&packed, || {
        let path = args.output.to_string_lossy();
        let mut lines = vec![
            format!("Bundled {} in {path}", text::list(&packed.recipes)),
            format!(
                "  inputs: {}, {}, sha256:{}",
                packed.inputs,
                text::size(packed.size),
                packed.sha256
            ),
        ];
        lines.extend(
            packed
                .binary
                .map(|arch| format!("  with nodegraft for {arch}")),
        );
        lines.extend(
            packed
                .key
                .map(|key| format!("  signed by your key, sha256:{key}")),
        );
        let next = format!(
            "Next: nodegraft build --bundle {}\n",
            text::shell_word(&path)
        );
        lines.join("\n") + "\n" + &next
    })
}
