//! A throw-away copy of a disk: a qcow2 file that holds only the changes, in a temporary directory.

use std::fs::{self, Permissions};
use std::io::Cursor;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use gptman::GPT;
use serde::Deserialize;

use super::format::Format;
use super::process;
use super::programs::Programs;
use crate::image::archive::Codec;
use crate::support::disk;
use crate::support::error::{Context, Result, error};
use crate::support::interrupt::Unfinished;
use crate::support::text;

/// The overlay's name in its directory.
pub const FILE_NAME: &str = "disk.qcow2";
/// The type of an EFI system partition, as a GPT stores it.
const ESP_GUID: [u8; 16] = *b"\x28\x73\x2a\xc1\x1f\xf8\xd2\x11\xba\x4b\x00\xa0\xc9\x3e\xc9\x3b";
const ESP_MBR_TYPE: u8 = 0xef;
/// Where an MBR has the types of its four partitions.
const MBR_TYPE_OFFSETS: [usize; 4] = [450, 466, 482, 498];

/// What `qemu-img info` says of one file of a disk.
#[derive(Deserialize)]
struct Layer {
    filename: PathBuf,
    format: String,
}

pub struct Overlay {
    pub programs: Programs,
    /// The disk as the user has named it.
    pub source: PathBuf,
    /// The disk's own file, and the files that back it.
    pub source_files: Vec<PathBuf>,
    /// Programs run in this directory, so that no path has to be quoted for them.
    pub directory: PathBuf,
    _directory: Unfinished,
}

impl Overlay {
    /// `boots` says that the overlay is going to be booted.
    pub fn create(source: &Path, boots: bool) -> Result<Self> {
        check_source(source)?;
        let programs = Programs::find(boots)?;
        let cannot_read = || format!("cannot read the disk {}", source.display());
        // QEMU would take the start of a relative name with a colon for a protocol.
        let absolute = fs::canonicalize(source).context(cannot_read)?;
        let layers = layers_of(&absolute, &programs).context(cannot_read)?;
        let top = layers.first().ok_or_else(|| error!("{}", cannot_read()))?;

        let parent = std::path::absolute(std::env::temp_dir())?;
        let directory = tempfile::Builder::new()
            .prefix("nodegraft-disk-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(&parent)
            .map_err(|cause| disk::failure("write", &parent, cause))?
            .keep();
        let unfinished = Unfinished::new(directory.clone());
        let mut create = process::command(&programs.qemu_img);
        create.args(["create", "-f", "qcow2", "-F", &top.format, "-b"]);
        process::output(create.arg(absolute).arg(directory.join(FILE_NAME)))
            .context(cannot_read)?;
        Ok(Self {
            programs,
            source: source.to_owned(),
            source_files: layers.into_iter().map(|layer| layer.filename).collect(),
            directory,
            _directory: unfinished,
        })
    }

    /// Fails unless the overlay can grow by `bytes`. QEMU would wait for the space, and say nothing.
    pub fn check_room(&self, bytes: u64) -> Result<()> {
        let space = rustix::fs::statvfs(&self.directory)?;
        if space.f_bavail.saturating_mul(space.f_frsize) >= bytes {
            return Ok(());
        }
        let (parent, size) = (disk::parent(&self.directory).display(), text::size(bytes));
        Err(
            error!("{parent} has no room for {size} of changes to the disk")
                .hint("free some space there, or name another directory in `TMPDIR`"),
        )
    }

    /// Whether the disk has an EFI system partition.
    pub fn boots_with_uefi(&self) -> Result<bool> {
        let mut read = process::command(&self.programs.qemu_img);
        read.args(["dd", "-f", "qcow2", "bs=1M", "count=1", "of=start"]);
        read.arg(format!("if={FILE_NAME}"));
        process::output(read.current_dir(&self.directory))
            .context(|| format!("cannot read the disk {}", self.source.display()))?;
        let start = fs::read(self.directory.join("start"))?;
        if let Ok(table) = GPT::find_from(&mut Cursor::new(&start)) {
            let mut partitions = table.iter();
            return Ok(partitions.any(|(_, entry)| entry.partition_type_guid == ESP_GUID));
        }
        let is_esp = |offset: &usize| start.get(*offset) == Some(&ESP_MBR_TYPE);
        Ok(MBR_TYPE_OFFSETS.iter().any(is_esp))
    }

    /// Writes the disk with its changes as one file.
    pub fn flatten(&self, format: Format, to: &Path) -> Result<()> {
        let mut convert = process::command(&self.programs.qemu_img);
        convert.args(["convert", "-f", "qcow2"]);
        convert.args(format.arguments());
        convert.args([self.directory.join(FILE_NAME), std::path::absolute(to)?]);
        process::output(&mut convert).map(drop)
    }
}

/// QEMU would take any file for a raw disk, which would show only after libguestfs has started.
fn check_source(source: &Path) -> Result<()> {
    disk::refuse_irregular(source)?;
    let codec = Codec::of_reader(disk::open(source)?);
    match codec.map_err(|cause| disk::failure("read", source, cause))? {
        Some(_) => Err(error!("the disk {} is compressed", source.display())
            .hint("decompress it first, and take it out of its archive if it is in one")),
        None => Ok(()),
    }
}

fn layers_of(source: &Path, programs: &Programs) -> Result<Vec<Layer>> {
    let mut info = process::command(&programs.qemu_img);
    info.args(["info", "--backing-chain", "--output=json"]);
    Ok(serde_json::from_slice(&process::output(info.arg(source))?)?)
}
