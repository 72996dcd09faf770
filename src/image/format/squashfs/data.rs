//! The files' bytes: blocks for a large file, and a share of a fragment for a small one.

use std::collections::hash_map::{Entry, HashMap};
use std::io::{self, Write};

use super::compressor::Packed;
use super::fragments::{self, Fragment};
use super::table::Output;
use super::{Compressor, narrow};
use crate::image::format::bytes::Record;
use crate::image::store::Store;
use crate::image::tree::{BLOCK_SIZE, Content, Origin, Tree};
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
    pub fragments: Vec<WrittenBlock>,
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

/// Where a block went.
pub struct WrittenBlock {
    start: u64,
    length: u32,
}

impl WrittenBlock {
    pub fn record(&self) -> Record {
        Record::new().u64(self.start).u32(self.length).u32(0)
    }
}

impl Data {
    /// A large file's blocks, or the fragment that holds a small file and its offset there.
    /// An empty file has neither.
    pub fn place_of(&self, content: &Content) -> (Option<&Run>, Option<(u32, u32)>) {
        match self.places.get(&content.sha256()) {
            Some(Place::Run(index)) => (self.runs.get(*index as usize), None),
            Some(Place::Fragment { index, offset }) => (None, Some((*index, *offset))),
            None => (None, None),
        }
    }
}

/// The wiring's small files get fragments of their own, so that a changed setting leaves the
/// sources' fragments as `store` has them.
pub fn write(
    tree: &Tree,
    compressor: Compressor,
    store: Option<&Store>,
    out: &mut Output<impl Write>,
    task: &dyn Task,
) -> io::Result<Data> {
    let (mut of_sources, mut of_wiring) = (Vec::new(), Vec::new());
    for (_, node) in tree.iter() {
        if node.origin == Origin::Wiring {
            of_wiring.extend(node.content());
        } else {
            of_sources.extend(node.content());
        }
    }
    let mut writer = Writer {
        compressor,
        out,
        task,
        data: Data {
            places: HashMap::with_capacity(of_sources.len() + of_wiring.len()),
            ..Data::default()
        },
    };
    writer.add(&of_sources, store)?;
    writer.add(&of_wiring, None)?;
    Ok(writer.data)
}

struct Writer<'a, W> {
    compressor: Compressor,
    out: &'a mut Output<W>,
    task: &'a dyn Task,
    data: Data,
}

impl<W: Write> Writer<'_, W> {
    fn add(&mut self, files: &[&Content], store: Option<&Store>) -> io::Result<()> {
        let (mut large, mut fragments) = (Vec::new(), Vec::<Fragment>::new());
        for &file in files {
            let unplaced = match self.data.places.entry(file.sha256()) {
                Entry::Vacant(unplaced) if file.size() > 0 => unplaced,
                _ => {
                    self.task.advance(file.size());
                    continue;
                }
            };
            if file.size() >= BLOCK_SIZE as u64 {
                unplaced.insert(Place::Run(narrow(self.data.runs.len())?));
                large.push((self.data.runs.len(), file));
                self.data.runs.push(Run::default());
                continue;
            }
            let size = file.block_size(0);
            let mut open = fragments
                .pop_if(|last| last.size + size <= BLOCK_SIZE)
                .unwrap_or_default();
            unplaced.insert(Place::Fragment {
                index: narrow(self.data.fragments.len() + fragments.len())?,
                offset: narrow(open.size)?,
            });
            open.files.push(file.clone());
            open.size += size;
            fragments.push(open);
        }
        self.add_runs(&large)?;
        let mut sizes = fragments.iter().map(|fragment| fragment.size);
        fragments::pack(&fragments, self.compressor, store, |packed| {
            let written = self.append(Some(packed), sizes.next().unwrap_or(0))?;
            self.data.fragments.push(written);
            Ok(())
        })
    }

    /// A file's last, short block is not put in a fragment, because the store has it compressed already.
    fn add_runs(&mut self, files: &[(usize, &Content)]) -> io::Result<()> {
        let compressor = self.compressor;
        let mut packing = Ordered::new();
        for &(run, file) in files {
            for index in 0..file.block_count() {
                let file = file.clone();
                let pack = move || {
                    Ok(RunBlock {
                        run,
                        packed: compressor.pack_block(&file, index)?,
                        plain_size: file.block_size(index),
                    })
                };
                if let Some(block) = packing.submit(pack) {
                    self.extend_run(block)?;
                }
            }
        }
        packing.try_for_each(|block| self.extend_run(block))
    }

    fn extend_run(&mut self, block: io::Result<RunBlock>) -> io::Result<()> {
        let block = block?;
        let written = self.append(block.packed.as_ref(), block.plain_size)?;
        let run = &mut self.data.runs[block.run];
        if run.lengths.is_empty() {
            run.start = written.start;
        }
        run.lengths.push(written.length);
        Ok(())
    }

    fn append(&mut self, packed: Option<&Packed>, plain_size: usize) -> io::Result<WrittenBlock> {
        let start = self.out.position();
        let mut length = 0;
        if let Some(packed) = packed {
            self.out.append(&packed.bytes)?;
            length = narrow(packed.bytes.len())?;
            if !packed.is_compressed {
                length |= PLAIN_BLOCK;
            }
        }
        self.task.advance(plain_size as u64);
        Ok(WrittenBlock { start, length })
    }
}

/// A block of a large file that is ready to be written.
struct RunBlock {
    run: usize,
    /// `None` for a hole.
    packed: Option<Packed>,
    plain_size: usize,
}
