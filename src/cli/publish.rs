//! `nodegraft publish`

use std::path::{Path, PathBuf};

use super::Context;
use crate::error::{Context as _, Result};
use crate::provision::read_certificates;
use crate::publish::{Options, Published, publish};
use crate::registry::Reference;
use crate::sign::openpgp::SecretKey;

// Addresses are read later, since clap would repeat a bad one, password and all.
#[derive(clap::Args)]
pub struct Args {
    /// An output folder, such as output/NAME
    #[arg(value_name = "DIR")]
    folder: PathBuf,

    /// The folder to serve; it keeps earlier versions and other extensions
    #[arg(value_name = "DEST")]
    destination: PathBuf,

    /// Where nodes reach DEST: https://HOST/PATH or s3://BUCKET/PATH
    #[arg(long, value_name = "URL")]
    url: String,

    /// Where nodes pull the container image: the overlay image, for bootc and Talos
    #[arg(long, value_name = "REF")]
    image: Option<String>,

    /// The certificate of a private CA that nodes must trust for URL; repeatable
    #[arg(long, value_name = "FILE")]
    ca: Vec<PathBuf>,

    /// Sign SHA256SUMS with this OpenPGP secret key; NODEGRAFT_GPG_PASSPHRASE unlocks it
    #[arg(long, value_name = "FILE")]
    gpg_key: Option<PathBuf>,
}

pub fn run(args: Args, cli: &Context) -> Result<()> {
    // This command connects to nothing, so `--ca-file` can only be meant for the nodes.
    let ca_files = args.ca.into_iter().chain(cli.net_settings(true).ca_files);
    let ca: String = (ca_files.map(|path| read_certificates(&path))).collect::<Result<_>>()?;
    let image = (args.image.as_deref().map(str::parse::<Reference>)).transpose();
    let options = Options {
        url: args
            .url
            .parse()
            .context(|| "cannot use the address in `--url`")?,
        image: image
            .context(|| "cannot use the reference in `--image`")?
            .map(|it| it.to_string()),
        ca: Some(ca).filter(|ca| !ca.is_empty()),
        key: args.gpg_key.as_deref().map(SecretKey::load).transpose()?,
    };
    let published = publish(&args.folder, &args.destination, options, cli.progress())?;
    cli.result(&published, || summarize(&published, &args.destination))
}

fn summarize(published: &Published, destination: &Path) -> String {
    let Published { name, url, .. } = published;
    let version = (published.version.iter()).map(|it| format!(" {it}"));
    let (version, destination) = (String::from_iter(version), destination.display());
    let mut text = match published.changed {
        true => format!("Published {name}{version} in {destination}\n"),
        false => format!("{destination} has {name}{version} already\n"),
    };
    text.extend((published.files.iter()).map(|file| format!("  {}\n", file.name)));
    text.extend(
        (published.signed_by.iter()).map(|key| format!("  SHA256SUMS is signed by {key}\n")),
    );
    text + &format!("Next: serve {destination} at {url}\n")
}
