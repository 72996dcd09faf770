//! `nodegraft publish`

use std::path::{Path, PathBuf};

use super::{Context, selection};
use crate::deliver::provision::read_certificates;
use crate::deliver::publish::{Options, Published, publish};
use crate::remote::registry::{Client, Reference};
use crate::remote::sign::openpgp::SecretKey;
use crate::support::error::{Context as _, Error, Result, error};
use crate::support::text;

// Addresses are parsed in `run`, because clap would print a bad one with its password.
#[derive(clap::Args)]
#[command(override_usage = "nodegraft publish [OPTIONS] --url <URL> [DIR]... <DEST>")]
pub struct Args {
    /// Output directories or a directory of them [default: the project's], and last the directory to
    /// serve, which keeps earlier versions and other extensions
    #[arg(required = true, value_name = "DIR|DEST")]
    arguments: Vec<PathBuf>,

    /// Where nodes reach DEST: https://HOST/PATH or s3://BUCKET/PATH
    #[arg(long, value_name = "URL")]
    url: String,

    /// Where nodes pull container images: writes the DaemonSet, and names the overlay image for bootc and Talos. As for `push`, each of a set of outputs has REF/NAME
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

pub fn run(mut args: Args, cli: &Context) -> Result<()> {
    let destination = &args.arguments.pop().unwrap_or_default();
    if selection::lacks_destination(&args.arguments, destination)? {
        return Err(error!(
            "cannot publish in {}, which is a build's output",
            destination.display()
        )
        .hint("end the command with the directory to serve, which needs a place of its own"));
    }
    let outputs = selection::outputs(&args.arguments, cli)?;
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
    let image = image
        .transpose()
        .context(|| "cannot use the reference in `--image`")?;
    let mut options = Options {
        url: args
            .url
            .parse()
            .context(|| "cannot use the address in `--url`")?,
        image: None,
        rollout: args.rollout.options()?,
        ca: Some(ca).filter(|ca| !ca.is_empty()),
        key: args.gpg_key.as_deref().map(SecretKey::load).transpose()?,
        unsigned_updates: args.unsigned_updates,
        force: args.force,
    };
    let mut sources = Vec::new();
    if outputs.is_set {
        for (source, name) in outputs.verified()? {
            let own_image = image.as_ref().map(|all| outputs.repository_for(&name, all));
            sources.push((source, own_image.transpose()?));
        }
    } else {
        sources.extend(outputs.paths.iter().map(|only| (&**only, image.clone())));
    }
    let mut publish_all = |registry: Option<&Client<'_>>| {
        let mut published = Vec::new();
        for (source, image) in &sources {
            options.image = image.clone();
            match publish(source, destination, &options, registry, cli.progress()) {
                Ok(one) => published.push(one),
                Err(error) if outputs.is_set => return Err(stopped(error, source, &published)),
                Err(error) => return Err(error),
            }
        }
        Ok(published)
    };
    let published = if pushes {
        cli.with_light_session(|session| publish_all(Some(session.registry)))?
    } else {
        publish_all(None)?
    };
    cli.results(outputs.is_set, &published, |one| {
        summarize(one, destination, pushes)
    })
}

/// Each pool is published whole or not at all, and those before a failure stay.
fn stopped(error: Error, source: &Path, published: &[Published]) -> Error {
    let source = source.display();
    error.context(match published {
        [] => format!("cannot publish {source}"),
        _ => {
            let earlier = text::list(published.iter().map(|one| &one.name));
            format!("published {earlier}, but cannot publish {source}")
        }
    })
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
