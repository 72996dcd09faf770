//! What an operator should know about the files that were published.

use super::followers::Followers;
use crate::deliver::provision::{Delivery, FileKind, Site, UpdateDefinition, UpdateObstacle};
use crate::support::error::{Error, error};
use crate::support::progress::Progress;

pub fn report(
    delivery: &Delivery<'_>,
    site: &Site,
    followers: &Followers,
    holds_secrets: bool,
    progress: &dyn Progress,
) {
    let (title, name) = (delivery.title(), &delivery.manifest.name);
    if holds_secrets {
        progress.warn(
            &error!("{title} holds a file for root alone, such as a registry's password, which anyone who fetches the image can read")
                .hint("its files are readable by you alone: let the web server read them, and serve them to your nodes only"),
        );
    }
    if let Some(warning) = verity_warning(delivery) {
        progress.warn(&warning);
    }
    if let Some(warning) = update_warning(delivery, site) {
        progress.warn(&warning);
    }
    if followers.are_unverified {
        progress.warn(
            &error!("nodes that got the earlier provisioning files of {name} still take updates without verifying them")
                .hint(format!("provision them again, or delete /etc/sysupdate.{name}.d on each; and give no node those files")),
        );
    }
    if site.url.is_plain_http() {
        progress.note("the address is plain HTTP: provisioning checks each digest, but anyone on the way can read the image");
    }
    if site.image.is_none() && delivery.publishes(FileKind::Containerfile) {
        progress.warn(
            &error!("there is no Containerfile for {title}")
                .hint("name the pushed overlay image with `--image REF`"),
        );
    }
}

fn verity_warning(delivery: &Delivery<'_>) -> Option<Error> {
    let (title, name) = (delivery.title(), &delivery.manifest.name);
    let sysext = delivery.sysexts.first()?;
    if sysext.certificate().is_some() {
        return Some(
            error!("a node that gets {title} without its dm-verity certificate may merge no extension at all")
                .hint(format!("provision {name}.verity.crt in /etc/verity.d/ first: install.sh checks that, and Ignition and updates do not")),
        );
    }
    if sysext.unsigned_root_hash().is_some() && delivery.publishes(FileKind::Ignition) {
        return Some(
            error!("Ignition and Butane give a node {title} without its dm-verity root hash, so it may go unverified")
                .hint("sign it with `--verity-key`, or use install.sh"),
        );
    }
    None
}

fn update_warning(delivery: &Delivery<'_>, site: &Site) -> Option<Error> {
    const SIGN: &str = "to have nodes update themselves, sign the directory with `--gpg-key FILE`";
    let title = delivery.title();
    let obstacle = delivery.update_obstacle(site);
    let reason = match obstacle {
        None if site.updates.definition() == Some(UpdateDefinition::Unverified) => {
            return Some(
                error!("SHA256SUMS is not signed, so nodes take any update that the server offers")
                    .hint("sign it with `--gpg-key FILE`"),
            );
        }
        None | Some(UpdateObstacle::NotForTarget) => return None,
        Some(UpdateObstacle::S3) => "it cannot fetch from `s3://`",
        Some(UpdateObstacle::NoVersion) => "the recipe has no `version`",
        Some(UpdateObstacle::TildeInVersion) => "it passes over a version that has a `~`",
        Some(UpdateObstacle::UnsignedVerity) => {
            "an unsigned dm-verity root hash would stay behind, and not fit the next image"
        }
        Some(UpdateObstacle::NoKey) => "without a key, nodes could not verify an update",
    };
    let warning = error!("there is no systemd-sysupdate file for {title}: {reason}");
    if obstacle == Some(UpdateObstacle::NoKey) {
        return Some(warning.hint(SIGN));
    }
    Some(warning)
}
