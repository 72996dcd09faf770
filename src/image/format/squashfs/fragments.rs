//! The blocks that small files share. The cache keeps them, so that a rebuild need not compress them again.

use std::io;

use sha2::Digest;

use super::Compressor;
use super::compressor::Packed;
use crate::image::store::{PreparedEntry, PreparedKey, Shape, Store};
use crate::image::tree::{Content, Mode};
use crate::support::digest::Sha256;
use crate::support::parallel::Ordered;

/// The small files of one block.
#[derive(Clone, Default)]
pub struct Fragment {
    pub files: Vec<Content>,
    pub size: usize,
}

impl Fragment {
    fn pack(&self, compressor: Compressor) -> io::Result<Packed> {
        let mut block = Vec::with_capacity(self.size);
        for file in &self.files {
            block.extend(file.block(0)?);
        }
        compressor.pack(block)
    }
}

/// Hands each fragment to `append`, in order, as the image holds it.
pub fn pack(
    fragments: &[Fragment],
    compressor: Compressor,
    store: Option<&Store>,
    mut append: impl FnMut(&Packed) -> io::Result<()>,
) -> io::Result<()> {
    // A key names the version of zstd, and of no other compressor.
    let Some(store) = store.filter(|_| compressor == Compressor::Zstd && !fragments.is_empty())
    else {
        return compress(fragments, compressor, append);
    };
    let key = key_of(fragments);
    if let Ok(kept) = store.prepared(key) {
        let mut blocks = kept.entries.values().filter_map(PreparedEntry::content);
        return fragments.iter().try_for_each(|fragment| {
            let block = blocks.next().ok_or(io::ErrorKind::UnexpectedEof)?;
            let bytes = block.block(0)?;
            append(&Packed {
                is_compressed: bytes.len() < fragment.size,
                bytes,
            })
        });
    }
    // A cache that cannot take the fragments costs the next build some time, and is no reason to fail.
    let mut keeper = store.prepared_writer().ok();
    let mut number = 0;
    compress(fragments, compressor, |packed| {
        number += 1;
        keeper = keeper.take().and_then(|mut keeper| {
            let name = format!("{number:010}").parse().ok()?;
            let added = keeper.add_file(name, Mode::FILE, false, &mut packed.bytes.as_slice());
            added.is_ok().then_some(keeper)
        });
        append(packed)
    })?;
    if let Some(keeper) = keeper {
        let _ = keeper.finish(key, Shape::Archive);
    }
    Ok(())
}

fn compress(
    fragments: &[Fragment],
    compressor: Compressor,
    mut append: impl FnMut(&Packed) -> io::Result<()>,
) -> io::Result<()> {
    let mut packing = Ordered::new();
    for fragment in fragments {
        let fragment = fragment.clone();
        if let Some(packed) = packing.submit(move || fragment.pack(compressor)) {
            append(&packed?)?;
        }
    }
    packing.try_for_each(|packed| append(&packed?))
}

/// The files' digests decide their sizes, and so where each fragment ends.
fn key_of(fragments: &[Fragment]) -> PreparedKey {
    let mut files = sha2::Sha256::new();
    for file in fragments.iter().flat_map(|fragment| &fragment.files) {
        files.update(file.sha256().0);
    }
    PreparedKey::new("fragments", Sha256(files.finalize().into()))
}
