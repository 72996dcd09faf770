//! What the kernel and the dynamic loader read of an ELF file.
//!
//! Like them, this goes by the program headers, since a file need not have sections.

use std::io::{Read, Seek};

use object::read::elf::{Dyn, FileHeader, ProgramHeader};
use object::{LittleEndian as LE, ReadCache, ReadRef, elf};

use crate::support::arch::Arch;
use crate::support::error::{Error, Result, error};
use crate::target::elf_machine;

/// No real file comes near these, and a damaged one must not exhaust memory.
const MAX_TABLE_BYTES: u64 = 1 << 20;
const MAX_VERSIONS: usize = 10_000;

#[derive(Clone, Debug, Default)]
pub struct Elf {
    pub machine: u16,
    /// Whether the file is 64-bit and little-endian, like all architectures that images are built for.
    is_le64: bool,
    /// Whether the file is a program or a shared library, and not an object file or a core dump.
    pub is_loadable: bool,
    /// Where the read-only segment after the code starts, or else 0.
    pub constants_offset: u64,
    pub interpreter: Option<String>,
    pub needed: Vec<String>,
    pub rpath: Option<String>,
    pub runpath: Option<String>,
    /// A library's name, and a symbol version that it must define.
    pub needed_versions: Vec<(String, String)>,
    pub defined_versions: Vec<String>,
}

impl Elf {
    /// Reads only the header if the file is for an architecture that no image is built for.
    pub fn read(file: impl Read + Seek) -> Result<Self> {
        let data = &ReadCache::new(file);
        let Ok(&[0x7f, b'E', b'L', b'F', class, order, .., t0, t1, m0, m1]) =
            data.read_bytes_at(0, 20)
        else {
            return Err(damaged(()));
        };
        let number = match order {
            1 => u16::from_le_bytes,
            2 => u16::from_be_bytes,
            _ => return Err(damaged(())),
        };
        let mut elf = Self {
            machine: number([m0, m1]),
            is_le64: (class, order) == (2, 1),
            is_loadable: [elf::ET_EXEC.0, elf::ET_DYN.0].contains(&number([t0, t1])),
            ..Self::default()
        };
        if elf.is_loadable && elf.arch().is_some() {
            elf.read_segments(data)?;
        }
        Ok(elf)
    }

    pub fn arch(&self) -> Option<Arch> {
        let is_own = |arch: &Arch| self.is_le64 && elf_machine(*arch) == self.machine;
        [Arch::Amd64, Arch::Arm64].into_iter().find(is_own)
    }

    /// The architecture's name, for messages.
    pub fn machine_name(&self) -> String {
        match (self.arch(), elf::Machine(self.machine)) {
            (Some(arch), _) => arch.to_string(),
            (_, elf::EM_386 | elf::EM_X86_64) => "32-bit x86".to_owned(),
            (_, elf::EM_ARM) => "32-bit Arm".to_owned(),
            (_, elf::EM_PPC | elf::EM_PPC64) => "PowerPC".to_owned(),
            (_, elf::EM_RISCV) => "RISC-V".to_owned(),
            (_, elf::EM_S390) => "s390".to_owned(),
            _ => format!("ELF machine {}", self.machine),
        }
    }

