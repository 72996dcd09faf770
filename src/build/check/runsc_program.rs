//! Which flags a runsc program has, found without running it.
//!
//! Each flag is a field of runsc's configuration with the tag `flag:"NAME"`. runsc reads those tags
//! by reflection, so Go keeps them in every build, stripped or not.

use std::io::{Read, Seek, SeekFrom};

use memchr::memmem;

use super::elf::Elf;
use crate::image::tree::BLOCK_SIZE;
use crate::support::error::Result;

/// Every release has this flag, so a program without its tag is a wrapper or no runsc at all.
const ALWAYS_THERE: &str = "platform";

/// Flags that runsc still takes and no longer acts on. They have no field, and so no tag.
const RETIRED: [&str; 6] = [
    "buffer-pooling",
    "cgroupfs",
    "fuse",
    "lisafs",
    "save-restore-netstack",
    "vfs2",
];

/// Those of `flags` that the program lacks, or `None` if it does not show its flags.
pub fn lacking<'a>(
    mut program: impl Read + Seek,
    flags: impl Iterator<Item = &'a str>,
) -> Result<Option<Vec<&'a str>>> {
    let needle = |flag: &'a str| {
        if RETIRED.contains(&flag) {
            (flag, flag.to_owned())
        } else {
            (flag, format!("flag:\"{flag}\""))
        }
    };
    let mut missing: Vec<_> = flags.chain([ALWAYS_THERE]).map(needle).collect();
    let overlap = missing.iter().map(|(_, needle)| needle.len()).max();

    // The tags stand within the first megabytes of the constants, so a sound recipe reads little.
    let constants = Elf::read(&mut program).map_or(0, |elf| elf.constants_offset);
    program.seek(SeekFrom::Start(constants))?;
    let mut window = Vec::new();
    while !missing.is_empty() {
        window.drain(..window.len().saturating_sub(overlap.unwrap_or(0)));
        if (&mut program)
            .take(BLOCK_SIZE as u64)
            .read_to_end(&mut window)?
            == 0
        {
            break;
        }
        missing.retain(|(_, needle)| memmem::find(&window, needle.as_bytes()).is_none());
    }
    let missing: Vec<_> = missing.into_iter().map(|(flag, _)| flag).collect();
    Ok((!missing.contains(&ALWAYS_THERE)).then_some(missing))
}
