//! The toolchain and the modules that the Go linker records in a program.

use std::io::{Read, Seek};

use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, ReadCache, ReadRef, elf};

const SECTION: &[u8] = b".go.buildinfo";
const MAGIC: &[u8] = b"\xff Go buildinf:";
const HEADER_SIZE: usize = 32;
/// Since Go 1.18 the two strings follow the header. Before, it points at them.
const INLINE_FLAG: u8 = 2;
/// Stands on both sides of the module list.
const SENTINEL_SIZE: usize = 16;
/// No real program comes near these, and a damaged one must not exhaust memory.
const MAX_BYTES: u64 = 4 << 20;
const MAX_SECTIONS: u64 = 4096;

#[derive(Debug, PartialEq)]
pub struct BuildInfo {
    /// Such as `1.24.4`.
    pub toolchain: String,
    /// The main one first. A build without modules has none.
    pub modules: Vec<Module>,
}

#[derive(Debug, PartialEq)]
pub struct Module {
    pub path: String,
    /// `None` for one that was built from a local directory.
    pub version: Option<String>,
}

/// Reads the headers and one section. `None` for all but a sound 64-bit Go program.
pub fn read(file: impl Read + Seek) -> Option<BuildInfo> {
    let data = &ReadCache::new(file);
    let header = elf::FileHeader64::<LE>::parse(data).ok()?;
    header.endian().ok()?;
    if header.shnum(LE, data).ok()? as u64 > MAX_SECTIONS {
        return None;
    }
    let sections = header.sections(LE, data).ok()?;
    let (_, section) = sections.section_by_name(LE, SECTION)?;
    let size = section.sh_size(LE).min(MAX_BYTES);
    let bytes = data.read_bytes_at(section.sh_offset(LE), size).ok()?;
    let (head, rest) = bytes.split_at_checked(HEADER_SIZE)?;
    let (&[_, flags], pointers) = head.strip_prefix(MAGIC)?.split_first_chunk()?;
    let (toolchain, list) = if flags & INLINE_FLAG != 0 {
        let (toolchain, rest) = inline_string(rest)?;
        (toolchain, inline_string(rest)?.0)
    } else {
        let [toolchain, list] = two_numbers(pointers)?.map(|at| string_at(header, data, at));
        (toolchain?, list.unwrap_or_default())
    };
    let list = list.get(SENTINEL_SIZE..list.len().saturating_sub(SENTINEL_SIZE));
    // Experiments follow the version, and a development build has a word before it.
    let mut words = str::from_utf8(toolchain).ok()?.split_whitespace();
    let toolchain = words.find_map(|word| word.strip_prefix("go"))?;
    Some(BuildInfo {
        toolchain: toolchain.split("-X:").next()?.to_owned(),
        modules: modules(&String::from_utf8_lossy(list.unwrap_or_default())),
    })
}

/// A string after its length, and what follows it.
fn inline_string(mut bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let length = prost::decode_length_delimiter(&mut bytes).ok()?;
    bytes.split_at_checked(length)
}

fn two_numbers(bytes: &[u8]) -> Option<[u64; 2]> {
    let (numbers, _) = bytes.as_chunks();
    Some(numbers.first_chunk()?.map(u64::from_le_bytes))
}

/// The string whose address and length are at `address` in memory.
fn string_at<'d>(
    header: &elf::FileHeader64<LE>,
    data: impl ReadRef<'d>,
    address: u64,
) -> Option<&'d [u8]> {
    if header.phnum(LE, data).ok()? as u64 > MAX_SECTIONS {
        return None;
    }
    let segments = header.program_headers(LE, data).ok()?;
    let load = |address: u64, size: u64| {
        let offset = segments.iter().find_map(|segment| {
            let inside = address.checked_sub(segment.p_vaddr(LE))?;
            (segment.p_type(LE) == elf::PT_LOAD && inside < segment.p_filesz(LE))
                .then(|| segment.p_offset(LE).saturating_add(inside))
        });
        data.read_bytes_at(offset?, size.min(MAX_BYTES)).ok()
    };
    let [start, length] = two_numbers(load(address, 16)?)?;
    load(start, length)
}

/// A `=>` line replaces the module before it, by another or by a local directory.
fn modules(list: &str) -> Vec<Module> {
    let mut modules = Vec::new();
    for line in list.lines() {
        let mut fields = line.split('\t');
        let (Some(kind), Some(path)) = (fields.next(), fields.next()) else {
            continue;
        };
        let version = fields.next().filter(|version| version.starts_with('v'));
        let module = Module {
            path: path.to_owned(),
            version: version.map(str::to_owned),
        };
        match (kind, modules.last_mut()) {
            ("mod" | "dep", _) if !path.is_empty() => modules.push(module),
            ("=>", Some(replaced)) if version.is_some() => *replaced = module,
            ("=>", Some(replaced)) => replaced.version = None,
            _ => {}
        }
    }
    modules
}