    fn read_segments<'d>(&mut self, data: impl ReadRef<'d>) -> Result<()> {
        let header = elf::FileHeader64::<LE>::parse(data)?;
        if u64::from(header.phnum(LE, data)?) > MAX_TABLE_BYTES / 64 {
            return Err(damaged(()));
        }
        let segments = header.program_headers(LE, data)?;
        let end = data.len().map_err(damaged)?;
        let loaded = || {
            segments
                .iter()
                .filter(|segment| segment.p_type(LE) == elf::PT_LOAD)
        };
        let is_cut_short = |segment: &elf::ProgramHeader64<LE>| {
            segment.p_filesz(LE) > 0
                && segment.p_offset(LE).saturating_add(segment.p_filesz(LE)) > end
        };
        if loaded().any(is_cut_short) {
            return Err(damaged(()));
        }
        let mut from_code = loaded().skip_while(|segment| segment.p_flags(LE).0 & elf::PF_X.0 == 0);
        // A linker may put the constants into the segment of the code.
        let after_code = from_code
            .nth(1)
            .filter(|segment| segment.p_flags(LE).0 & elf::PF_W.0 == 0);
        self.constants_offset = after_code.map_or(0, |segment| segment.p_offset(LE));

        let mut dynamic = &[][..];
        for segment in segments {
            if (1..=MAX_TABLE_BYTES).contains(&segment.p_filesz(LE)) {
                if let Some(path) = segment.interpreter(LE, data)? {
                    self.interpreter = Some(String::from_utf8_lossy(path).into_owned());
                }
                dynamic = segment.dynamic(LE, data)?.unwrap_or(dynamic);
            }
        }
        let entries = || {
            dynamic
                .iter()
                .take_while(|entry| entry.d_tag(LE) != elf::DT_NULL)
        };
        let values = |tag| {
            entries()
                .filter(move |entry| entry.d_tag(LE) == tag)
                .map(|entry| entry.d_val(LE))
        };
        let table = |tag| {
            let address = values(tag).next()?;
            loaded().find_map(|segment| {
                let inside = address.checked_sub(segment.p_vaddr(LE))?;
                (inside < segment.p_filesz(LE)).then(|| segment.p_offset(LE).saturating_add(inside))
            })
        };
        let strings = table(elf::DT_STRTAB);
        let string = |offset: u64| -> Result<String> {
            let start = strings.ok_or(()).map_err(damaged)?.saturating_add(offset);
            let bytes = data.read_bytes_at_until(start.min(end)..end, 0);
            Ok(String::from_utf8_lossy(bytes.map_err(damaged)?).into_owned())
        };

        self.needed = values(elf::DT_NEEDED).map(string).collect::<Result<_>>()?;
        self.rpath = values(elf::DT_RPATH).next().map(string).transpose()?;
        self.runpath = values(elf::DT_RUNPATH).next().map(string).transpose()?;

        let next = |record: &elf::Verneed<LE>| record.vn_next.get(LE);
        for (offset, library) in chain(data, table(elf::DT_VERNEED), next)? {
            let first = offset + u64::from(library.vn_aux.get(LE));
            let next = |record: &elf::Vernaux<LE>| record.vna_next.get(LE);
            for (_, version) in chain(data, Some(first), next)? {
                if version.vna_flags.get(LE).0 & elf::VER_FLG_WEAK.0 == 0 {
                    let library = string(library.vn_file.get(LE).into())?;
                    let version = string(version.vna_name.get(LE).into())?;
                    self.needed_versions.push((library, version));
                }
            }
            if self.needed_versions.len() > MAX_VERSIONS {
                return Err(damaged(()));
            }
        }
        let next = |record: &elf::Verdef<LE>| record.vd_next.get(LE);
        for (offset, version) in chain(data, table(elf::DT_VERDEF), next)? {
            let first = offset + u64::from(version.vd_aux.get(LE));
            let name: &elf::Verdaux<LE> = data.read_at(first).map_err(damaged)?;
            let name = string(name.vda_name.get(LE).into())?;
            self.defined_versions.push(name);
        }
        Ok(())
    }
}

/// Follows a list of records that each give the distance to the next, and returns them with their offsets.
fn chain<'d, T: object::Pod>(
    data: impl ReadRef<'d>,
    mut at: Option<u64>,
    distance: impl Fn(&T) -> u32,
) -> Result<Vec<(u64, &'d T)>> {
    let mut records = Vec::new();
    while let Some(offset) = at {
        if records.len() == MAX_VERSIONS {
            return Err(damaged(()));
        }
        let record = data.read_at(offset).map_err(damaged)?;
        records.push((offset, record));
        at = (distance(record) > 0).then(|| offset + u64::from(distance(record)));
    }
    Ok(records)
}

fn damaged((): ()) -> Error {
    error!("it is cut short or damaged")
}
