//! The blocks of files. With lz4 each block holds one extent: as much of the file as fits.

use std::collections::HashMap;
use std::io::{self, Write};

use super::{BLOCK, Compressor, Output, lz4};
use crate::image::format::bytes::Record;
use crate::image::tree::Content;
use crate::support::parallel::Ordered;
use crate::support::progress::Task;

/// What an index says of each 4096 bytes of a file: that a plain or a compressed extent starts
/// in them, or that none does.
pub const PLAIN_HEAD: u16 = 0;
pub const LZ4_HEAD: u16 = 1;
pub const NO_HEAD: u16 = 2;
pub const INDEX_ENTRY_SIZE: u64 = 8;
/// The index's header is all zeros, which means lz4 in blocks of the usual size.
pub const INDEX_HEADER_SIZE: u64 = 16;

/// Where each of the files went.
pub struct Stored {
    runs: Vec<Run>,
    run_of_file: Vec<usize>,
}

impl Stored {
    pub fn run(&self, file: usize) -> &Run {
        &self.runs[self.run_of_file[file]]
    }
}

/// A file's blocks, which follow one another in the image.
#[derive(Default)]
pub struct Run {
    pub first_block: u32,
    /// The length of each block's extent. One that is longer than a block is compressed.
    /// It is empty if none is, and then the file needs no index.
    pub extents: Vec<u32>,
}

impl Run {
    pub fn write_index(&self, out: &mut Output<impl Write>) -> io::Result<()> {
        let block = BLOCK as u64;
        out.append(&[0; INDEX_HEADER_SIZE as usize])?;
        let entry = |kind, at: u64| Record::new().u16(kind).u16((at % block) as u16);
        let (mut start, mut head) = (0, 0);
        for (address, length) in (self.first_block..).zip(&self.extents) {
            let end = start + u64::from(*length);
            let kind = if u64::from(*length) > block {
                LZ4_HEAD
            } else {
                PLAIN_HEAD
            };
            out.append(&entry(kind, start).u32(address))?;
            head = start / block;
            let next_head = end / block;
            for cluster in head + 1..next_head {
                let (back, ahead) = ((cluster - head) as u16, (next_head - cluster) as u16);
                out.append(&entry(NO_HEAD, start).u16(back).u16(ahead))?;
            }
            start = end;
        }
        // An extent of no bytes tells where the last one ends.
        if start % block != 0 && start / block > head {
            out.append(&entry(PLAIN_HEAD, start).u32(0))?;
        }
        Ok(())
    }
}

pub fn write(
    files: &[&Content],
    compressor: Compressor,
    out: &mut Output<impl Write>,
    task: &dyn Task,
) -> io::Result<Stored> {
    let mut copies = HashMap::new();
    for content in files {
        *copies.entry(content.sha256()).or_insert(0) += 1;
    }
    let mut runs: Vec<Run> = Vec::new();
    let mut run_of_file = Vec::new();
    let mut shared = HashMap::new();
    let mut packing = Ordered::new();
    for &content in files {
        if let Some(run) = shared.get(&content.sha256()) {
            run_of_file.push(*run);
            task.advance(content.size());
            continue;
        }
        let run = runs.len();
        runs.push(Run::default());
        run_of_file.push(run);
        let is_compressed = compressor == Compressor::Lz4
            && is_worth_compressing(content, copies[&content.sha256()])?;
        if !is_compressed {
            shared.insert(content.sha256(), run);
        }
        for index in 0..content.block_count() {
            let content = content.clone();
            let job =
                move || Ok::<_, io::Error>(Packed::of(run, content.block(index)?, is_compressed));
            if let Some(packed) = packing.submit(job) {
                packed?.append(&mut runs, out, task)?;
            }
        }
    }
    for packed in packing {
        packed?.append(&mut runs, out, task)?;
    }
    for run in &mut runs {
        if run.extents.iter().all(|length| *length as usize <= BLOCK) {
            run.extents = Vec::new();
        }
    }
    Ok(Stored { runs, run_of_file })
}

/// Before Linux 6.1, inodes may share plain blocks but not compressed ones. So equal files are
/// either stored once as they are, or each compressed: whichever is smaller, going by their middle.
fn is_worth_compressing(content: &Content, copies: usize) -> io::Result<bool> {
    if copies == 1 {
        return Ok(true);
    }
    let sample = content.block((content.block_count() - 1) / 2)?;
    let plain_blocks = sample.len().div_ceil(BLOCK);
    Ok(Packed::of(0, sample, true).extents.len() * copies < plain_blocks)
}

/// A part of a file, ready to be written. No extent crosses from one part into the next.
struct Packed {
    run: usize,
    plain_size: usize,
    bytes: Vec<u8>,
    extents: Vec<u32>,
}

impl Packed {
    fn of(run: usize, plain: Vec<u8>, is_compressed: bool) -> Self {
        let plain_size = plain.len();
        let (bytes, extents) = if is_compressed {
            compress(&plain)
        } else {
            (plain, Vec::new())
        };
        Self {
            run,
            plain_size,
            bytes,
            extents,
        }
    }

    fn append(
        self,
        runs: &mut [Run],
        out: &mut Output<impl Write>,
        task: &dyn Task,
    ) -> io::Result<()> {
        let (run, block) = (&mut runs[self.run], out.block()?);
        // Block 0 holds the superblock, so 0 means that the run has no block yet.
        if run.first_block == 0 {
            run.first_block = block;
        }
        run.extents.extend(self.extents);
        task.advance(self.plain_size as u64);
        out.append(&self.bytes)
    }
}

fn compress(plain: &[u8]) -> (Vec<u8>, Vec<u32>) {
    let (mut bytes, mut extents) = (Vec::new(), Vec::new());
    let (mut encoder, mut start) = (lz4::Encoder::new(plain), 0);
    while start < plain.len() {
        let (compressed, mut end) = encoder.fill(start, BLOCK);
        if end - start > BLOCK {
            bytes.resize(bytes.len() + BLOCK - compressed.len(), 0);
            bytes.extend(compressed);
        } else {
            end = plain.len().min(start + BLOCK);
            bytes.extend(&plain[start..end]);
        }
        extents.push((end - start) as u32);
        start = end;
    }
    (bytes, extents)
}
