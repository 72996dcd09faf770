//! `nodegraft publish`

use std::path::{Path, PathBuf};

use super::Context;
use crate::deliver::provision::read_certificates;
use crate::deliver::publish::{Options, Published, publish};
use crate::remote::registry::Reference;
use crate::remote::sign::openpgp::SecretKey;
use crate::support::error::{Context as _, Result};

// Addresses are parsed in `run`, because clap would print a bad one with its password.
#[derive(clap::Args)]
pub struct Args {
    /// An output directory, such as output/NAME
    #[arg(value_name = "DIR")]
    directory: PathBuf,

    /// The directory to serve; it keeps earlier versions and other extensions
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

    /// Sign SHA256SUMS with this OpenPGP secret key, and have nodes follow URL for updates; NODEGRAFT_GPG_PASSPHRASE unlocks it
    #[arg(long, value_name = "FILE")]
    gpg_key: Option<PathBuf>,

    /// Have nodes follow URL for updates although no key signs them; only for https://
    #[arg(long, conflicts_with = "gpg_key")]
    unsigned_updates: bool,

    /// Let the DaemonSet change its pool, lose an architecture, or move its image's tag
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args, cli: &Context) -> Result<()> {
    let pushes = args.rollout.push_image;
    let mut ca_files = args.ca;
    // Where this command connects to nothing, `--ca-file` can only be meant for the nodes.
    if !pushes {
        ca_files.extend(cli.net_settings(true).ca_files);
    }
    let mut ca = String::new();
    for path in &ca_files {
        ca += &read_certificates(path)?;
    }
    let image = args.image.as_deref().map(str::parse::<Reference>);
    let options = Options {
        url: args
            .url
            .parse()
            .context(|| "cannot use the address in `--url`")?,
        image: image
            .transpose()
            .context(|| "cannot use the reference in `--image`")?,
        rollout: args.rollout.options()?,
        ca: Some(ca).filter(|ca| !ca.is_empty()),
        key: args.gpg_key.as_deref().map(SecretKey::load).transpose()?,
        unsigned_updates: args.unsigned_updates,
        force: args.force,
    };
    let (source, destination) = (&args.directory, &args.destination);
    let published = if pushes {
        cli.with_light_session(|session| {
            publish(
                source,
                destination,
                &options,
                Some(session.registry),
                cli.progress(),
            )
        })?
    } else {
        publish(source, destination, &options, None, cli.progress())?
    };
    cli.result(&published, || summarize(&published, destination, pushes))
}

fn summarize(published: &Published, destination: &Path, has_pushed: bool) -> String {
    let destination = destination.display();
    let title = match &published.version {
        Some(version) => format!("{} {version}", published.name),
        None => published.name.to_string(),
    };
    let mut text = if published.changed {
        format!("Published {title} in {destination}\n")
    } else {
        format!("{destination} has {title} already\n")
    };
    for file in &published.files {
        text += &format!("  {}\n", file.name);
    }
    if let Some(key) = &published.signed_by {
        text += &format!("  SHA256SUMS is signed by {key}\n");
    }
    if let Some(image) = &published.daemonset_image {
        text += &if has_pushed {
            format!("  the DaemonSet's image is pushed: {image}\n")
        } else {
            format!("  the DaemonSet needs {image}: add --push-image, or copy the archive there\n")
        };
    }
    text + &format!("Next: serve {destination} at {}\n", published.url)
}
