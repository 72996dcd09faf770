//! Checks that no secret gets into the image unless the recipe asks for it.

use std::os::unix::fs::PermissionsExt;

use super::{Findings, Merged, Subject, hints};
use crate::image::tree::{ImagePath, Mode, Origin, SecretKind};
use crate::support::error::{Result, error};
use crate::support::text::yaml_word;

pub fn private_file(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    let tree = merged.tree();
    let is_closed = |path: ImagePath| tree.get(&path).is_some_and(|node| node.mode.is_private());
    for holdings in merged.image.holdings {
        for path in &holdings.sensitive.opened {
            let Some(node) = tree.get(path).filter(|_| !path.ancestors().any(is_closed)) else {
                continue;
            };
            let usual = node.mode;
            // The node's own directories cannot be closed, since its files are in them too.
            let hint = if node.is_directory() && merged.base.has_directory(path)? {
                hints::mode(path, Mode::DIRECTORY)
            } else {
                let keep = hints::mode(path, usual.for_owner_only());
                format!("{keep} to keep it for root, or \"{usual}\" if it is no secret")
            };
            let origin = Origin::Source(holdings.source.clone());
            let finding =
                error!("{path} is private in {origin}, and every user of the node could read it");
            findings.add_for(path, merged.blame(&origin, finding.hint(hint)));
        }
    }
    private_host_files(merged, findings);
    Ok(())
}

/// A bundle's copy of a file has the mode of the cache, which says nothing about the original.
fn private_host_files(merged: &Merged<'_>, findings: &mut Findings) {
    for (file, local) in merged.recipe.host.local_files(merged.base.arch) {
        let metadata = local.resolved.metadata().ok();
        let own = metadata.map(|metadata| Mode::new(metadata.permissions().mode()));
        let was_private = local.original.is_none() && own.is_some_and(Mode::is_private);
        let node = merged.tree().get(&file.path);
        let is_open = node.is_some_and(|node| !node.mode.is_private());
        if was_private && is_open && file.access.mode.is_none() {
            let finding = error!(
                "{} is private, and every user of the node could read {}",
                local.written, file.path
            );
            let hint =
                "give it `mode: \"0600\"` to keep it for root, or \"0644\" if it is no secret";
            findings.add_for(&file.path, finding.at(&local.at).hint(hint));
        }
    }
}

pub fn private_key(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    find_secret_files(SecretKind::PrivateKey, merged, findings);
    Ok(())
}

pub fn credentials_in_image(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    find_secret_files(SecretKind::Login, merged, findings);
    credentials_in_settings(&merged.subject(), findings)
}

pub fn credentials_in_settings(subject: &Subject<'_>, findings: &mut Findings) -> Result<()> {
    const HINT: &str = "remove it, and give the nodes the credential in another way, such as an image pull \
        secret; with `allow: [credentials-in-image]`, the outputs are written for you alone";
    for credential in subject.credentials {
        let finding = |verdict: &str| {
            let name = &credential.name;
            error!("`{name}` {verdict}, which everyone who gets the image could read")
                .at(&credential.at)
        };
        if !credential.is_certain {
            findings.warn(finding("seems to hold a password or a token").hint(HINT));
        } else if credential.is_in_manifest {
            findings.add_despite_waivers(finding("holds a credential").hint(
                "no waiver covers a handler's settings, which the manifest records; \
                 move it to a drop-in, or to a file of mode 0600 that the setting names",
            ));
        } else {
            findings.add(finding("holds a credential").hint(HINT));
        }
    }
    Ok(())
}

fn find_secret_files(kind: SecretKind, merged: &Merged<'_>, findings: &mut Findings) {
    for holdings in merged.image.holdings {
        for (path, secret) in &holdings.sensitive.secrets {
            let Some(from) = secret
                .taken_in_bulk_from
                .as_ref()
                .filter(|_| secret.kind == kind)
            else {
                continue;
            };
            let (from, origin) = (
                yaml_word(from.relative()),
                Origin::Source(holdings.source.clone()),
            );
            let finding =
                error!("{path} of {origin} holds {kind}, and no `from` names it").hint(format!(
                    "leave it out with the source's `exclude: [{from}]`; \
                 if the nodes need it, name it in `files`, as in `{{from: {from}, to: {}}}`",
                    yaml_word(path.as_str())
                ));
            findings.add_for(path, merged.blame(&origin, finding));
        }
    }
}
