//! The virtual machine, which has no network card. It speaks through files in the overlay's directory.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use crate::deliver::disk_image::firmware::Uefi;
use crate::deliver::disk_image::overlay::{self, Overlay};
use crate::deliver::disk_image::process::{self, Background};
use crate::deliver::disk_image::programs::Emulator;
use crate::support::arch::Arch;
use crate::support::disk;
use crate::support::error::{Result, error};

pub const CONSOLE: &str = "console.log";
pub const JOURNAL: &str = "journal.log";
const REPORT: &str = "report";
const UEFI_VARIABLES: &str = "uefi-variables";
const DEVICES: &str = "-nodefaults -no-user-config -display none -nic none -m 4096 \
    -device virtio-blk-pci,drive=disk,bootindex=0 -device virtio-rng-pci -device virtio-serial-pci \
    -device virtserialport,chardev=report,name=nodegraft.report \
    -device virtserialport,chardev=journal,name=nodegraft.journal";

pub struct Machine {
    qemu: Background,
    errors: PathBuf,
    pub console: GrowingFile,
    pub report: GrowingFile,
}

impl Machine {
    pub fn start(
        overlay: &Overlay,
        emulator: &Emulator,
        arch: Arch,
        uses_kvm: bool,
    ) -> Result<Self> {
        let directory = &overlay.directory;
        let errors = directory.join("qemu.log");
        let drive = format!("file={},format=qcow2,cache=unsafe", overlay::FILE_NAME);
        let mut qemu = process::command(&emulator.qemu);
        qemu.args(processor(arch, uses_kvm).split(' '))
            .args(["-drive", &format!("if=none,id=disk,{drive}")])
            .args(["-serial", &format!("file:{CONSOLE}")])
            .args(["-chardev", &format!("file,id=report,path={REPORT}")])
            .args(["-chardev", &format!("file,id=journal,path={JOURNAL}")])
            .args(DEVICES.split(' '))
            .current_dir(directory)
            .stdout(Stdio::null())
            .stderr(File::create(&errors)?);
        match &emulator.uefi {
            Some(uefi) => qemu.args(flash_drives(uefi, directory)?),
            // The BIOS is to write to the serial port too. GRUB may not boot under it without a screen.
            None => qemu.args(["-machine", "graphics=off", "-vga", "std"]),
        };
        Ok(Self {
            console: GrowingFile::create(&directory.join(CONSOLE))?,
            report: GrowingFile::create(&directory.join(REPORT))?,
            qemu: Background::start(&mut qemu)?,
            errors,
        })
    }

    /// Whether the guest has switched the machine off. Fails if QEMU itself has.
    pub fn is_off(&self) -> Result<bool> {
        match self.qemu.exit_status()? {
            Some(status) if !status.success() => {
                let said = fs::read_to_string(&self.errors).unwrap_or_default();
                Err(error!("QEMU has ended with {status}: {}", said.trim()))
            }
            status => Ok(status.is_some()),
        }
    }
}

/// One emulated CPU is faster than each of several. Emulation is slow at five levels of page tables,
/// and at the bytewise copies that `erms` and `fsrm` invite.
fn processor(arch: Arch, uses_kvm: bool) -> &'static str {
    match (arch, uses_kvm) {
        (Arch::Amd64, true) => "-machine q35 -accel kvm -cpu host -smp 2",
        (Arch::Amd64, false) => "-machine q35 -accel tcg -cpu max,la57=off,erms=off,fsrm=off",
        (Arch::Arm64, true) => "-machine virt,gic-version=max -accel kvm -cpu host -smp 2",
        (Arch::Arm64, false) => "-machine virt,gic-version=3 -accel tcg -cpu neoverse-n1",
    }
}

/// The firmware writes to its variables, so it gets a copy of them.
fn flash_drives(Uefi { code, variables }: &Uefi, directory: &Path) -> Result<[String; 4]> {
    let mut copy = File::create(directory.join(UEFI_VARIABLES))?;
    std::io::copy(&mut disk::open(&variables.filename)?, &mut copy)?;
    let code_file = code.filename.to_string_lossy().replace(',', ",,");
    Ok([
        "-drive".to_owned(),
        format!(
            "if=pflash,readonly=on,format={},file={code_file}",
            code.format
        ),
        "-drive".to_owned(),
        format!(
            "if=pflash,format={},file={UEFI_VARIABLES}",
            variables.format
        ),
    ])
}

/// A file that QEMU is writing.
pub struct GrowingFile {
    reader: BufReader<File>,
    /// The line that has no end yet.
    unfinished: Vec<u8>,
}

impl GrowingFile {
    fn create(path: &Path) -> Result<Self> {
        File::create(path)?;
        Ok(Self {
            reader: BufReader::new(disk::open(path)?),
            unfinished: Vec::new(),
        })
    }

    /// The lines that have been completed since the last call, without a terminal's codes.
    pub fn new_lines(&mut self) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        while self.reader.read_until(b'\n', &mut self.unfinished)? > 0 {
            if self.unfinished.ends_with(b"\n") {
                let line = String::from_utf8_lossy(&self.unfinished);
                let line = console::strip_ansi_codes(&line);
                lines.push(line.replace(|c: char| c.is_control() && c != '\t', ""));
                self.unfinished.clear();
            }
        }
        Ok(lines)
    }
}
