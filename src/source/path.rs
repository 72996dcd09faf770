//! The `path` source: a folder, an archive or a plain file of the building machine.

use super::Setting;
use super::payload::Part;
use super::select::Selector;
use crate::archive;
use crate::digest::Checksum;
use crate::error::{Context, Result, error};
use crate::recipe::{PathSource, SourceDefinition};
use crate::tree::ImagePath;
use crate::{disk, net};

pub fn read(
    source: &PathSource,
    definition: &SourceDefinition,
    setting: Setting<'_>,
) -> Result<(Checksum, Part)> {
    let path = &source.path.resolved;
    let metadata = std::fs::metadata(path)
        .map_err(|cause| disk::failure("read", path, cause))
        .at(&source.path.at)?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if !metadata.is_dir() {
        let (checksum, unit) =
            archive::read_local(path, definition.unpack, setting.store, setting.progress)?;
        if let Some(digest) = source.digest {
            net::check_digest(disk::open(path)?, checksum, digest)
                .context(|| format!("cannot use {}", path.display()))?;
        }
        return Ok((
            checksum,
            Part::new(unit, &name, Some(archive::plain_mode(&metadata)))?,
        ));
    }
    if source.digest.is_some() {
        return Err(error!(
            "{} is a folder, which cannot be pinned with a digest",
            path.display()
        )
        .hint("remove the digest, or name an archive"));
    }
    // What no rule takes is no input: it is not read, and it does not change the digest.
    let selectors = definition
        .files
        .iter()
        .filter_map(|rule| Selector::of(rule).transpose());
    let selectors = selectors.collect::<Result<Vec<_>>>()?;
    let keep = |path: &ImagePath| {
        definition.files.is_empty()
            || selectors
                .iter()
                .any(|selector| selector.select(path).is_some())
    };
    let (checksum, unit) = archive::read_folder(path, &keep, setting.store, setting.progress)?;
    Ok((checksum, Part::new(unit, &name, None)?))
}
