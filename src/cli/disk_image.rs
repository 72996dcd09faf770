//! `nodegraft bake` and `nodegraft test`

use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Context, node, selection, subject};
use crate::deliver::disk_image::{self, BootOptions, Installation, Report};
use crate::deliver::transport::Part;
use crate::node::Waivers;
use crate::remote::sign::PublicKey;
use crate::support::disk::{Readers, Replacement};
use crate::support::error::{Result, error};

#[derive(clap::Args)]
pub struct BakeArgs {
    /// Output directories, .raw files or registry references
    #[arg(value_name = "X", required = true)]
    subjects: Vec<PathBuf>,

    /// The disk to write; its name ends with .qcow2, .raw, .vmdk or .vhd
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,

    #[command(flatten)]
    disk: DiskArgs,
}

#[derive(clap::Args)]
pub struct TestArgs {
    /// Output directories, .raw files or registry references [default: only what the disk has]
    #[arg(value_name = "X")]
    subjects: Vec<PathBuf>,

    #[command(flatten)]
    disk: DiskArgs,

    /// Also write the result as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,

    /// Keep the console and the journal here [default: after a failure, in a new temporary directory]
    #[arg(long, value_name = "DIR")]
    logs: Option<PathBuf>,

    /// How long the boot and the proofs may take
    #[arg(long, value_name = "SECONDS", default_value = "900")]
    time_limit: NonZeroU64,
}

#[derive(clap::Args)]
struct DiskArgs {
    /// The disk image to start from, which is only read
    #[arg(long, value_name = "FILE")]
    disk: PathBuf,

    /// Put the files straight into the disk's /usr, which then needs no systemd-sysext
    #[arg(long, requires = "subjects")]
    copy: bool,

    /// Refuse what this public key has not signed
    #[arg(long, value_name = "PUBLIC", requires = "subjects")]
    key: Option<PathBuf>,

    /// Waive one of the installer's checks, or with CHECK=GLOB waive it for some paths; repeatable
    #[arg(long, value_name = "CHECK", value_parser = node::parse_waiver, requires = "subjects")]
    allow: Vec<String>,

    /// Emulate the processor, even where KVM is available
    #[arg(long)]
    no_kvm: bool,
}

impl DiskArgs {
    fn installation(&self, subjects: &[PathBuf], cli: &Context) -> Result<Installation> {
        let key = self.key.as_deref().map(PublicKey::load).transpose()?;
        let open = |x: &PathBuf| subject::open_part(x, Part::WithoutLayers, key.as_ref(), cli);
        // A project's pools are for different nodes, so naming none does not mean all of them here.
        let paths = match subjects {
            [] => Vec::new(),
            named => selection::outputs(named, cli)?.paths,
        };
        Ok(Installation {
            subjects: paths.iter().map(open).collect::<Result<_>>()?,
            copies: self.copy,
            waivers: Waivers {
                force: false,
                allow: self.allow.clone(),
            },
            allows_kvm: !self.no_kvm,
        })
    }
}

pub fn bake(args: BakeArgs, cli: &Context) -> Result<()> {
    let installation = args.disk.installation(&args.subjects, cli)?;
    let baked = disk_image::bake(&installation, &args.disk.disk, &args.output, cli.progress())?;
    cli.result(&baked, || {
        let installed = String::from_iter(baked.extensions.iter().map(node::summary));
        format!("{installed}wrote {}\n", baked.output.display())
    })
}

pub fn test(args: TestArgs, cli: &Context) -> Result<()> {
    let source = &args.disk.disk;
    if let Some(junit) = &args.junit {
        // Until there is a result, the file must not show that of an earlier run.
        let unfinished = error!("the test has not finished");
        disk_image::refuse_overwriting(source, junit)?;
        write(junit, &Report::junit_of_error(&unfinished)?)?;
    }
    let options = BootOptions {
        time_limit: Duration::from_secs(args.time_limit.get()),
        logs: args.logs,
    };
    let installation = args.disk.installation(&args.subjects, cli);
    let report = installation.and_then(|installation| {
        disk_image::boot_test(&installation, source, &options, cli.progress())
    });
    if let Some(junit) = &args.junit {
        let xml = report
            .as_ref()
            .map_or_else(Report::junit_of_error, Report::junit);
        write(junit, &xml?)?;
    }
    let report = report?;
    cli.result(&report, || report.summary())?;
    report.verdict()
}

fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    crate::support::disk::refuse_irregular(path)?;
    let mut file = Replacement::for_readers(path, Readers::Usual)?;
    file.fill(bytes)?;
    file.commit()
}
