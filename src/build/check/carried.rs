//! Which targets take `host.images`.

use super::{Findings, Subject};
use crate::support::error::error;
use crate::target::Mechanism;

/// The import needs a `containerd.service` that is up before kubelet starts, and its `ctr`.
pub fn refuse_where_nothing_imports(subject: &Subject<'_>, findings: &mut Findings) {
    let Subject { recipe, base, .. } = *subject;
    let Some(image) = recipe.sources.iter().find(|source| source.is_carried()) else {
        return;
    };
    for host in base.hosts(recipe) {
        let (target, instead) = match host.mechanism {
            Mechanism::Composer => continue,
            Mechanism::Imports("k0s") => {
                ("k0s", "put the archive in /var/lib/k0s/images".to_owned())
            }
            Mechanism::Imports(system) => (
                system,
                format!("put the archive in /var/lib/rancher/{system}/agent/images"),
            ),
            Mechanism::CrioDropIn => (
                "CRI-O",
                "load the image with `podman load`, and list it in `pinned_images`".to_owned(),
            ),
            Mechanism::TalosPart => ("Talos", "use Talos's image cache".to_owned()),
        };
        let finding = error!("nodegraft cannot import `host.images` under {target}").at(&image.at);
        findings.add(finding.hint(format!("remove the key, and {instead}")));
    }
}
