//! `ARCH/NAME.raw`: the system extension.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom};

use super::{Build, FinishedImage, reuse};
use crate::extension::artifact::ArtifactKind;
use crate::extension::manifest::{Artifact, Verity};
use crate::extension::staging::Staging;
use crate::image::format::verity::{self, Hashed};
use crate::image::format::{self, erofs, squashfs};
use crate::image::tree::Content;
use crate::recipe::{Compression, FileSystem, SysextOutput};
use crate::support::digest::Checksum;
use crate::support::error::{Error, Result, error};
use crate::target::SysextDefaults;

/// How an image is made, once the base's defaults have filled what the recipe leaves open.
#[derive(Clone, Copy, Debug)]
pub struct SysextSettings {
    pub format: FileSystem,
    pub compression: Compression,
    /// `--verity-key` turns it on whatever this says.
    pub verity: bool,
}

impl SysextSettings {
    /// Fails for a file system and a compressor that nodegraft cannot write together.
    pub fn settle(output: &SysextOutput, defaults: &SysextDefaults) -> Result<Self> {
        let format = *output.format.as_deref().unwrap_or(&defaults.format);
        let usual = match (format, defaults.compression) {
            (FileSystem::Erofs, Compression::None) => Compression::None,
            (FileSystem::Erofs, _) => Compression::Lz4,
            (FileSystem::Squashfs, compression) => compression,
        };
        let settings = Self {
            format,
            compression: *output.compression.as_deref().unwrap_or(&usual),
            verity: *output.verity.as_deref().unwrap_or(&defaults.verity),
        };
        match (settings.writer(), &output.compression) {
            (Err(error), Some(compression)) => Err(error.at(&compression.at)),
            (writer, _) => writer.map(|_| settings),
        }
    }

    fn writer(self) -> Result<Writer> {
        Ok(match (self.format, self.compression) {
            (FileSystem::Squashfs, compression) => Writer::Squashfs(match compression {
                Compression::Zstd => squashfs::Compressor::Zstd,
                Compression::Gzip => squashfs::Compressor::Gzip,
                Compression::Xz => squashfs::Compressor::Xz,
                Compression::Lz4 => squashfs::Compressor::Lz4,
                Compression::None => squashfs::Compressor::None,
            }),
            (FileSystem::Erofs, Compression::Lz4) => Writer::Erofs(erofs::Compressor::Lz4),
            (FileSystem::Erofs, Compression::None) => Writer::Erofs(erofs::Compressor::None),
            (FileSystem::Erofs, _) => {
                return Err(error!("an EROFS image is compressed with `lz4` or `none`")
                    .hint("remove `compression`, or use `format: squashfs`"));
            }
        })
    }
}

enum Writer {
    Squashfs(squashfs::Compressor),
    Erofs(erofs::Compressor),
}

pub fn write(build: Build<'_>, directory: &Staging) -> Result<Vec<Artifact>> {
    let Some(output) = &build.recipe.outputs.sysext else {
        if build.verity_signer.is_some() {
            let name = &build.manifest.name;
            let warning = error!("`{name}` has no sysext for `--verity-key` to sign");
            build.progress.warn(&warning);
        }
        return Ok(Vec::new());
    };
    let mut artifacts = Vec::new();
    for image in build.images {
        let settings = SysextSettings::settle(output, &image.base.sysext_defaults())?;
        artifacts.extend(write_image(build, settings, image, directory)?);
    }
    if let Some(signer) = build.verity_signer {
        let name = format!("{}.verity.crt", build.manifest.name);
        let checksum = directory.write(&name, signer.certificate_pem()?.as_bytes())?;
        artifacts.push(Artifact::new(
            ArtifactKind::VerityCertificate,
            name,
            None,
            checksum,
        ));
    }
    Ok(artifacts)
}

