//! `nodegraft build`

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;

use super::context::parse_argument;
use super::{Context, selection};
use crate::build::bundle;
use crate::build::check::Status;
use crate::build::output::Stamp;
use crate::build::pipeline::{
    self, BuildOptions, Built, BuiltPools, LockPolicy, Plan, Session, Update,
};
use crate::extension::artifact::ArtifactKind;
use crate::remote::sign::PrivateKey;
use crate::remote::sign::pkcs7::VeritySigner;
use crate::support::arch::Arch;
use crate::support::error::{Result, error};
use crate::support::names::Version;
use crate::support::text;

#[derive(clap::Args)]
pub struct Args {
    /// The recipes to build; with --bundle, the names of some of its recipes [default: the bundle's, the project's, or the only one here]
    #[arg(value_name = "RECIPE")]
    recipes: Vec<PathBuf>,

    /// Build from this bundle alone, with no network
    #[arg(long, value_name = "FILE", conflicts_with_all = ["lock", "set_version", "revision"])]
    bundle: Option<PathBuf>,

    /// Receives a directory for each recipe [default: the project's, or `output`]
    #[arg(long, short, value_name = "DIR")]
    output: Option<PathBuf>,

    /// Sign with this cosign key (its password in COSIGN_PASSWORD) or PEM key
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,

    #[command(flatten)]
    inputs: Inputs,

    /// Fail on any warning that the recipe does not waive
    #[arg(long)]
    strict: bool,

    /// Give each sysext a dm-verity hash tree, and sign its root hash with this RSA or P-256 key
    #[arg(long, value_name = "FILE", requires = "verity_cert")]
    verity_key: Option<PathBuf>,

    /// That key's X.509 certificate in PEM form, which nodes must have in /etc/verity.d
    #[arg(long, value_name = "FILE", requires = "verity_key")]
    verity_cert: Option<PathBuf>,
}

/// How recipes become plans, for `build` and `bundle`.
#[derive(clap::Args)]
pub struct Inputs {
    /// Only this architecture; repeatable [default: all of the recipe's]
    #[arg(long, value_name = "A", value_delimiter = ',', value_parser = parse_argument::<Arch>)]
    arch: Vec<Arch>,

    /// The lock, which several recipes may share [default: the project's, or RECIPE with the ending .lock]
    #[arg(long, value_name = "FILE")]
    lock: Option<PathBuf>,

    /// Fail if the lock is missing or stale, and never write it
    #[arg(long)]
    locked: bool,

    /// Use only the cache and mirror directories
    #[arg(long)]
    pub offline: bool,

    /// The extensions' version, as from a git tag; `{version}` in a source stays the recipe's
    #[arg(long, value_name = "V", value_parser = parse_argument::<Version>)]
    set_version: Option<Version>,

    /// The commit that is being built, for the provenance
    #[arg(long, value_name = "TEXT")]
    revision: Option<String>,
}

impl Inputs {
    pub fn policy(&self) -> LockPolicy {
        if self.locked {
            LockPolicy::Locked
        } else {
            LockPolicy::Resolve(Update::Nothing)
        }
    }

    pub fn load(
        &self,
        recipes: &[PathBuf],
        session: Session<'_>,
        cli: &Context,
    ) -> Result<Vec<Plan>> {
        let stamp = Stamp::new(self.set_version.clone(), self.revision.clone())?;
        let mut plans = Vec::new();
        for file in selection::recipes(recipes, self.lock.as_deref(), cli)? {
            let mut plan = Plan::load(&file, &self.arch, session)?;
            plan.stamp = stamp.clone();
            plans.push(plan);
        }
        Ok(plans)
    }
}

pub fn run(args: Args, cli: &Context) -> Result<()> {
    let verity_signer =
        VeritySigner::load_if_given(args.verity_key.as_deref(), args.verity_cert.as_deref())?;
    let key = args.key.as_deref().map(PrivateKey::load).transpose()?;
    let epoch = source_date_epoch()?;
    let pools = cli.with_session(args.inputs.offline || args.bundle.is_some(), |session| {
        let (plans, bundled_epoch) = match &args.bundle {
            Some(path) => bundle::open(path, &args.recipes, &args.inputs.arch, session)?,
            None => (args.inputs.load(&args.recipes, session, cli)?, 0),
        };
        let options = BuildOptions {
            output: &selection::output_directory(args.output.as_deref(), cli),
            lock: args.inputs.policy(),
            epoch: epoch.unwrap_or(bundled_epoch),
            verity_signer: verity_signer.as_ref(),
            key: key.as_ref(),
            strict: args.strict,
        };
        pipeline::build(plans, &options, session)
    })?;
    cli.result(&pools, || summarize_pools(&pools))
}

fn summarize_pools(pools: &BuiltPools) -> String {
    let mut parts: Vec<_> = pools.builds.iter().map(summarize).collect();
    if let Some(path) = &pools.runtimeclasses {
        parts.push(format!(
            "The RuntimeClasses of all pools are in {}\n",
            path.display()
        ));
    }
    parts.join("\n")
}

pub fn source_date_epoch() -> Result<Option<u32>> {
    let value = std::env::var_os("SOURCE_DATE_EPOCH").unwrap_or_default();
    match value.to_string_lossy().trim() {
        "" => Ok(None),
        text => text.parse().map(Some).map_err(|_| {
            error!("SOURCE_DATE_EPOCH is `{text}`, which is no time that an image can hold").hint(
                format!("give whole seconds since 1970, from 0 to {}", u32::MAX),
            )
        }),
    }
}

fn summarize(
    Built {
        directory,
        manifest,
        checks,
    }: &Built,
) -> String {
    let version = manifest
        .version
        .as_ref()
        .map(|version| format!(" {version}"))
        .unwrap_or_default();
    let mut text = format!(
        "Built {}{version} in {}\n",
        manifest.name,
        directory.display()
    );
    let images = || {
        manifest.artifacts.iter().filter(|artifact| {
            matches!(
                artifact.kind,
                ArtifactKind::Sysext | ArtifactKind::OciLayout
            )
        })
    };
    let width = images()
        .map(|artifact| artifact.path.len())
        .max()
        .unwrap_or(0);
    for artifact in images() {
        let size = text::size(artifact.size);
        let _ = writeln!(
            text,
            "  {:width$}  {size:>10}  sha256:{}",
            artifact.path, artifact.sha256
        );
    }
    for handler in &manifest.handlers {
        let _ = writeln!(
            text,
            "  handler {}: runtimeClassName: {}",
            handler.name, handler.runtime_class
        );
    }
    let mut unchecked = BTreeMap::<_, Vec<_>>::new();
    for outcome in checks
        .iter()
        .filter(|outcome| outcome.status == Status::NotChecked && outcome.has_remedy)
    {
        let why = outcome.not_checked.as_deref().unwrap_or_default();
        unchecked.entry(why).or_default().push(outcome.check);
    }
    for (why, names) in unchecked {
        let _ = writeln!(text, "  not checked ({}): {why}", text::list(names));
    }
    let _ = writeln!(
        text,
        "Next: nodegraft inspect {}",
        text::shell_word(&directory.to_string_lossy())
    );
    text
}
