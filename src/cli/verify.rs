//! `nodegraft verify`

use std::path::{Path, PathBuf};

use super::{Context, subject};
use crate::build::bundle;
use crate::build::pipeline::{self, BuildOptions, Built, LockPolicy, Pins, Plan, Resolution};
use crate::build::rebuild::require_same;
use crate::deliver::transport::Part;
use crate::extension::audit::{Depth, Subject, Trust, Verified};
use crate::remote::sign::PublicKey;
use crate::remote::sign::pkcs7::VeritySigner;
use crate::support::error::{Context as _, Result, error};

#[derive(clap::Args)]
pub struct Args {
    /// An output directory, a .raw file or a registry reference
    #[arg(value_name = "X")]
    subject: PathBuf,

    /// Refuse what this public key has not signed
    #[arg(long, value_name = "PUBLIC")]
    key: Option<PathBuf>,

    /// Also build this recipe again, and compare the bytes
    #[arg(long, value_name = "RECIPE", group = "again")]
    rebuild: Option<PathBuf>,

    /// Also build again from this bundle alone, and compare the bytes
    #[arg(long, value_name = "FILE", group = "again")]
    bundle: Option<PathBuf>,

    /// The lock for the rebuild, which is only read [default: RECIPE with the ending .lock]
    #[arg(long, value_name = "FILE", requires = "rebuild")]
    lock: Option<PathBuf>,

    /// Rebuild from the cache and mirror directories alone
    #[arg(long, requires = "rebuild")]
    offline: bool,

    /// For the rebuild, the key that signed the sysexts' root hashes
    #[arg(long, value_name = "FILE", requires_all = ["verity_cert", "again"])]
    verity_key: Option<PathBuf>,

    /// That key's certificate
    #[arg(long, value_name = "FILE", requires = "verity_key")]
    verity_cert: Option<PathBuf>,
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
    let location = subject::locate(&args.subject, Part::Whole, true, cli)?;
    let verified = location.verify(key.as_ref(), Depth::Contents)?;
    let recipe_or_bundle = args.rebuild.as_ref().or(args.bundle.as_ref());
    if let Some(input) = recipe_or_bundle {
        rebuild(&location.open()?, input, &args, cli)?;
    }
    let manifest = verified.manifest.as_ref();
    let report = Report {
        name: manifest.map(|manifest| &*manifest.name),
        version: manifest.and_then(|manifest| manifest.version.as_deref()),
        verified: &verified,
        rebuilt: recipe_or_bundle.is_some(),
    };
    cli.result(&report, || describe(&report, &args.subject))
}

fn rebuild(original: &Subject, input: &Path, args: &Args, cli: &Context) -> Result<()> {
    let manifest = original.manifest().ok_or_else(|| {
        let subject = args.subject.display();
        error!("nodegraft did not build {subject}, so it cannot build it again")
    })?;
    let verity_signer = args
        .verity_key
        .as_deref()
        .zip(args.verity_cert.as_deref())
        .map(|(key, certificate)| VeritySigner::load(key, certificate))
        .transpose()?;
    if verity_signer.is_none() && original.has_verity_signature() {
        return Err(error!(
            "{} has a verity signature, which a rebuild has to make again",
            args.subject.display()
        )
        .hint("give the first build's `--verity-key` and `--verity-cert`"));
    }
    cli.with_session(args.offline || args.bundle.is_some(), |session| {
        let scratch = tempfile::tempdir_in(session.store.scratch_directory())
            .map_err(|cause| session.store.write_failure(cause))?;
        let arch = &manifest.architectures;
        let plans = if args.bundle.is_some() {
            bundle::open(input, &[PathBuf::from(&*manifest.name)], arch, session)?.0
        } else {
            let mut plan = Plan::load(input, arch, args.lock.as_deref(), session)?;
            // Resolving afresh would prove nothing about the lock that the first build had.
            if !plan.has_remote_inputs() {
                plan.pins = Pins::Settled(Resolution::default());
            }
            vec![plan]
        };
        let options = BuildOptions {
            strict: false,
            output: scratch.path(),
            lock: LockPolicy::Locked,
            epoch: manifest.epoch,
            verity_signer: verity_signer.as_ref(),
            key: None,
        };
        let built = pipeline::build(plans, &options, session).context(|| "the rebuild failed")?;
        let compare = |built: &Built| require_same(original, &Subject::open(&built.directory)?);
        built.builds.iter().try_for_each(compare)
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
            "Read all of {subject} without a fault, but outside its output directory no digest vouches for it"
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
