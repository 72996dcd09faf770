//! `nodegraft verify`

use std::path::{Path, PathBuf};

use super::{Context, subject};
use crate::audit::{self, Depth, Subject, Trust, Verified};
use crate::error::{Context as _, Result, error};
use crate::pipeline::{self, BuildOptions, LockPolicy, Pins, Plan, Update};
use crate::sign::PublicKey;

#[derive(clap::Args)]
pub struct Args {
    /// An output folder, a .raw file or a registry reference
    #[arg(value_name = "X")]
    subject: PathBuf,

    /// Refuse what this public key has not signed
    #[arg(long, value_name = "PUBLIC")]
    key: Option<PathBuf>,

    /// Also build this recipe again, and compare the bytes
    #[arg(long, value_name = "RECIPE")]
    rebuild: Option<PathBuf>,

    /// The lock for the rebuild, which is only read [default: RECIPE with the ending .lock]
    #[arg(long, value_name = "FILE", requires = "rebuild")]
    lock: Option<PathBuf>,

    /// Rebuild from the cache and mirror folders alone
    #[arg(long, requires = "rebuild")]
    offline: bool,
}

#[derive(serde::Serialize)]
struct Report<'a> {
    name: Option<&'a str>,
    version: Option<&'a str>,
    #[serde(flatten)]
    verified: &'a Verified,
    rebuilt: bool,
}

pub fn run(args: Args, cli: &Context) -> Result<()> {
    let key = args.key.as_deref().map(PublicKey::load).transpose()?;
    let target = subject::whole(&args.subject, cli)?;
    let verified = target.verify(key.as_ref(), Depth::Contents)?;
    if let Some(recipe) = &args.rebuild {
        rebuild(&target.open()?, recipe, &args, cli)?;
    }
    let manifest = verified.manifest.as_ref();
    let report = Report {
        name: manifest.map(|manifest| &*manifest.name),
        version: manifest.and_then(|manifest| manifest.version.as_deref()),
        verified: &verified,
        rebuilt: args.rebuild.is_some(),
    };
    cli.result(&report, || describe(&report, &args.subject))
}

fn rebuild(original: &Subject, recipe: &Path, args: &Args, cli: &Context) -> Result<()> {
    let manifest = original.manifest().ok_or_else(|| {
        let subject = args.subject.display();
        error!("nodegraft did not build {subject}, so it cannot build it again")
    })?;
    cli.with_session(args.offline, |session| {
        let scratch = tempfile::tempdir_in(session.store.scratch_folder())
            .map_err(|cause| session.store.write_failure(cause))?;
        let (arch, policy) = (
            &manifest.architectures,
            LockPolicy::Resolve(Update::Nothing),
        );
        let mut plan = Plan::load(recipe, arch, args.lock.as_deref(), session)?;
        // Settled pins are never written back.
        plan.pins = Pins::Settled(plan.resolve(&policy, session)?);
        let folder = scratch.path().join(&*plan.recipe.name);
        let options = BuildOptions {
            output: scratch.path(),
            lock: policy,
            epoch: manifest.epoch,
            verity_signer: None,
            key: None,
        };
        pipeline::build(vec![plan], &options, session).context(|| "the rebuild failed")?;
        audit::require_same(original, &Subject::open(&folder)?)
    })
}

fn describe(report: &Report<'_>, subject: &Path) -> String {
    let Verified {
        files,
        digest,
        trust,
        ..
    } = report.verified;
    let subject = subject.display();
    let mut lines = vec![match (files, report.rebuilt) {
        (0, false) => format!(
            "Read all of {subject} without a fault, but outside its output folder no digest vouches for it"
        ),
        _ => format!("Verified {subject}"),
    }];
    if *files > 0 {
        lines.push(format!("  files checked: {files}"));
    }
    lines.extend(digest.map(|digest| format!("  image: sha256:{digest}")));
    lines.push(match trust {
        Trust::Verified(key) => format!("  signed by your key, sha256:{key}"),
        Trust::Unchecked(_) => "  signer not checked: give `--key PUBLIC`".to_owned(),
        Trust::None => "  not signed".to_owned(),
    });
    if report.rebuilt {
        lines.push("  a rebuild gave the same bytes".to_owned());
    }
    lines.join("\n") + "\n"
}
