//! Running systemd's programs on the live node.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::setup::SYSEXT_UNIT;
use crate::support::disk;
use crate::support::error::{Context, Result, error, optional};
use crate::support::progress::Progress;

/// Longer than systemd gives a unit to stop and to start.
const TIMEOUT: Duration = Duration::from_secs(300);
const TRIAL_FOLDER: &str = "/run/nodegraft-trial";
const FIRST_SYSTEMD_THAT_KEEPS_LABELS: u32 = 257;

pub struct Systemd<'p> {
    /// Each program holds it too, so the next run waits for what a killed one had started.
    pub lock: Option<File>,
    pub progress: &'p dyn Progress,
}

impl Systemd<'_> {
    /// Returns what the program printed. A missing program is a "not found" error.
    fn run(&self, program: &str, arguments: &[impl AsRef<OsStr>]) -> Result<String> {
        let words = arguments.iter().map(|word| word.as_ref().to_string_lossy());
        let line = words.fold(program.to_owned(), |line, word| format!("{line} {word}"));
        self.progress.detail(&format!("running {line}"));
        // Neither Ctrl-C nor a broken pipe may stop a merge halfway, when /usr is bare.
        let [mut output, mut messages] = [scratch_file()?, scratch_file()?];
        let lock = self.lock.as_ref().map(File::try_clone).transpose()?;
        let mut child = Command::new(program)
            .args(arguments)
            .process_group(0)
            .current_dir("/")
            .envs([("TMPDIR", "/run"), ("LC_ALL", "C"), ("SYSTEMD_COLORS", "0")])
            .stdin(lock.map_or_else(Stdio::null, Stdio::from))
            .stdout(output.try_clone()?)
            .stderr(messages.try_clone()?)
            .spawn()
            .map_err(|cause| disk::failure("run", program.as_ref(), cause))?;
        let deadline = Instant::now() + TIMEOUT;
        let status = loop {
            match child.try_wait()? {
                Some(status) => break status,
                None if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(10)),
                None => {
                    child.kill()?;
                    return Err(error!(
                        "`{line}` took more than {} seconds",
                        TIMEOUT.as_secs()
                    ));
                }
            }
        };
        if status.success() {
            return Ok(contents(&mut output)?);
        }
        let messages = contents(&mut messages)?;
        let reason = match Vec::from_iter(messages.lines()).join(" ") {
            reason if reason.is_empty() => status.to_string(),
            reason => reason,
        };
        Err(error!("{reason}").context(format!("`{line}` failed")))
    }

    pub fn systemctl(&self, arguments: &[&str]) -> Result<String> {
        self.run("systemctl", arguments)
    }

    /// Some properties of each unit; `names` has commas between them.
    pub fn properties(&self, units: &[&str], names: &str) -> Result<Vec<BTreeMap<String, String>>> {
        let text = self.systemctl(&[&["show", "--property", names], units].concat())?;
        let parse = |block: &str| {
            let pairs = block.lines().filter_map(|line| line.split_once('='));
            pairs.map(|(k, v)| (k.to_owned(), v.to_owned())).collect()
        };
        Ok(text.split("\n\n").map(parse).collect())
    }

    /// `None` if the node has no systemd-sysext.
    pub fn sysext_version(&self) -> Result<Option<u32>> {
        let text = optional(self.run("systemd-sysext", &["--version"]))?;
        Ok(text.and_then(|text| {
            super::needs::numbers(&text)
                .first()?
                .to_owned()
                .try_into()
                .ok()
        }))
    }

    /// Merges the images that are in place now, instead of those that were.
    pub fn refresh(&self) -> Result<()> {
        let enforces = fs::read("/sys/fs/selinux/enforce").is_ok_and(|mode| mode == b"1");
        if enforces && self.sysext_version()? < Some(FIRST_SYSTEMD_THAT_KEEPS_LABELS) {
            // Outside its unit, it would give /usr a label that breaks the node.
            self.run("systemd-sysext", &["unmerge"])?;
            return self.systemctl(&["restart", SYSEXT_UNIT]).map(drop);
        }
        let refreshed = self.run("systemd-sysext", &["refresh"]).map(drop);
        refreshed.hint(
            match rustix::fs::access("/tmp", rustix::fs::Access::WRITE_OK) {
                Ok(()) => "one bad image stops them all: `nodegraft node status` lists each",
                Err(_) => "systemd 252 reads no image without a writable /tmp: mount a tmpfs there",
            },
        )
    }

    /// Has the kernel mount the image of the extension `name`, and takes it away again.
    /// Its file system starts at `offset`.
    pub fn try_mount(&self, image: &Path, name: &str, offset: u64) -> Result<()> {
        let release = format!("/usr/lib/extension-release.d/extension-release.{name}");
        let arguments: [&OsStr; 5] = [
            "--read-only".as_ref(),
            "--copy-from".as_ref(),
            image.as_ref(),
            release.as_ref(),
            "-".as_ref(),
        ];
        // systemd's own code also checks verity and signatures, as a merge does.
        let mounted = match optional(self.run("systemd-dissect", &arguments)) {
            Ok(None) => self.mount_plainly(image, offset),
            dissected => dissected.map(drop),
        };
        mounted.context(|| format!("this node cannot mount the image of `{name}`")).hint(
            match Path::new("/dev/loop-control").exists() {
                true => "`dmesg` may say why; most kernels mount `outputs.sysext: {format: squashfs, compression: gzip}`",
                false => "it has no loop devices, as in most containers: use `--root / --copy` there",
            },
        )
    }

    fn mount_plainly(&self, image: &Path, offset: u64) -> Result<()> {
        let options = format!("loop,offset={offset},ro,nodev,nosuid,noexec");
        disk::create_dir_all(TRIAL_FOLDER.as_ref())?;
        let arguments: [&OsStr; 4] = [
            "-o".as_ref(),
            options.as_ref(),
            image.as_ref(),
            TRIAL_FOLDER.as_ref(),
        ];
        let mounted = self.run("mount", &arguments);
        clear_trial_mount();
        mounted.map(drop)
    }
}

/// There is usually nothing to clear.
pub fn clear_trial_mount() {
    _ = rustix::mount::unmount(TRIAL_FOLDER, rustix::mount::UnmountFlags::DETACH);
    _ = fs::remove_dir(TRIAL_FOLDER);
}

/// In memory, since a node may have no writable `/tmp`.
fn scratch_file() -> io::Result<File> {
    Ok(rustix::fs::memfd_create("nodegraft", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}

fn contents(file: &mut File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(1 << 20).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
