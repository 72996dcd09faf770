//! Whether the nodes that a recipe means would merge its image. A node that does not merge it reports nothing.

use super::{Findings, Subject};
use crate::image::os_release::{FIRST_SYSTEMD, FIRST_SYSTEMD_WITH_WILDCARD, OsRelease, WILDCARD};
use crate::image::tree::{ImagePath, View};
use crate::support::error::{Result, error};
use crate::target::{Base, Packaging};

pub fn extension_release(subject: &Subject<'_>, findings: &mut Findings) -> Result<()> {
    let Subject {
        recipe,
        base,
        image,
        ..
    } = *subject;
    let written = recipe.base.release.as_ref();
    let at = written.map_or(&recipe.base.kind.at, |release| &release.at);

    if let (Some(written), Some(own)) = (written, &base.os_release)
        && !is_release_of(written, own, base)
    {
        let actual = base.release.as_deref().unwrap_or("with no version");
        let finding = error!(
            "`release` is `{}`, and the root file system is {} {actual}",
            written.value, base.distro
        );
        findings.add(
            finding
                .at(at)
                .hint("remove `release`: the root file system gives it"),
        );
    }
    if let Some(systemd) = base.systemd.filter(|&version| version < FIRST_SYSTEMD)
        && recipe.outputs.sysext.is_some()
    {
        let finding = error!(
            "this release of {} has systemd {systemd}, and extensions need {FIRST_SYSTEMD}",
            base.distro
        );
        findings.add(
            finding
                .at(at)
                .hint("use a newer release, or build only the `oci` output"),
        );
    }

    let Some(image) = image.filter(|_| base.profile.packaging == Packaging::Sysext) else {
        return Ok(());
    };
    let directory = ImagePath::fixed("/usr/lib/extension-release.d");
    let path = directory.join(&format!("extension-release.{}", recipe.name))?;
    // A profile's nodes are known only by the fields that were derived from it.
    let host = base
        .os_release
        .clone()
        .unwrap_or_else(|| OsRelease(base.matches.clone()));
    let fault = match image.tree.read_text(&path, 1 << 20)? {
        None => format!("it has no {path}"),
        Some(text) => match host.accepts(&OsRelease::parse(&text), base.arch, base.systemd) {
            Err(mismatch) => mismatch.to_string(),
            Ok(()) => return Ok(()),
        },
    };
    let finding = error!("the base would not merge the image: {fault}").at(at);
    findings.add(finding.hint("let no source replace that file, or the directories above it"));
    Ok(())
}

fn is_release_of(written: &str, own: &OsRelease, base: &Base) -> bool {
    let meant = base.profile.release(written).unwrap_or_default();
    let names = [
        Some(written),
        meant.version.as_deref(),
        meant.codename.as_deref(),
    ];
    let actual = [own.get("VERSION_ID"), own.get("VERSION_CODENAME")];
    // `9` means `9.4` too.
    let covers = |name: &str, actual: &str| {
        name.eq_ignore_ascii_case(actual) || actual.starts_with(&format!("{name}."))
    };
    names.into_iter().flatten().any(|name| {
        actual
            .into_iter()
            .flatten()
            .any(|actual| covers(name, actual))
    })
}

pub fn excluded_release(subject: &Subject<'_>, findings: &mut Findings) -> Result<()> {
    let Subject { recipe, base, .. } = *subject;
    if recipe.outputs.sysext.is_none() || base.matches.get("ID").is_none_or(|id| id != WILDCARD) {
        return Ok(());
    }
    for release in &base.profile.releases {
        if let (Some(version), Some(systemd)) = (&release.version, release.systemd)
            && (FIRST_SYSTEMD..FIRST_SYSTEMD_WITH_WILDCARD).contains(&systemd)
        {
            let finding = error!(
                "{} {version} will ignore an image that names no release",
                base.distro
            );
            let hint = format!("set `release` to the nodes' own, such as `release: \"{version}\"`");
            findings.add(finding.at(&recipe.base.kind.at).hint(hint));
        }
    }
    Ok(())
}
