//! dm-verity's hash partition: a superblock, then each level of digests, the top one first.

use std::io;
use std::sync::Arc;

use sha2::Digest;

use crate::image::format::bytes::{Fields, Record, Region, damaged};
use crate::image::format::gpt::Uuid;
use crate::support::digest::Sha256;
use crate::support::error::{Result, error};
use crate::support::parallel::Ordered;
use crate::support::progress::Task;

const MAGIC: &[u8; 8] = b"verity\0\0";
const VERSION: u32 = 1;
/// In this hash type, the salt comes before the block and not after it.
const HASH_TYPE: u32 = 1;
const ALGORITHM: &[u8] = b"sha256";
const ALGORITHM_FIELD: usize = 32;
const SUPERBLOCK_SIZE: usize = 512;
const MAX_SALT: usize = 256;
const DIGEST_SIZE: u64 = 32;
pub const BLOCK: u64 = 4096;

pub struct HashTree {
    data_block: u64,
    hash_block: u64,
    data_blocks: u64,
    salt: Arc<[u8]>,
}

impl HashTree {
    /// The data must be a whole number of blocks.
    pub fn new(data_size: u64, salt: Sha256) -> Self {
        Self {
            data_block: BLOCK,
            hash_block: BLOCK,
            data_blocks: data_size / BLOCK,
            salt: salt.0.into(),
        }
    }

    pub fn read(hashes: &Region) -> Result<Self> {
        let superblock = hashes.read(0, SUPERBLOCK_SIZE)?;
        let mut fields = &superblock[..];
        let (magic, version, hash_type) = (fields.array()?, fields.u32()?, fields.u32()?);
        let (_uuid, algorithm) = (fields.array::<16>()?, fields.array::<ALGORITHM_FIELD>()?);
        let [data_block, hash_block] = [fields.u32()?, fields.u32()?].map(u64::from);
        let (data_blocks, salt_size) = (fields.u64()?, usize::from(fields.u16()?));
        let _padding = fields.array::<6>()?;
        let is_block = |size: u64| size.is_power_of_two() && (512..=BLOCK).contains(&size);
        if (&magic, version) != (MAGIC, VERSION)
            || !(is_block(data_block) && is_block(hash_block))
            || data_blocks == 0
            || salt_size > MAX_SALT
        {
            return Err(damaged("its hash tree has no valid superblock").into());
        }
        if hash_type != HASH_TYPE || algorithm.split(|byte| *byte == 0).next() != Some(ALGORITHM) {
            return Err(
                error!("its hash tree is not of SHA-256 in dm-verity's format 1")
                    .hint("check it with `veritysetup verify`"),
            );
        }
        Ok(Self {
            data_block,
            hash_block,
            data_blocks,
            salt: fields.text(salt_size, MAX_SALT)?.into(),
        })
    }

    pub fn data_size(&self) -> u64 {
        self.data_blocks.saturating_mul(self.data_block)
    }

    /// The tree's size in bytes, with its superblock.
    pub fn size(&self) -> u64 {
        self.hash_block + self.level_sizes().iter().sum::<u64>()
    }

    /// The size of each level in bytes, from the level that holds the data's digests up to the one that is a single block.
    fn level_sizes(&self) -> Vec<u64> {
        let (mut sizes, mut blocks) = (Vec::new(), self.data_blocks);
        while blocks > 1 {
            blocks = blocks.div_ceil(self.hash_block / DIGEST_SIZE);
            sizes.push(blocks * self.hash_block);
        }
        sizes
    }

    /// Fills `hashes`, which has the tree's size, and returns the root hash.
    pub fn write(
        &self,
        uuid: Uuid,
        data: &Region,
        hashes: &Region,
        task: &dyn Task,
    ) -> io::Result<Sha256> {
        let superblock = Record::new()
            .bytes(MAGIC)
            .u32(VERSION)
            .u32(HASH_TYPE)
            .bytes(&uuid)
            .bytes(ALGORITHM)
            .bytes(&[0; ALGORITHM_FIELD - ALGORITHM.len()])
            .u32(self.data_block as u32)
            .u32(self.hash_block as u32)
            .u64(self.data_blocks)
            .u16(self.salt.len() as u16)
            .bytes(&[0; 6])
            .bytes(&self.salt);
        hashes.write(0, &superblock)?;
        self.climb(data, hashes, task, |at, block| hashes.write(at, block))
    }

    /// Verifies every block of `hashes` against `data`, and returns the root hash that they have.
    pub fn compare(&self, data: &Region, hashes: &Region, task: &dyn Task) -> io::Result<Sha256> {
        self.climb(data, hashes, task, |at, block| {
            if hashes.has(at, block)? {
                Ok(())
            } else {
                Err(damaged("its content and its hash tree disagree"))
            }
        })
    }

    /// Gives `settle` each block of digests and its place in `hashes`, where the next level finds it.
    fn climb(
        &self,
        data: &Region,
        hashes: &Region,
        task: &dyn Task,
        settle: impl Fn(u64, &[u8]) -> io::Result<()>,
    ) -> io::Result<Sha256> {
        let (mut below, mut block_size) = (data.part(0, self.data_size())?, self.data_block);
        let mut level_at = self.size();
        for (level, size) in self.level_sizes().into_iter().enumerate() {
            level_at -= size;
            let finish = |(at, block): (u64, io::Result<Vec<u8>>)| settle(at, &block?);
            let mut hashing = Ordered::new();
            let span = self.hash_block / DIGEST_SIZE * block_size;
            for index in 0..size / self.hash_block {
                let part = below.part(index * span, span.min(below.size() - index * span))?;
                if level == 0 {
                    task.advance(part.size());
                }
                let (at, salt) = (level_at + index * self.hash_block, self.salt.clone());
                let sizes = (block_size as usize, self.hash_block as usize);
                let job = move || (at, digests(&part, &salt, sizes.0, sizes.1));
                hashing.submit(job).map(finish).transpose()?;
            }
            hashing.try_for_each(finish)?;
            (below, block_size) = (hashes.part(level_at, size)?, self.hash_block);
        }
        Ok(digest(&self.salt, &below.read(0, block_size as usize)?))
    }
}

/// The digest of each block in `part`, padded to `size`.
fn digests(part: &Region, salt: &[u8], block_size: usize, size: usize) -> io::Result<Vec<u8>> {
    let bytes = part.read(0, part.size() as usize)?;
    let mut digests = Vec::with_capacity(size);
    for block in bytes.chunks(block_size) {
        digests.extend(digest(salt, block).0);
    }
    digests.resize(size, 0);
    Ok(digests)
}

fn digest(salt: &[u8], block: &[u8]) -> Sha256 {
    let hasher = sha2::Sha256::new_with_prefix(salt).chain_update(block);
    Sha256(hasher.finalize().into())
}
