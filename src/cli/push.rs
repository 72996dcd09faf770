//! `nodegraft push`

use std::fmt::Write;
use std::path::PathBuf;

use super::{Context, selection};
use crate::deliver::transport::{self, Pushed};
use crate::remote::registry::Reference;
use crate::support::error::{Result, error};
use crate::support::text;

#[derive(clap::Args)]
#[command(override_usage = "nodegraft push [OPTIONS] [DIR]... <REF>")]
pub struct Args {
    /// Output directories or a directory of them [default: the project's], and last HOST/REPOSITORY[:TAG].
    /// The tag is the version unless one is given. Unless DIR is one output, each goes to REPOSITORY/NAME
    // The reference is read later, since clap would repeat a bad one, password and all.
    #[arg(required = true, value_name = "DIR|REF")]
    arguments: Vec<PathBuf>,

    /// Move a version's tag to another image, or drop an architecture from a tag
    #[arg(long)]
    force: bool,
}

pub fn run(mut args: Args, cli: &Context) -> Result<()> {
    let last = args.arguments.pop().unwrap_or_default();
    let written = last.to_string_lossy();
    // A path also reads as a repository on Docker Hub, where nothing must go by mistake.
    let is_lone_path = args.arguments.is_empty() && Reference::explicit(&written).is_none();
    if is_lone_path || selection::lacks_destination(&args.arguments, &last)? {
        return Err(error!("the last argument names no registry")
            .hint("end the command with HOST/REPOSITORY"));
    }
    let reference: Reference = written.parse()?;
    let outputs = selection::outputs(&args.arguments, cli)?;
    let mut pushes = Vec::new();
    for (path, name) in outputs.verified()? {
        pushes.push((path, outputs.repository_for(&name, &reference)?));
    }
    let pushed = cli.with_light_session(|session| {
        transport::push(&pushes, args.force, session.registry, session.progress)
    })?;
    cli.results(outputs.is_set, &pushed, summarize)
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
