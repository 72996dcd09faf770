//! An image that stands in for the pause image, on a machine that cannot pull one.

use serde_json::json;

use crate::support::arch::Arch;
use crate::support::digest::Sha256;
use crate::support::error::Result;
use crate::target::elf_machine;

/// The guest's script knows the image by this name.
const NAME: &str = "nodegraft.invalid/stand-in:1";
const LOAD_ADDRESS: u64 = 0x40_0000;
const FILE_HEADER_SIZE: u64 = 64;
const PROGRAM_HEADER_SIZE: u64 = 56;

/// An archive that `ctr images import` takes.
pub fn pause_image(arch: Arch) -> Result<Vec<u8>> {
    let layer = archive(&[("pause", &program(arch))])?;
    let config = json!({
        "architecture": arch.name(),
        "os": "linux",
        "config": {"Entrypoint": ["/pause"], "User": "65535:65535"},
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", Sha256::of(&layer))]},
    });
    let manifest = json!([{"Config": "config.json", "Layers": ["layer.tar"], "RepoTags": [NAME]}]);
    archive(&[
        ("layer.tar", &layer),
        ("config.json", config.to_string().as_bytes()),
        ("manifest.json", manifest.to_string().as_bytes()),
    ])
}

fn archive(files: &[(&str, &[u8])]) -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for &(name, bytes) in files {
        let mut header = tar::Header::new_ustar();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o755);
        archive.append_data(&mut header, name, bytes)?;
    }
    Ok(archive.into_inner()?)
}

/// Machine code that sleeps until it is killed.
fn code(arch: Arch) -> Vec<u8> {
    match arch {
        Arch::Amd64 => vec![
            0xb8, 34, 0, 0, 0, // mov eax, SYS_pause
            0x0f, 0x05, // syscall
            0xeb, 0xf7, // jmp to the start
        ],
        Arch::Arm64 => [
            0xd280_0000, // mov x0, 0
            0xd280_0001, // mov x1, 0
            0xd280_0002, // mov x2, 0
            0xd280_0003, // mov x3, 0
            0xd280_0928, // mov x8, SYS_ppoll
            0xd400_0001, // svc 0
            0x17ff_fffa, // b to the start
        ]
        .map(u32::to_le_bytes)
        .concat(),
    }
}

/// A static ELF file with one segment, which is the whole file.
fn program(arch: Arch) -> Vec<u8> {
    let code = code(arch);
    let headers_size = FILE_HEADER_SIZE + PROGRAM_HEADER_SIZE;
    let file_size = headers_size + code.len() as u64;
    // Each field is a value and its size in bytes.
    let fields: [(u64, usize); 19] = [
        (2, 2),                           // e_type: an executable
        (elf_machine(arch).into(), 2),    // e_machine
        (1, 4),                           // e_version
        (LOAD_ADDRESS + headers_size, 8), // e_entry
        (FILE_HEADER_SIZE, 8),            // e_phoff
        (0, 8),                           // e_shoff
        (0, 4),                           // e_flags
        (FILE_HEADER_SIZE, 2),            // e_ehsize
        (PROGRAM_HEADER_SIZE, 2),         // e_phentsize
        (1, 2),                           // e_phnum
        (0, 6),                           // e_shentsize, e_shnum and e_shstrndx
        (1, 4),                           // p_type: loaded
        (5, 4),                           // p_flags: readable and executable
        (0, 8),                           // p_offset
        (LOAD_ADDRESS, 8),                // p_vaddr
        (LOAD_ADDRESS, 8),                // p_paddr
        (file_size, 8),                   // p_filesz
        (file_size, 8),                   // p_memsz
        (1 << 16, 8),                     // p_align: the largest page
    ];
    let mut file = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    for (value, size) in fields {
        file.extend(&value.to_le_bytes()[..size]);
    }
    file.extend(code);
    file
}
