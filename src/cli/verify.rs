//! `nodegraft verify`

use std::path::{Path, PathBuf};

use super::context::parse_argument;
use super::{Context, selection, subject};
use crate::build::bundle;
use crate::build::output::Stamp;
use crate::build::pipeline::{
    self, BuildOptions, Built, LockPolicy, Pins, Plan, RecipeFile, Resolution,
};
use crate::build::rebuild::require_same;
use crate::deliver::transport::Part;
use crate::extension::audit::{Depth, Subject, Trust, Verified};
use crate::recipe;
use crate::remote::sign::PublicKey;
use crate::remote::sign::pkcs7::VeritySigner;
use crate::support::disk;
use crate::support::error::{Context as _, Result, error};
use crate::support::names::{ExtensionName, Version};

#[derive(clap::Args)]
pub struct Args {
    /// Output directories, a directory of them, .raw files, bundles or registry references [default: the project's outputs]
    #[arg(value_name = "X")]
    subjects: Vec<PathBuf>,

    /// Refuse what this public key has not signed
    #[arg(long, value_name = "PUBLIC")]
    key: Option<PathBuf>,

    /// Also build this recipe again, and compare the bytes [default: the project's recipe of the same name]
    #[arg(long, value_name = "RECIPE", group = "again")]
    rebuild: Option<Option<PathBuf>>,

    /// Also build again from this bundle alone, and compare the bytes
    #[arg(long, value_name = "FILE", group = "again")]
    bundle: Option<PathBuf>,

    /// The lock for the rebuild, which is only read [default: the project's, or RECIPE with the ending .lock]
    #[arg(long, value_name = "FILE", requires = "rebuild")]
    lock: Option<PathBuf>,

    /// Rebuild from the cache and mirror directories alone
    #[arg(long, requires = "rebuild")]
    offline: bool,

    /// For the rebuild of a .raw file, the first build's --set-version; an output directory records its own
    #[arg(long, value_name = "V", requires = "rebuild", value_parser = parse_argument::<Version>)]
    set_version: Option<Version>,

    /// For the rebuild, the key that signed the sysexts' root hashes
    #[arg(long, value_name = "FILE", requires_all = ["verity_cert", "again"])]
    verity_key: Option<PathBuf>,

    /// That key's certificate
    #[arg(long, value_name = "FILE", requires = "verity_key")]
    verity_cert: Option<PathBuf>,
}

#[derive(serde::Serialize)]
struct Report {
    #[serde(skip)]
    subject: String,
    name: Option<ExtensionName>,
    version: Option<Version>,
    #[serde(flatten)]
    verified: Verified,
    rebuilt: bool,
}

pub fn run(args: Args, cli: &Context) -> Result<()> {
    let key = args.key.as_deref().map(PublicKey::load).transpose()?;
    let outputs = selection::outputs(&args.subjects, cli)?;
    let reports = outputs.try_each(|subject| verify_one(subject, key.as_ref(), &args, cli))?;
    for classes in &outputs.classes {
        let directory = disk::through_links(disk::parent(classes));
        let pools = outputs.paths.iter().zip(&reports);
        let beside = pools.filter(|(path, _)| disk::through_links(disk::parent(path)) == directory);
        let manifests = beside.filter_map(|(_, report)| report.verified.manifest.as_ref());
        pipeline::verify_classes(classes, manifests.collect())?;
    }
    cli.results(outputs.is_set, &reports, describe)
}

fn verify_one(path: &Path, key: Option<&PublicKey>, args: &Args, cli: &Context) -> Result<Report> {
    let rebuilt = args.rebuild.is_some() || args.bundle.is_some();
    let verified = if bundle::starts_like_bundle(path) {
        verify_bundle(path, key, rebuilt, cli)?
    } else {
        let location = subject::locate(path, Part::Whole, true, cli)?;
        let verified = location.verify(key, Depth::Contents)?;
        if rebuilt {
            rebuild(&location.open()?, path, args, cli)?;
        }
        verified
    };
    let manifest = verified.manifest.as_ref();
    Ok(Report {
        subject: path.display().to_string(),
        name: manifest.map(|manifest| manifest.name.clone()),
        version: manifest.and_then(|manifest| manifest.version.clone()),
        verified,
        rebuilt,
    })
}

fn verify_bundle(
    path: &Path,
    key: Option<&PublicKey>,
    asks_for_rebuild: bool,
    cli: &Context,
) -> Result<Verified> {
    if asks_for_rebuild {
        let shown = path.display();
        return Err(
            error!("{shown} is a bundle, which has no image to compare with a rebuild").hint(
                format!("name an output directory, and give `--bundle {shown}`"),
            ),
        );
    }
    let summary = bundle::audit(path, key, cli.progress())?;
    Ok(Verified {
        files: summary.members,
        digest: None,
        trust: summary.trust,
        manifest: None,
    })
}

/// The recipe that is named, or else the project's recipe for the extension `name`.
fn recipe_for(name: &ExtensionName, args: &Args, cli: &Context) -> Result<RecipeFile> {
    let named = args.rebuild.clone().flatten();
    for file in selection::recipes(named.as_slice(), args.lock.as_deref(), cli)? {
        if named.is_some() || recipe::load(&file.path, &[])?.name == *name {
            return Ok(file);
        }
    }
    Err(error!("no recipe here has the name `{name}`").hint("give it with `--rebuild RECIPE`"))
}

fn rebuild(original: &Subject, path: &Path, args: &Args, cli: &Context) -> Result<()> {
    let manifest = original.manifest().ok_or_else(|| {
        let subject = path.display();
        error!("nodegraft did not build {subject}, so it cannot build it again")
    })?;
    let verity_signer =
        VeritySigner::load_if_given(args.verity_key.as_deref(), args.verity_cert.as_deref())?;
    if verity_signer.is_none() && original.has_verity_signature() {
        return Err(error!(
            "{} has a verity signature, which a rebuild has to make again",
            path.display()
        )
        .hint("give the first build's `--verity-key` and `--verity-cert`"));
    }
    cli.with_session(args.offline || args.bundle.is_some(), |session| {
        let scratch = tempfile::tempdir_in(session.store.scratch_directory())
            .map_err(|cause| session.store.write_failure(cause))?;
        let arch = &manifest.architectures;
        let plans = if let Some(input) = &args.bundle {
            let (mut plans, _) =
                bundle::open(input, &[PathBuf::from(&*manifest.name)], arch, session)?;
            // The comparison leaves signatures out, so the rebuild needs none.
            plans.iter_mut().for_each(|plan| plan.signatures = None);
            plans
        } else {
            let mut plan = Plan::load(&recipe_for(&manifest.name, args, cli)?, arch, session)?;
            if let Subject::Directory(directory) = original {
                plan.stamp = Stamp::of_output(&directory.path)?;
            }
            plan.stamp.version = args.set_version.clone().or(plan.stamp.version);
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

fn describe(report: &Report) -> String {
    let Verified {
        files,
        digest,
        trust,
        ..
    } = &report.verified;
    let subject = &report.subject;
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
