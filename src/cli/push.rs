//! `nodegraft push`

use std::fmt::Write;
use std::path::PathBuf;

use super::Context;
use crate::deliver::transport::{self, Pushed};
use crate::extension::audit;
use crate::remote::registry::Reference;
use crate::support::error::Result;
use crate::support::text;

#[derive(clap::Args)]
pub struct Args {
    /// An output directory, such as output/NAME
    #[arg(value_name = "DIR")]
    directory: PathBuf,

    /// HOST/REPOSITORY[:TAG]; the tag is the recipe's version unless one is given
    // Read later, since clap would repeat a bad one, password and all.
    #[arg(value_name = "REF")]
    reference: String,

    /// Move a version's tag to another image, or drop an architecture from a tag
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args, cli: &Context) -> Result<()> {
    let reference: Reference = args.reference.parse()?;
    audit::check_directory(&args.directory, None, None)?;
    let pushed = cli.with_light_session(|session| {
        transport::push(
            &args.directory,
            &reference,
            args.force,
            session.registry,
            session.progress,
        )
    })?;
    cli.result(&pushed, || summarize(&pushed))
}

fn summarize(pushed: &Pushed) -> String {
    let mut text = format!("Pushed {}@{}\n", pushed.reference, pushed.digest);
    let _ = match (pushed.files_sent, text::size(pushed.bytes_sent)) {
        (0, _) => writeln!(text, "  the registry had every file already"),
        (1, size) => writeln!(text, "  sent 1 file, {size}"),
        (count, size) => writeln!(text, "  sent {count} files, {size}"),
    };
    if pushed.attachments > 0 {
        let _ = writeln!(
            text,
            "  signatures and attestations for cosign: {}",
            pushed.attachments
        );
    }
    let _ = writeln!(text, "  directory: {}", pushed.directory);
    for (arch, reference) in &pushed.sysexts {
        let _ = writeln!(text, "  {arch} sysext: {reference}");
    }
    for (arch, reference) in &pushed.kairos {
        let _ = writeln!(
            text,
            "  {arch} Kairos: kairos-agent sysext install oci:{reference}"
        );
    }
    let _ = writeln!(text, "Next: nodegraft pull {}", pushed.reference);
    text
}
