//! The partition table of a discoverable disk image, as systemd wants it for an extension.
//!
//! The partitions are of the root types, because the file system holds `usr/`, and because systemd
//! passes over a signature partition of the usr type.

use std::fs::File;
use std::io::{self, BufReader, Seek, SeekFrom};
use std::ops::Range;

use gptman::{GPT, GPTHeader, GPTPartitionEntry};

use super::bytes::{Region, cut_short, damaged};
use crate::support::arch::Arch;
use crate::support::error::{Result, error};

/// systemd before version 253 reads no other sector size.
const SECTOR: u64 = 512;
const READABLE_SECTORS: [u64; 2] = [SECTOR, 4096];
/// The room for the table at each end of the disk: its 34 sectors, rounded up to whole pages.
pub const MARGIN: u64 = 20 << 10;
const MAGIC: &[u8] = b"EFI PART";
const READ_ONLY: u64 = 1 << 60;
const ENTRY_SIZE: u32 = 128;
const MAX_ENTRIES: u32 = 1024;

/// A UUID's bytes, in the order of its text.
pub type Uuid = [u8; 16];

#[derive(Clone, Copy)]
pub enum Role {
    Data,
    Hashes,
    Signature,
}

impl Role {
    fn type_uuid(self, arch: Arch) -> Uuid {
        let uuid: u128 = match (arch, self) {
            (Arch::Amd64, Self::Data) => 0x4f68bce3_e8cd_4db1_96e7_fbcaf984b709,
            (Arch::Amd64, Self::Hashes) => 0x2c7357ed_ebd2_46d9_aec1_23d437ec2bf5,
            (Arch::Amd64, Self::Signature) => 0x41092b05_9fc8_4523_994f_2def0408b176,
            (Arch::Arm64, Self::Data) => 0xb921b045_1df0_41c3_af44_4c6f280d3fae,
            (Arch::Arm64, Self::Hashes) => 0xdf3300ce_d69f_4c92_978c_9bfb0f38d820,
            (Arch::Arm64, Self::Signature) => 0x6db69de6_29f4_4758_a7a5_962190f00ce3,
        };
        uuid.to_be_bytes()
    }

    fn label(self, arch: Arch) -> String {
        let ending = match self {
            Self::Data => "",
            Self::Hashes => "-verity",
            Self::Signature => "-verity-sig",
        };
        format!("root-{}{ending}", arch.systemd_name())
    }
}

/// Converts a UUID to or from the table's order, which has the first three fields little-endian.
fn swapped(mut uuid: Uuid) -> Uuid {
    for field in [0..4, 4..6, 6..8] {
        uuid[field].reverse();
    }
    uuid
}

/// Writes the table around partitions that are in `file` already, the first at [`MARGIN`].
pub fn write(
    mut file: &File,
    arch: Arch,
    disk_uuid: Uuid,
    partitions: &[(Role, Uuid, Range<u64>)],
) -> io::Result<()> {
    let end = partitions.last().map_or(MARGIN, |(.., bytes)| bytes.end);
    file.set_len(end + MARGIN)?;
    let mut table = GPT::new_from(&mut file, SECTOR, swapped(disk_uuid)).map_err(as_io)?;
    for ((_, entry), (role, uuid, bytes)) in table.iter_mut().zip(partitions) {
        *entry = GPTPartitionEntry {
            partition_type_guid: swapped(role.type_uuid(arch)),
            unique_partition_guid: swapped(*uuid),
            starting_lba: bytes.start / SECTOR,
            ending_lba: bytes.end / SECTOR - 1,
            attribute_bits: READ_ONLY,
            partition_name: role.label(arch).as_str().into(),
        };
    }
    GPT::write_protective_mbr_into(&mut file, SECTOR).map_err(as_io)?;
    table.write_into(&mut file).map(drop).map_err(as_io)
}

fn as_io(error: gptman::Error) -> io::Error {
    match error {
        gptman::Error::Io(error) => error,
        other => io::Error::other(other),
    }
}

pub struct Partition {
    pub uuid: Uuid,
    pub region: Region,
}

/// The partitions that systemd uses.
pub struct Disk {
    pub data: Partition,
    pub hashes: Option<Partition>,
    pub signature: Option<Partition>,
}

impl Disk {
    /// `None` for a file without a partition table. `whole` is all of `file`.
    pub fn read(file: &File, whole: &Region) -> Result<Option<Self>> {
        for sector in READABLE_SECTORS {
            if whole.has(sector, MAGIC)? {
                return Self::of(&entries(file, whole, sector)?, whole, sector).map(Some);
            }
        }
        Ok(None)
    }

    fn of(entries: &[GPTPartitionEntry], whole: &Region, sector: u64) -> Result<Self> {
        let find = |role: Role, arch| {
            let wanted = swapped(role.type_uuid(arch));
            let entry = entries
                .iter()
                .find(|entry| entry.partition_type_guid == wanted);
            entry
                .map(|entry| partition(entry, whole, sector))
                .transpose()
        };
        for arch in [Arch::Amd64, Arch::Arm64] {
            if let Some(data) = find(Role::Data, arch)? {
                return Ok(Self {
                    data,
                    hashes: find(Role::Hashes, arch)?,
                    signature: find(Role::Signature, arch)?,
                });
            }
        }
        Err(
            error!("it is a disk image with no root partition for amd64 or arm64")
                .hint("look at it with `systemd-dissect`"),
        )
    }
}

fn entries(file: &File, whole: &Region, sector: u64) -> Result<Vec<GPTPartitionEntry>> {
    let invalid = || damaged("its partition table is not valid");
    let mut reader = BufReader::new(file);
    reader.seek(SeekFrom::Start(sector))?;
    let header = GPTHeader::read_from(&mut reader).map_err(|_| invalid())?;
    let sectors = whole.size() / sector;
    if header.backup_lba >= sectors {
        return Err(cut_short());
    }
    if header.size_of_partition_entry != ENTRY_SIZE
        || header.number_of_partition_entries > MAX_ENTRIES
        || header.partition_entry_lba >= sectors
    {
        return Err(invalid().into());
    }
    let entries = header.read_partitions(&mut reader, sector);
    Ok(entries.map_err(|_| invalid())?)
}

fn partition(entry: &GPTPartitionEntry, whole: &Region, sector: u64) -> io::Result<Partition> {
    let start = entry.starting_lba.saturating_mul(sector);
    let end = entry.ending_lba.saturating_add(1).saturating_mul(sector);
    Ok(Partition {
        uuid: swapped(entry.unique_partition_guid),
        region: whole.part(start, end.saturating_sub(start))?,
    })
}