fn write_image(
    build: Build<'_>,
    settings: SysextSettings,
    image: &FinishedImage,
    directory: &Staging,
) -> Result<Vec<Artifact>> {
    let arch = image.base.arch;
    let stem = format!("{arch}/{}", build.manifest.name);
    let name = format!("{stem}.raw");
    let failure = |cause| directory.write_failure(&name, cause);
    let has_verity = settings.verity || build.verity_signer.is_some();
    let fill = |start| {
        let mut file = directory.create(&name)?;
        file.seek(SeekFrom::Start(start)).map_err(failure)?;
        write_file_system(build, settings.writer()?, image, &name, &file).map_err(failure)?;
        Ok::<_, Error>(file)
    };
    // What comes first in an image is known last, so it cannot be hashed on its way out.
    let hash = || Checksum::of_file(&directory.path(&name));
    let (checksum, verity) = if has_verity {
        let verity = protect(build, image, &name, &fill(verity::DATA_START)?, failure)?;
        (directory.record(&name, hash()?)?, Some(verity))
    } else {
        let tree = format::fingerprint(image.tree.iter(), build.manifest.epoch);
        let inputs = format!("sysext {settings:?} {tree}");
        let write = || fill(0).and_then(|_| hash());
        let checksum = reuse::or_write(build.store, directory, &inputs, |_| name.clone(), write)?;
        (checksum, None)
    };
    let mut artifacts = vec![Artifact {
        verity,
        ..Artifact::new(ArtifactKind::Sysext, &name, Some(arch), checksum)
    }];
    if let Some(copy) = &image.base.profile.sysext_copy {
        let second = format!("{stem}{}", copy.suffix);
        let (from, to) = (directory.path(&name), directory.path(&second));
        fs::hard_link(&from, &to)
            .or_else(|_| fs::copy(&from, &to).map(drop))
            .map_err(|cause| directory.write_failure(&second, cause))?;
        directory.record(&second, checksum)?;
        artifacts.push(Artifact::new(
            copy.kind.as_str(),
            second,
            Some(arch),
            checksum,
        ));
    }
    if let Some(Verity { root_hash, .. }) = verity {
        // systemd looks for this name beside the image.
        let name = format!("{stem}.roothash");
        let checksum = directory.write(&name, format!("{root_hash}\n").as_bytes())?;
        artifacts.push(Artifact::new(
            ArtifactKind::RootHash,
            name,
            Some(arch),
            checksum,
        ));
    }
    Ok(artifacts)
}

fn write_file_system(
    build: Build<'_>,
    writer: Writer,
    image: &FinishedImage,
    name: &str,
    file: &File,
) -> io::Result<()> {
    let (tree, time) = (&image.tree, build.manifest.epoch);
    let contents = tree.iter().filter_map(|(_, node)| node.content());
    let total = contents.map(Content::size).sum();
    let task = build.progress.task(&format!("writing {name}"), Some(total));
    match writer {
        Writer::Squashfs(compressor) => {
            squashfs::write(tree, compressor, time, Some(build.store), file, &*task)
        }
        Writer::Erofs(compressor) => erofs::write(tree, compressor, time, file, &*task),
    }
}

/// Builds the disk image around the file system.
fn protect(
    build: Build<'_>,
    image: &FinishedImage,
    name: &str,
    file: &File,
    failure: impl Fn(io::Error) -> Error + Copy,
) -> Result<Verity> {
    let total = file.metadata().map_err(failure)?.len() - verity::DATA_START;
    let task = build.progress.task(&format!("hashing {name}"), Some(total));
    let hashed = Hashed::append_tree(file, format::seed(&image.tree), &*task).map_err(failure)?;
    let root_hash = hashed.root_hash;
    let signature = build.verity_signer.map(|signer| signer.sign(root_hash));
    let signature = signature.transpose()?;
    hashed
        .finish(image.base.arch, signature.as_ref())
        .map_err(failure)?;
    Ok(Verity {
        root_hash,
        certificate: signature.and_then(|signature| signature.certificate),
    })
}
