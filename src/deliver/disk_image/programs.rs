//! Finding libguestfs and QEMU, and saying which packages are missing.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use super::firmware::Uefi;
use crate::support::arch::Arch;
use crate::support::error::{Context, Result, error};
use crate::support::text;

/// What has to be installed, and the packages that have it.
#[derive(Clone, Copy)]
struct Need {
    name: &'static str,
    debian: &'static str,
    fedora: &'static str,
}

const fn need(name: &'static str, debian: &'static str, fedora: &'static str) -> Need {
    Need {
        name,
        debian,
        fedora,
    }
}

const GUESTFISH: Need = need("guestfish", "guestfish", "libguestfs");
const FUSERMOUNT: Need = need("fusermount", "fuse3", "fuse");
const QEMU_IMG: Need = need("qemu-img", "qemu-utils", "qemu-img");

fn qemu_for(arch: Arch) -> Need {
    match arch {
        Arch::Amd64 => need("qemu-system-x86_64", "qemu-system-x86", "qemu-system-x86"),
        Arch::Arm64 => need(
            "qemu-system-aarch64",
            "qemu-system-arm",
            "qemu-system-aarch64",
        ),
    }
}

fn uefi_for(arch: Arch) -> Need {
    match arch {
        Arch::Amd64 => need("UEFI firmware for amd64", "ovmf", "edk2-ovmf"),
        Arch::Arm64 => need(
            "UEFI firmware for arm64",
            "qemu-efi-aarch64",
            "edk2-aarch64",
        ),
    }
}

/// The programs that open a disk.
pub struct Programs {
    pub guestfish: PathBuf,
    pub fusermount: PathBuf,
    pub qemu_img: PathBuf,
}

/// What boots a disk.
pub struct Emulator {
    pub qemu: PathBuf,
    /// Without it, QEMU uses its own BIOS.
    pub uefi: Option<Uefi>,
}

impl Programs {
    /// `boots` says that an [`Emulator`] will be needed too.
    pub fn find(boots: bool) -> Result<Self> {
        let mut missing = Missing::default();
        let programs = Self {
            guestfish: missing.program(GUESTFISH),
            fusermount: missing.program(FUSERMOUNT),
            qemu_img: missing.program(QEMU_IMG),
        };
        let architectures = [Arch::Amd64, Arch::Arm64].map(qemu_for);
        let has_qemu = architectures.iter().any(|qemu| on_path(qemu).is_some());
        if boots && !(has_qemu && missing.0.is_empty()) {
            // Only libguestfs can tell the disk's architecture, so this machine's stands for it.
            missing.emulator(Arch::host()?, true);
        }
        missing.refuse()?;
        open_device("/dev/fuse")
            .context(|| "cannot open /dev/fuse, through which the disk is mounted")
            .hint(
                "load the module `fuse`; give a container `--device /dev/fuse --cap-add SYS_ADMIN`",
            )?;
        Ok(programs)
    }
}

impl Emulator {
    pub fn find(arch: Arch, needs_uefi: bool) -> Result<Self> {
        let mut missing = Missing::default();
        let emulator = missing.emulator(arch, needs_uefi);
        missing.refuse()?;
        Ok(emulator)
    }
}

/// Whether KVM can run an ordinary guest of this architecture.
pub fn has_kvm_for(arch: Arch) -> bool {
    // Without VT-x or AMD-V, /dev/kvm is PVM's, under which only a kernel that was built for it boots.
    let has_hardware = || {
        let processors = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let mut flags = processors.split_whitespace();
        arch != Arch::Amd64 || flags.any(|flag| ["vmx", "svm"].contains(&flag))
    };
    Arch::host().ok() == Some(arch) && open_device("/dev/kvm").is_ok() && has_hardware()
}

fn open_device(path: &str) -> std::io::Result<File> {
    File::options().read(true).write(true).open(path)
}

fn on_path(program: &Need) -> Option<PathBuf> {
    let is_executable = |path: &PathBuf| {
        fs::metadata(path)
            .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    let directories = std::env::var_os("PATH")?;
    let mut paths = std::env::split_paths(&directories).map(|path| path.join(program.name));
    std::path::absolute(paths.find(is_executable)?).ok()
}

/// Collects what is not installed, for one message.
#[derive(Default)]
struct Missing(Vec<Need>);

impl Missing {
    fn program(&mut self, program: Need) -> PathBuf {
        let path = on_path(&program);
        self.0.extend(path.is_none().then_some(program));
        path.unwrap_or_default()
    }

    fn emulator(&mut self, arch: Arch, needs_uefi: bool) -> Emulator {
        let qemu = self.program(qemu_for(arch));
        let uefi = needs_uefi.then(|| Uefi::find(arch)).flatten();
        if needs_uefi && uefi.is_none() {
            self.0.push(uefi_for(arch));
        }
        Emulator { qemu, uefi }
    }

    fn refuse(self) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let names = text::list(self.0.iter().map(|need| need.name));
        let debian = Vec::from_iter(self.0.iter().map(|need| need.debian)).join(" ");
        let fedora = Vec::from_iter(self.0.iter().map(|need| need.fedora)).join(" ");
        Err(error!("this machine lacks {names}").hint(format!(
            "on Debian or Ubuntu, run `apt-get install {debian}`; on Fedora, `dnf install {fedora}`"
        )))
    }
}
