//! A disk image that holds a file system, its dm-verity hash tree and perhaps a signature.

mod hash_tree;

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use base64::prelude::{BASE64_STANDARD, Engine};
use hash_tree::{BLOCK, HashTree};
use serde::{Deserialize, Serialize};

use super::bytes::{Region, damaged};
use super::derived_uuid;
use super::gpt::{self, Disk, Role, Uuid};
use crate::support::arch::Arch;
use crate::support::digest::Sha256;
use crate::support::error::Result;
use crate::support::progress::Task;

/// Where the file system starts.
pub const DATA_START: u64 = gpt::MARGIN;
/// systemd reads no larger signature partition.
const MAX_SIGNATURE_SIZE: u64 = 4 << 20;

/// A signature of a root hash.
pub struct Signature {
    /// Detached PKCS#7 in DER, over the root hash in lower-case hex.
    pub pkcs7: Vec<u8>,
    /// The digest of the signer's certificate in DER. Nothing vouches for it.
    pub certificate: Option<Sha256>,
}

/// What a signature partition holds.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SignatureJson {
    root_hash: Sha256,
    certificate_fingerprint: Option<Sha256>,
    signature: String,
}

/// A file with a file system and its hash tree, which still lacks its partition table.
pub struct Hashed<'f> {
    file: &'f File,
    data_end: u64,
    hashes_end: u64,
    pub root_hash: Sha256,
}

impl<'f> Hashed<'f> {
    /// Appends the hash tree of the file system that fills `file` from [`DATA_START`].
    /// `task` advances by that file system's size.
    pub fn append_tree(file: &'f File, salt: Sha256, task: &dyn Task) -> io::Result<Self> {
        let data_end = file.metadata()?.len();
        let tree = HashTree::new(data_end.saturating_sub(DATA_START), salt);
        let hashes_end = data_end + tree.size();
        file.set_len(hashes_end)?;
        let whole = Region::whole(file.try_clone()?)?;
        let data = whole.part(DATA_START, tree.data_size())?;
        let hashes = whole.part(data_end, tree.size())?;
        Ok(Self {
            file,
            data_end,
            hashes_end,
            root_hash: tree.write(derived_uuid(salt, "hash tree"), &data, &hashes, task)?,
        })
    }

    /// Adds the signature and the partition table.
    pub fn finish(self, arch: Arch, signature: Option<&Signature>) -> io::Result<()> {
        let root_hash = self.root_hash;
        // systemd finds the two partitions by the halves of the root hash.
        let half = |from: usize| -> Uuid { std::array::from_fn(|index| root_hash.0[from + index]) };
        let mut partitions = vec![
            (Role::Data, half(0), DATA_START..self.data_end),
            (Role::Hashes, half(16), self.data_end..self.hashes_end),
        ];
        if let Some(signature) = signature {
            let json = serde_json::to_vec(&SignatureJson {
                root_hash,
                certificate_fingerprint: signature.certificate,
                signature: BASE64_STANDARD.encode(&signature.pkcs7),
            })?;
            self.file.write_all_at(&json, self.hashes_end)?;
            let end = self.hashes_end + (json.len() as u64).next_multiple_of(BLOCK);
            let uuid = derived_uuid(root_hash, "signature");
            partitions.push((Role::Signature, uuid, self.hashes_end..end));
        }
        gpt::write(
            self.file,
            arch,
            derived_uuid(root_hash, "disk"),
            &partitions,
        )
    }
}

/// What protects an image. Nothing of it is verified until [`Verity::check`].
pub struct Verity {
    pub root_hash: Sha256,
    pub signature: Option<Signature>,
    data: Region,
    hashes: Region,
}

impl Verity {
    pub(super) fn of(disk: Disk) -> Result<Option<Self>> {
        let Some(hashes) = disk.hashes else {
            return match disk.signature {
                Some(_) => Err(damaged("it has a signature and no hash tree").into()),
                None => Ok(None),
            };
        };
        let halves = [disk.data.uuid, hashes.uuid];
        let root_hash = Sha256(std::array::from_fn(|index| halves.as_flattened()[index]));
        let signature = disk
            .signature
            .map(|partition| signature(&partition.region, root_hash));
        Ok(Some(Self {
            root_hash,
            signature: signature.transpose()?,
            data: disk.data.region,
            hashes: hashes.region,
        }))
    }

    /// Reads the whole file system, and fails unless it and the hash tree give the root hash.
    /// `task` advances by the file system's size.
    pub fn check(&self, task: &dyn Task) -> Result<()> {
        let tree = HashTree::read(&self.hashes)?;
        // Bytes beyond the tree's data would be read without being verified.
        if self.data.size() - self.data.size() % BLOCK > tree.data_size() {
            return Err(damaged("its hash tree does not cover its file system").into());
        }
        if tree.compare(&self.data, &self.hashes, task)? == self.root_hash {
            Ok(())
        } else {
            Err(damaged("its hash tree does not give its root hash").into())
        }
    }
}

fn signature(partition: &Region, root_hash: Sha256) -> io::Result<Signature> {
    let invalid = || damaged("its signature partition is not valid");
    if partition.size() > MAX_SIGNATURE_SIZE {
        return Err(invalid());
    }
    let mut bytes = partition.read(0, partition.size() as usize)?;
    while bytes.pop_if(|byte| *byte == 0).is_some() {}
    let json: SignatureJson = serde_json::from_slice(&bytes).map_err(|_| invalid())?;
    if json.root_hash != root_hash {
        return Err(damaged("its signature is for another root hash"));
    }
    let digits: String = json.signature.split_whitespace().collect();
    Ok(Signature {
        pkcs7: BASE64_STANDARD.decode(digits).map_err(|_| invalid())?,
        certificate: json.certificate_fingerprint,
    })
}
