//! The files' bytes: blocks for a large file, and a share of a fragment for a small one.

use std::collections::HashMap;
use std::io::{self, Write};

use super::compressor::Packed;
use super::table::Output;
use super::{Compressor, narrow};
use crate::image::format::bytes::Record;
use crate::image::tree::{BLOCK_SIZE, Content, Tree};
use crate::support::digest::Sha256;
use crate::support::parallel::Ordered;
use crate::support::progress::Task;

/// Set in the length of a block that is not compressed.
pub const PLAIN_BLOCK: u32 = 1 << 24;

/// Where everything went. Equal contents are written once.
#[derive(Default)]
pub struct Data {
    places: HashMap<Sha256, Place>,
    runs: Vec<Run>,
    pub fragments: Vec<Fragment>,
}

#[derive(Clone, Copy)]
enum Place {
    Fragment { index: u32, offset: u32 },
    Run(u32),
}

/// A large file's blocks, which follow one another in the image.
#[derive(Default)]
pub struct Run {
    pub start: u64,
    /// 0 stands for a block of zeros, which takes no room.
    pub lengths: Vec<u32>,
}

/// One block that holds several small files.
pub struct Fragment {
    start: u64,
    length: u32,
}

impl Fragment {
    pub fn record(&self) -> Record {
        Record::new().u64(self.start).u32(self.length).u32(0)
    }
}

impl Data {
    /// The blocks of a file that fills at least one.
    pub fn run(&self, content: &Content) -> Option<&Run> {
        match self.places.get(&content.sha256())? {
            Place::Run(index) => self.runs.get(*index as usize),
            Place::Fragment { .. } => None,
        }
    }

    /// The fragment that holds a small file, and the file's offset in it.
    pub fn share(&self, content: &Content) -> Option<(u32, u32)> {
        match self.places.get(&content.sha256())? {
            Place::Fragment { index, offset } => Some((*index, *offset)),
            Place::Run(_) => None,
        }
    }
}

pub fn write(
    tree: &Tree,
    compressor: Compressor,
    out: &mut Output<impl Write>,
    task: &dyn Task,
) -> io::Result<Data> {
    let mut writer = Writer {
        compressor,
        out,
        task,
        data: Data::default(),
        packing: Ordered::new(),
        open_fragment: Vec::new(),
        open_fragment_size: 0,
        closed_fragments: 0,
    };
    for content in tree.iter().filter_map(|(_, node)| node.content()) {
        writer.add(content)?;
    }
    writer.close_fragment()?;
    while let Some(done) = writer.packing.next() {
        writer.append(done?)?;
    }
    Ok(writer.data)
}

struct Writer<'a, W> {
    compressor: Compressor,
    out: &'a mut Output<W>,
    task: &'a dyn Task,
    data: Data,
    packing: Ordered<io::Result<Done>>,
    open_fragment: Vec<Content>,
    open_fragment_size: usize,
    closed_fragments: u32,
}

/// A block that is ready to be written.
struct Done {
    /// `None` for a fragment.
    run: Option<usize>,
    /// `None` for a hole.
    packed: Option<Packed>,
    plain_size: usize,
}

impl<W: Write> Writer<'_, W> {
    fn add(&mut self, content: &Content) -> io::Result<()> {
        if content.size() == 0 || self.data.places.contains_key(&content.sha256()) {
            self.task.advance(content.size());
            return Ok(());
        }
        let place = if content.size() < BLOCK_SIZE as u64 {
            self.add_small(content)?
        } else {
            self.add_large(content)?
        };
        self.data.places.insert(content.sha256(), place);
        Ok(())
    }

    fn add_small(&mut self, content: &Content) -> io::Result<Place> {
        let size = content.block_size(0);
        if self.open_fragment_size + size > BLOCK_SIZE {
            self.close_fragment()?;
        }
        let offset = narrow(self.open_fragment_size)?;
        self.open_fragment.push(content.clone());
        self.open_fragment_size += size;
        let index = self.closed_fragments;
        Ok(Place::Fragment { index, offset })
    }

    fn close_fragment(&mut self) -> io::Result<()> {
        if self.open_fragment.is_empty() {
            return Ok(());
        }
        let files = std::mem::take(&mut self.open_fragment);
        let plain_size = std::mem::take(&mut self.open_fragment_size);
        let compressor = self.compressor;
        self.closed_fragments += 1;
        self.submit(move || {
            let mut block = Vec::with_capacity(plain_size);
            for file in files {
                block.extend(file.block(0)?);
            }
            Ok(Done {
                run: None,
                packed: Some(compressor.pack(block)?),
                plain_size,
            })
        })
    }

    /// The last, short block is not put in a fragment, because the store has it compressed already.
    fn add_large(&mut self, content: &Content) -> io::Result<Place> {
        let (run, compressor) = (self.data.runs.len(), self.compressor);
        self.data.runs.push(Run::default());
        for index in 0..content.block_count() {
            let content = content.clone();
            self.submit(move || {
                Ok(Done {
                    run: Some(run),
                    packed: compressor.pack_block(&content, index)?,
                    plain_size: content.block_size(index),
                })
            })?;
        }
        Ok(Place::Run(narrow(run)?))
    }

    fn submit(
        &mut self,
        job: impl FnOnce() -> io::Result<Done> + Send + 'static,
    ) -> io::Result<()> {
        match self.packing.submit(job) {
            Some(done) => self.append(done?),
            None => Ok(()),
        }
    }

    fn append(&mut self, done: Done) -> io::Result<()> {
        let start = self.out.position();
        let mut length = 0;
        if let Some(packed) = done.packed {
            self.out.append(&packed.bytes)?;
            length = narrow(packed.bytes.len())?;
            if !packed.is_compressed {
                length |= PLAIN_BLOCK;
            }
        }
        match done.run.and_then(|run| self.data.runs.get_mut(run)) {
            None => self.data.fragments.push(Fragment { start, length }),
            Some(run) => {
                if run.lengths.is_empty() {
                    run.start = start;
                }
                run.lengths.push(length);
            }
        }
        self.task.advance(done.plain_size as u64);
        Ok(())
    }
}
