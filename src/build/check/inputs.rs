//! Checks on what a recipe says to read.

use super::{Findings, Subject};
use crate::recipe::{Checksums, ImagePlace, Source, SourceKind};
use crate::remote::net;
use crate::support::disk;
use crate::support::error::{Result, error};

fn kinds<'a>(subject: &Subject<'a>) -> impl Iterator<Item = (&'a Source, &'a SourceKind)> {
    let arch = subject.base.arch;
    subject
        .recipe
        .sources
        .iter()
        .filter_map(move |source| Some((source, &source.definitions.get(&arch)?.kind)))
}

pub fn missing_local_file(subject: &Subject<'_>, findings: &mut Findings) -> Result<()> {
    let of_sources = kinds(subject).filter_map(|(_, kind)| match kind {
        SourceKind::Path(source) => Some(&source.path),
        SourceKind::Gvisor(source) => source.keyring.as_ref(),
        SourceKind::Apt(source) => source.repository.as_ref()?.keyring.as_ref(),
        SourceKind::Image(source) => match &source.place {
            ImagePlace::Local(path, _) => Some(path),
            ImagePlace::Registry(_) => None,
        },
        SourceKind::Github(_) | SourceKind::Url(_) | SourceKind::Inline => None,
    });
    let of_host = subject.recipe.host.local_files(subject.base.arch);
    let of_sources = of_sources.chain(of_host.map(|(_, local)| local));
    for path in of_sources.chain(&subject.recipe.containerd.dropins) {
        if let Err(cause) = std::fs::metadata(&path.resolved) {
            let finding = disk::failure("read", &path.resolved, cause).at(&path.at);
            findings.add(
                finding.hint("a relative path starts at the directory of the file that names it"),
            );
        }
    }
    Ok(())
}

pub fn unpinned_source(subject: &Subject<'_>, findings: &mut Findings) -> Result<()> {
    for (source, kind) in kinds(subject) {
        let (digest, checksums) = match kind {
            SourceKind::Url(url) => (url.digest, url.checksums.as_ref()),
            // Whether GitHub has a digest shows only when the source is resolved.
            SourceKind::Github(github) => match &github.checksums {
                Some(Checksums::Address(address)) => (github.digest, Some(address)),
                _ => continue,
            },
            SourceKind::Gvisor(_)
            | SourceKind::Apt(_)
            | SourceKind::Path(_)
            | SourceKind::Image(_)
            | SourceKind::Inline => continue,
        };
        let (name, arch) = (&source.name, subject.base.arch);
        let finding = match (digest, checksums) {
            (None, None) => error!("source `{name}` has no digest for {arch}").hint(
                "add `sha256`, `sha512` or `checksums`; \
                 or let the lock pin what is first seen, with `allow: [unpinned-source]`",
            ),
            (None, Some(checksums)) if net::is_open_to_tampering(checksums) => error!(
                "source `{name}` fetches its checksums without TLS, so anyone on the network could change them"
            )
            .hint("give `checksums` an `https://` address, or add `sha256` or `sha512`"),
            _ => continue,
        };
        findings.add(finding.at(&source.at));
    }
    Ok(())
}
