//! Recognizes what nodegraft has written: only that is ever replaced, and it is no input.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::project;
use crate::extension::manifest::{self, Manifest};
use crate::extension::own_files;
use crate::extension::sums::SUMS_FILE;
use crate::image::store;
use crate::support::digest::Sha256;
use crate::support::{disk, text};

/// No extension's name has a dot, so this name is free beside their directories.
pub const CLUSTER_CLASSES: &str = "runtimeclasses.yaml";
const SUMS_LIMIT: u64 = 16 << 20;
const CLASSES_LIMIT: u64 = 16 << 20;
const MANIFEST_LIMIT: u64 = 128 << 20;

/// Whether the path is an output, a published directory, a part of a cache, a lock, a bundle or an unfinished one of those.
/// The project file counts too: its mirrors may have passwords, and must change no output.
pub fn is_ours(path: &Path, is_directory: bool) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if name.ends_with(disk::PARTIAL) || store::is_part_of_cache(path) {
        return true;
    }
    if is_directory {
        return own_files::is_output(path) || is_published(path);
    }
    // Going by the name and the size first saves opening every file of a large directory.
    let has_whole_tar_blocks = || path.metadata().is_ok_and(|found| found.len() % 512 == 0);
    (name.ends_with(".lock") && is_lock(path))
        || name == project::FILE_NAME
        || (name == CLUSTER_CLASSES && is_cluster_classes(path))
        || (has_whole_tar_blocks() && is_bundle(path))
}

/// The manifest of an output directory, if it has one that can be read. Nothing is verified.
pub fn manifest_of(output: &Path) -> Option<Manifest> {
    let file = open_regular(&output.join(manifest::FILE_NAME))?;
    Manifest::parse(&text::read_limited(file, MANIFEST_LIMIT).ok()?).ok()
}

/// Every version in a published directory has a file of node labels, which its sums list.
fn is_published(directory: &Path) -> bool {
    let sums = open_regular(&directory.join(SUMS_FILE)).map(|file| file.take(SUMS_LIMIT));
    let text = sums.and_then(|sums| std::io::read_to_string(sums).ok());
    text.is_some_and(|text| text.lines().any(|line| line.ends_with(".node-labels")))
}

/// Opening a pipe would wait for a writer.
fn open_regular(path: &Path) -> Option<File> {
    path.is_file().then(|| File::open(path).ok())?
}

fn is_lock(path: &Path) -> bool {
    let mut start = Vec::new();
    open_regular(path).and_then(|file| file.take(128).read_to_end(&mut start).ok());
    start.retain(|byte| !byte.is_ascii_whitespace() && !byte.is_ascii_digit());
    start.starts_with(br#"{"schema":,"sources":["#)
}

pub fn is_bundle(path: &Path) -> bool {
    let Some(mut archive) = open_regular(path).map(tar::Archive::new) else {
        return false;
    };
    let members = archive.entries_with_seek().into_iter().flatten();
    let names = members.map_while(|member| Some(member.ok()?.path_bytes().into_owned()));
    names.take(2).eq([&b"SHA256SUMS"[..], b"bundle.json"])
}

/// `classes` after a comment by which [`is_cluster_classes`] knows the file.
pub fn marked_classes(classes: &str) -> String {
    let digest = Sha256::of(classes).to_string();
    format!(
        "# Written by nodegraft ({digest:.12}), which replaces this file unless it is edited.\n{classes}"
    )
}

/// Whether nodegraft wrote the RuntimeClasses at `path`, and nobody has edited them since.
pub fn is_cluster_classes(path: &Path) -> bool {
    let is_marked = |text: &str| {
        text.split_once('\n')
            .is_some_and(|(_, classes)| marked_classes(classes) == text)
    };
    path.is_file() && text::read_file(path, CLASSES_LIMIT).is_ok_and(|file| is_marked(&file.text))
}
