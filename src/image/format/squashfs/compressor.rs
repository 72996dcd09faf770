//! The compressors, set up as the kernel's decompressors need them.

use std::io::{self, Write};

use liblzma::stream::{Check, Filters, LzmaOptions, Stream};

use super::PLAIN_TABLE_BLOCK;
use crate::image::format::bytes::Record;
use crate::image::tree::content::{compress_frame, is_hole};
use crate::image::tree::{BLOCK_SIZE, Content};

const GZIP_LEVEL: u32 = 6;
const XZ_PRESET: u32 = 6;
const XZ_LEAST_DICTIONARY: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compressor {
    Zstd,
    Gzip,
    Xz,
    Lz4,
    None,
}

/// A block as the image holds it.
pub struct Packed {
    pub bytes: Vec<u8>,
    pub is_compressed: bool,
}

impl Packed {
    fn compressed(bytes: Vec<u8>) -> Self {
        Self {
            bytes,
            is_compressed: true,
        }
    }

    fn plain(bytes: Vec<u8>) -> Self {
        Self {
            bytes,
            is_compressed: false,
        }
    }
}

impl Compressor {
    /// An image must name a compressor even if it uses none, and gzip is in the most kernels.
    pub(super) fn id(self) -> u16 {
        match self {
            Self::Gzip | Self::None => 1,
            Self::Xz => 4,
            Self::Lz4 => 5,
            Self::Zstd => 6,
        }
    }

    /// What follows the superblock. The kernel wants lz4 to name its variant, and there is only one.
    pub(super) fn options(self) -> Record {
        let (size, variant, flags) = (8, 1, 0);
        match self {
            Self::Lz4 => Record::new()
                .u16(PLAIN_TABLE_BLOCK | size)
                .u32(variant)
                .u32(flags),
            _ => Record::new(),
        }
    }

    /// Keeps the block as it is unless it shrinks.
    pub(super) fn pack(self, block: Vec<u8>) -> io::Result<Packed> {
        let compressed = match self {
            Self::Zstd => compress_frame(&block)?,
            Self::Gzip => zlib(&block)?,
            Self::Xz => xz(&block)?,
            Self::Lz4 => lz4_flex::block::compress(&block),
            Self::None => return Ok(Packed::plain(block)),
        };
        Ok(if compressed.len() < block.len() {
            Packed::compressed(compressed)
        } else {
            Packed::plain(block)
        })
    }

    /// One block of a file, or `None` for a block of zeros.
    pub(super) fn pack_block(self, content: &Content, index: usize) -> io::Result<Option<Packed>> {
        if self != Self::Zstd {
            let block = content.block(index)?;
            if is_hole(&block) {
                return Ok(None);
            }
            return self.pack(block).map(Some);
        }
        Ok(match content.frame(index)? {
            None => None,
            Some(frame) if frame.len() < content.block_size(index) => {
                Some(Packed::compressed(frame))
            }
            Some(_) => Some(Packed::plain(content.block(index)?)),
        })
    }
}

/// What squashfs calls gzip is a zlib stream.
fn zlib(block: &[u8]) -> io::Result<Vec<u8>> {
    let level = flate2::Compression::new(GZIP_LEVEL);
    let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), level);
    encoder.write_all(block)?;
    encoder.finish()
}

/// The kernel knows no check but CRC32, and no dictionary larger than a block.
fn xz(block: &[u8]) -> io::Result<Vec<u8>> {
    let dictionary = block.len().next_power_of_two();
    let mut options = LzmaOptions::new_preset(XZ_PRESET)?;
    options.dict_size(dictionary.clamp(XZ_LEAST_DICTIONARY, BLOCK_SIZE) as u32);
    let stream = Stream::new_stream_encoder(Filters::new().lzma2(&options), Check::Crc32)?;
    let mut encoder = liblzma::write::XzEncoder::new_stream(Vec::new(), stream);
    encoder.write_all(block)?;
    encoder.finish()
}
