//! `nodegraft pull`

use std::path::{Path, PathBuf};

use super::{Context, subject};
use crate::deliver::transport::{self, Origin, Part, Pulled};
use crate::extension::audit;
use crate::remote::registry::Reference;
use crate::remote::sign::PublicKey;
use crate::support::digest::Digest;
use crate::support::error::{Context as _, Result};
use crate::support::text;

#[derive(clap::Args)]
pub struct Args {
    /// HOST/REPOSITORY[:TAG][@DIGEST], as `push` printed it
    // Read later, since clap would repeat a bad one, password and all.
    #[arg(value_name = "REF")]
    reference: String,

    /// Receives the directory, under the extension's name
    #[arg(long, short, value_name = "DIR", default_value = "output")]
    output: PathBuf,

    /// Refuse what this public key has not signed
    #[arg(long, value_name = "PUBLIC")]
    key: Option<PathBuf>,
}

pub fn run(args: Args, cli: &Context) -> Result<()> {
    let reference: Reference = args.reference.parse()?;
    let key = args.key.as_deref().map(PublicKey::load).transpose()?;
    let Pulled {
        directory,
        manifest,
        origin,
    } = cli.with_light_session(|session| {
        let approve = |directory: &Path, origin: &Origin| {
            let fetched = subject::fetched(&reference, origin, key.is_some(), session)?;
            let verified = audit::check_directory(directory, Some(&fetched), key.as_ref());
            verified
                .map(drop)
                .context(|| format!("cannot use {reference}"))
        };
        transport::pull(
            &reference,
            Part::Whole,
            &args.output,
            session.registry,
            session.progress,
            approve,
        )
    })?;
    let digest = Digest::Sha256(origin.digest);
    let json = serde_json::json!({
        "reference": reference,
        "digest": digest,
        "folder": directory.to_string_lossy(),
        "name": manifest.name,
        "version": manifest.version,
        "signature_verified": key.is_some(),
    });
    cli.result(&json, || {
        let version = manifest.version.iter().map(|version| format!(" {version}"));
        let signature = match &args.key {
            Some(key) => format!("signed with the key of {}", key.display()),
            None => "no signature was checked; `--key` does that".to_owned(),
        };
        format!(
            "Pulled {}{} into {}\n  {digest}\n  {signature}\nNext: nodegraft inspect {}\n",
            manifest.name,
            String::from_iter(version),
            directory.display(),
            text::shell_word(&directory.to_string_lossy()),
        )
    })
}
