//! The nodegraft that a bundle carries for the far side.

use std::hint::black_box;
use std::io::Cursor;
use std::path::Path;

use crate::build::check::elf::Elf;
use crate::build::pipeline::Session;
use crate::image::store::Blob;
use crate::support::arch::Arch;
use crate::support::error::{Context, Result, error};
use crate::support::{disk, text};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Every binary of this version has this text, so one for another architecture is known without running it.
static MARK: &str = concat!("<nodegraft ", env!("CARGO_PKG_VERSION"), ">");
const SIZE_LIMIT: u64 = 1 << 30;

/// Copies the program into the store. Another version is refused, since it would build other bytes.
pub fn read(path: &Path, session: Session<'_>) -> Result<(Arch, Blob)> {
    let shown = path.display();
    disk::refuse_irregular(path)?;
    let bytes = text::read_limited(disk::open(path)?, SIZE_LIMIT)
        .context(|| format!("cannot read {shown}"))?;
    let elf = Elf::read(Cursor::new(&bytes)).unwrap_or_default();
    let Some(arch) = elf.arch().filter(|_| elf.is_loadable) else {
        return Err(error!("{shown} is not a Linux program for amd64 or arm64")
            .hint("give the file `nodegraft` from a release's archive"));
    };
    // The optimizer could otherwise turn the text into instructions.
    if memchr::memmem::find(&bytes, black_box(MARK).as_bytes()).is_none() {
        return Err(error!("{shown} is not nodegraft {VERSION}")
            .hint("only the same version builds the same bytes: make the bundle with the version that it is to carry"));
    }
    if let Some(loader) = elf.interpreter {
        let warning =
            error!("{shown} is not static: the far side needs {loader} and its libraries");
        session
            .progress
            .warn(&warning.hint("a release's binary is static, and runs on any Linux"));
    }
    Ok((arch, session.store.add_local(&*bytes)?))
}
