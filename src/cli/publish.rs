//! `nodegraft publish`

use std::path::{Path, PathBuf};

use super::Context;
use crate::deliver::provision::read_certificates;
use crate::deliver::publish::{Options, Published, publish};
use crate::remote::registry::Reference;
use crate::remote::sign::openpgp::SecretKey;
use crate::support::error::{Context as _, Result};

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

    /// Where nodes pull container images: writes the DaemonSet, and names the overlay image for bootc and Talos
    #[arg(long, value_name = "REF")]
    image: Option<String>,

    #[command(flatten)]
    rollout: super::rollout::Flags,

    /// The certificate of a private CA that nodes must trust for URL; repeatable
    #[arg(long, value_name = "FILE")]
    ca: Vec<PathBuf>,

    /// Sign SHA256SUMS with this OpenPGP secret key; NODEGRAFT_GPG_PASSPHRASE unlocks it
    #[arg(long, value_name = "FILE")]
    gpg_key: Option<PathBuf>,
}

pub fn run(args: Args, cli: &Context) -> Result<()> {
    // Where this command connects to nothing, `--ca-file` can only be meant for the nodes.
    let pushes = args.rollout.push_image;
    let global = cli.net_settings(true).ca_files.into_iter();
    let ca_files = args.ca.into_iter().chain(global.filter(|_| !pushes));
    let ca: String = (ca_files.map(|path| read_certificates(&path))).collect::<Result<_>>()?;
    let image = (args.image.as_deref().map(str::parse::<Reference>)).transpose();
    let options = Options {
        url: args
            .url
            .parse()
            .context(|| "cannot use the address in `--url`")?,
        image: image.context(|| "cannot use the reference in `--image`")?,
        rollout: args.rollout.options()?,
        registry: None,
        ca: Some(ca).filter(|ca| !ca.is_empty()),
        key: args.gpg_key.as_deref().map(SecretKey::load).transpose()?,
    };
    let (folder, destination) = (&args.folder, &args.destination);
    let published = match pushes {
        true => cli.with_light_session(|session| {
            let registry = Some(session.registry);
            let options = Options {
                registry,
                ..options
            };
            publish(folder, destination, options, cli.progress())
        }),
        false => publish(folder, destination, options, cli.progress()),
    }?;
    cli.result(&published, || summarize(&published, destination, pushes))
}

fn summarize(published: &Published, destination: &Path, has_pushed: bool) -> String {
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
    text.extend(
        published
            .daemonset_image
            .iter()
            .map(|image| match has_pushed {
                true => format!("  the DaemonSet's image is pushed: {image}\n"),
                false => format!(
                    "  the DaemonSet needs {image}: add --push-image, or copy the archive there\n"
                ),
            }),
    );
    text + &format!("Next: serve {destination} at {url}\n")
}
