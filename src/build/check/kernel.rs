//! Whether the base can mount the sysext. A single image that does not mount keeps every extension from merging.

use super::{Findings, Subject};
use crate::build::output::SysextSettings;
use crate::image::os_release::OsRelease;
use crate::image::tree::{Entry, ImagePath, View};
use crate::recipe::{Compression, FileSystem};
use crate::support::error::{Result, error};
use crate::target::Base;

const PORTABLE: &str = "most kernels mount `outputs.sysext: {format: squashfs, compression: gzip}`";

pub fn unmountable_image(subject: &Subject<'_>, findings: &mut Findings) -> Result<()> {
    let Subject { recipe, base, .. } = *subject;
    let Some(output) = &recipe.outputs.sysext else {
        return Ok(());
    };
    let settings = match SysextSettings::settle(output, &base.sysext_defaults()) {
        Ok(settings) => settings,
        Err(fault) => {
            findings.add(fault);
            return Ok(());
        }
    };
    let distro = &base.distro;
    let at = output.at.as_ref().unwrap_or(&recipe.base.kind.at);
    if base.sysext_defaults().verity && !settings.verity {
        let finding = error!("{distro} refuses an image without verity").at(at);
        findings.add(finding.hint("remove `verity`"));
    }

    let image = format!("{:?} with {:?}", settings.format, settings.compression).to_lowercase();
    let kernels = base
        .root
        .as_deref()
        .and_then(|root| findings.attempt(kernel_configs(root)));
    if let Some(kernels) = kernels.filter(|kernels| !kernels.is_empty()) {
        for option in kernel_options(settings) {
            if kernels.iter().all(|config| config.get(option).is_none()) {
                let finding = error!("the base's kernel cannot mount {image}: it lacks {option}");
                findings.add(finding.at(at).hint(PORTABLE));
            }
        }
        return Ok(());
    }
    for rule in &base.profile.unmountable {
        let has_compression = |all: &Vec<_>| all.contains(&settings.compression);
        if rule.format != settings.format || !rule.compressions.as_ref().is_none_or(has_compression)
        {
            continue;
        }
        match rule.before_release {
            Some(first) if is_at_least(base, first) => {}
            Some(first) => findings.add(
                error!("{distro} cannot mount {image} before release {first}")
                    .at(at)
                    .hint("use `format: squashfs`, or give the nodes' oldest release in `base.release`"),
            ),
            None => findings.warn(error!("{distro} is not known to mount {image}").at(at).hint(PORTABLE)),
        }
    }
    Ok(())
}

fn is_at_least(base: &Base, first: u32) -> bool {
    let own = base
        .release
        .as_deref()
        .and_then(|release| release.split('.').next()?.parse::<u32>().ok());
    own.is_some_and(|own| own >= first)
}

/// The configuration of each kernel in a root file system. It has the same syntax as os-release.
fn kernel_configs(root: &dyn View) -> Result<Vec<OsRelease>> {
    let list = |directory| -> Result<Vec<ImagePath>> {
        match root.locate(&ImagePath::fixed(directory))? {
            (real, Entry::Directory) => root
                .names(&real)?
                .iter()
                .map(|name| real.join(name))
                .collect(),
            _ => Ok(Vec::new()),
        }
    };
    let mut paths = list("/boot")?;
    paths.retain(|path| path.name().starts_with("config-"));
    for directory in list("/usr/lib/modules")? {
        paths.push(directory.join("config")?);
    }
    let mut configs = Vec::new();
    for path in paths {
        configs.extend(
            root.read_text(&path, 4 << 20)?
                .map(|text| OsRelease::parse(&text)),
        );
    }
    Ok(configs)
}

fn kernel_options(settings: SysextSettings) -> impl Iterator<Item = &'static str> {
    let format = match settings.format {
        FileSystem::Squashfs => "CONFIG_SQUASHFS",
        FileSystem::Erofs => "CONFIG_EROFS_FS",
    };
    let compression = match (settings.format, settings.compression) {
        (FileSystem::Erofs, Compression::None) => None,
        (FileSystem::Erofs, _) => Some("CONFIG_EROFS_FS_ZIP"),
        // An uncompressed squashfs names a compressor all the same.
        (_, Compression::Gzip | Compression::None) => Some("CONFIG_SQUASHFS_ZLIB"),
        (_, Compression::Zstd) => Some("CONFIG_SQUASHFS_ZSTD"),
        (_, Compression::Xz) => Some("CONFIG_SQUASHFS_XZ"),
        (_, Compression::Lz4) => Some("CONFIG_SQUASHFS_LZ4"),
    };
    let verity = settings.verity.then_some("CONFIG_DM_VERITY");
    [Some(format), compression, verity].into_iter().flatten()
}
