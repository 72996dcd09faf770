//! A conversation with guestfish, which runs a small virtual machine that has the disk and no network.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::process::{ChildStdout, Stdio};

use super::overlay::{self, Overlay};
use super::process::{self, Background};
use crate::support::error::{Context, Error, Result, error};

/// guestfish is asked to print this after each answer.
const END_OF_ANSWER: &str = "nodegraft-end-of-answer";
/// SIGTERM is to stop only its QEMU. guestfish then ends by itself, and removes its socket from /tmp.
const IGNORING_SIGTERM: &str = r#"trap '' TERM; exec "$0""#;
/// An emulated processor does not speculate, and is slow at clearing and copying memory bytewise.
const EMULATED_KERNEL_OPTIONS: &str = "mitigations=off init_on_alloc=0 clearcpuid=erms,fsrm";

pub struct Guestfish {
    process: Background,
    answers: BufReader<ChildStdout>,
    errors: File,
}

impl Guestfish {
    pub fn launch(overlay: &Overlay, uses_kvm: bool) -> Result<Self> {
        let errors = overlay.directory.join("guestfish.log");
        let mut command = process::command("/bin/sh".as_ref());
        command
            .args(["-c", IGNORING_SIGTERM])
            .arg(&overlay.programs.guestfish)
            .current_dir(&overlay.directory)
            // Under libvirt, QEMU would be another user's process, which cannot open the overlay.
            .env("LIBGUESTFS_BACKEND", "direct")
            .env("LIBGUESTFS_TMPDIR", &overlay.directory)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(&errors)?);
        if !uses_kvm {
            command.env("LIBGUESTFS_BACKEND_SETTINGS", "force_tcg");
            command.env("LIBGUESTFS_APPEND", EMULATED_KERNEL_OPTIONS);
        }
        let process = Background::start(&mut command)?;
        let answers = process.take_stdout();
        let answers = answers.ok_or_else(|| error!("guestfish has no output"))?;
        let mut guestfish = Self {
            process,
            answers: BufReader::new(answers),
            errors: File::open(errors)?,
        };
        let drive = [overlay::FILE_NAME, "format:qcow2", "cachemode:unsafe"];
        guestfish
            .ask("add-drive", &drive)
            .and_then(|_| guestfish.ask("run", &[]))
            .context(|| "libguestfs does not start")
            .hint("it needs a kernel in /boot that you may read, and that kernel's modules; `libguestfs-test-tool` shows more")?;
        Ok(guestfish)
    }

    /// Runs a command, and returns the lines that it printed. Any failure ends guestfish.
    pub fn ask(&mut self, command: &str, arguments: &[&str]) -> Result<Vec<String>> {
        self.begin(command, arguments)?;
        self.answer()
    }

    /// Runs a command that answers `true` or `false`.
    pub fn holds(&mut self, command: &str, arguments: &[&str]) -> Result<bool> {
        Ok(self.ask(command, arguments)? == ["true"])
    }

    /// Starts a command, whose [`Guestfish::answer`] has to be read before the next.
    pub fn begin(&mut self, command: &str, arguments: &[&str]) -> Result<()> {
        let arguments = String::from_iter(arguments.iter().map(|argument| quoted(argument)));
        let lines = format!("{command}{arguments}\necho {END_OF_ANSWER}\n");
        self.process.write(&lines).map_err(|_| self.failure())
    }

    pub fn answer(&mut self) -> Result<Vec<String>> {
        let mut answer = Vec::new();
        for line in (&mut self.answers).split(b'\n') {
            let line = String::from_utf8_lossy(&line?).into_owned();
            if line == END_OF_ANSWER {
                // What a command has said although it did not fail is no cause of a later failure.
                self.errors.seek(SeekFrom::End(0))?;
                return Ok(answer);
            }
            answer.push(line);
        }
        Err(self.failure())
    }

    fn failure(&self) -> Error {
        let mut said = Vec::new();
        let _ = (&self.errors).read_to_end(&mut said);
        match String::from_utf8_lossy(&said).trim() {
            "" => error!("guestfish has ended"),
            said => Error::new(said),
        }
    }
}

/// An argument after a space. It may come from the disk, and guestfish runs what follows a bare `|`.
fn quoted(argument: &str) -> String {
    let escape = |byte: u8| {
        if byte.is_ascii_alphanumeric() || b"/:,=_-.".contains(&byte) {
            char::from(byte).to_string()
        } else {
            format!("\\x{byte:02x}")
        }
    };
    format!(" \"{}\"", String::from_iter(argument.bytes().map(escape)))
}
