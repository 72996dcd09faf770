//! `ARCH/NAME.raw`: the system extension.

use super::{Build, Image, Staging};
use crate::base::SysextDefaults;
use crate::digest::Checksum;
use crate::error::{Error, Located, Result, error};
use crate::format::squashfs::{self, Compressor};
use crate::manifest::Artifact;
use crate::recipe::{Compression, FileSystem, SysextOutput};
use crate::tree::Content;

pub fn write(build: Build<'_>, folder: &Staging) -> Result<Vec<Artifact>> {
    let Some(output) = &build.recipe.outputs.sysext else {
        return Ok(Vec::new());
    };
    let write = |image| write_image(build, output, image, folder);
    build.images.iter().map(write).collect()
}

fn write_image(
    build: Build<'_>,
    output: &SysextOutput,
    image: &Image,
    folder: &Staging,
) -> Result<Artifact> {
    let compressor = compressor(output, image.base.sysext_defaults())?;
    let arch = image.base.arch;
    let name = format!("{arch}/{}.raw", build.manifest.name);
    let contents = image.tree.iter().filter_map(|(_, node)| node.content());
    let total = contents.map(Content::size).sum();
    let task = build.progress.task(&format!("writing {name}"), Some(total));
    let file = folder.create(&name)?;
    squashfs::write(&image.tree, compressor, build.manifest.epoch, file, &*task)
        .map_err(|cause| folder.write_failure(&name, cause))?;
    // The superblock comes first and is known last, so the image cannot be hashed on its way out.
    let checksum = folder.record(&name, Checksum::of_file(&folder.path(&name))?)?;
    Ok(Artifact::new("sysext", name, Some(arch), checksum))
}

fn compressor(output: &SysextOutput, defaults: SysextDefaults) -> Result<Compressor> {
    if let Some(verity) = output.verity.as_ref().filter(|verity| verity.value) {
        let error = error!("this nodegraft cannot write a verity image");
        return Err(error.at(&verity.at).hint("remove `verity`"));
    }
    if output.format.as_deref().unwrap_or(&defaults.format) == &FileSystem::Erofs {
        let error = error!("this nodegraft cannot write EROFS").hint("use `format: squashfs`");
        return Err(at_setting(error, &output.format));
    }
    match output
        .compression
        .as_deref()
        .unwrap_or(&defaults.compression)
    {
        Compression::Zstd => Ok(Compressor::Zstd),
        Compression::Gzip => Ok(Compressor::Gzip),
        Compression::Xz => Ok(Compressor::Xz),
        Compression::None => Ok(Compressor::None),
        Compression::Lz4 => {
            let error = error!("this nodegraft cannot write squashfs with lz4");
            let error = error.hint("use `zstd`, `gzip`, `xz` or `none`");
            Err(at_setting(error, &output.compression))
        }
    }
}

/// Points at a setting, unless the base's profile chose it.
fn at_setting<T>(error: Error, setting: &Option<Located<T>>) -> Error {
    match setting {
        Some(setting) => error.at(&setting.at),
        None => error,
    }
}
