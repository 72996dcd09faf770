//! The node's container runtime: its unit, its socket, and whether it has taken up an extension.
//! Nothing else in `node` knows that it is containerd under the composer.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::cri::{Cri, Report};
use super::installed::Data;
use super::process::Process;
use super::systemd::Systemd;
use crate::disk;
use crate::error::{Result, error};

const UNIT: &str = "containerd.service";
const USUAL_SOCKET: &str = "/run/containerd/containerd.sock";
const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const COMPOSER_FOLDER: &str = "/run/nodegraft";
/// CRI answers only once it has found its pods again.
const START_TIMEOUT: Duration = Duration::from_secs(120);

/// The runtime as it is at one moment.
pub struct Runtime {
    pub unit: &'static str,
    pub socket: PathBuf,
    pub exists: bool,
    /// Differs with each start.
    pub invocation: String,
    pub kill_mode: String,
    process: Option<Process>,
    /// The composer's state, if it is of this start.
    state: Vec<(String, String)>,
}

impl Runtime {
    pub fn find(systemd: &Systemd<'_>, socket: Option<&Path>) -> Result<Self> {
        let mut unit = systemd.properties(UNIT, "LoadState,InvocationID,KillMode,MainPID")?;
        let mut take = |name| unit.remove(name).unwrap_or_default();
        let state = fs::read_to_string(Path::new(COMPOSER_FOLDER).join("state"));
        let state = (state.iter().flat_map(|text| text.lines()))
            .filter_map(|line| line.split_once('='))
            .map(|(key, value)| (key.to_owned(), value.to_owned()));
        let id = take("MainPID").parse().ok().filter(|&id| id != 0);
        let mut runtime = Self {
            unit: UNIT,
            socket: PathBuf::new(),
            exists: take("LoadState") == "loaded",
            invocation: take("InvocationID"),
            kill_mode: take("KillMode"),
            process: id.map(Process::with_id),
            state: state.collect(),
        };
        if runtime.facts("invocation").next() != Some(&runtime.invocation) {
            runtime.state.clear();
        }
        runtime.socket = socket.map_or_else(|| runtime.own_socket(), Path::to_owned);
        Ok(runtime)
    }

    fn facts(&self, key: &str) -> impl Iterator<Item = &str> {
        let found = self.state.iter().filter(move |(each, _)| each == key);
        found.map(|(_, value)| value.as_str())
    }

    /// containerd serves ttrpc beside gRPC, under the same name with a suffix.
    fn own_socket(&self) -> PathBuf {
        let served = || {
            let sockets = self.process.as_ref()?.sockets();
            let mut twins = sockets.iter().filter_map(|it| it.strip_suffix(".ttrpc"));
            twins.find(|it| sockets.contains(*it)).map(PathBuf::from)
        };
        let stated = self.facts("address").find(|address| !address.is_empty());
        (stated.map(PathBuf::from).or_else(served)).unwrap_or_else(|| USUAL_SOCKET.into())
    }

    pub fn is_running(&self) -> bool {
        self.process.is_some()
    }

    pub fn ask(&self) -> Result<(Cri, Report)> {
        let cri = Cri::connect(&self.socket)?;
        let report = cri.report()?;
        Ok((cri, report))
    }

    pub fn restart(systemd: &Systemd<'_>) -> Result<()> {
        // Earlier starts must not count against the unit's limit. It fails for a unit that is not loaded.
        _ = systemd.systemctl(&["reset-failed", UNIT]);
        systemd
            .systemctl(&["restart", UNIT])
            .map(drop)
            .map_err(|error| error.hint(Self::log_hint()))
    }

    pub fn log_hint() -> String {
        format!("`journalctl -u {UNIT}` may say more")
    }

    /// Waits until a start has settled and CRI answers.
    pub fn wait(systemd: &Systemd<'_>, socket: Option<&Path>) -> Result<()> {
        let started = Instant::now();
        loop {
            let runtime = Self::find(systemd, socket)?;
            let answer = match runtime.facts("status").next() {
                Some("starting" | "rejected") => Err(error!("{UNIT} does not finish starting")),
                _ => runtime.ask().map(drop),
            };
            match answer {
                // A daemon that answers without CRI will not load it later.
                Err(error) if !error.is_not_found() && started.elapsed() < START_TIMEOUT => {
                    std::thread::sleep(Duration::from_millis(200));
                }
                answer => return answer.map_err(|error| error.hint(Self::log_hint())),
            }
        }
    }

    /// Whether the extension has anything to tell the runtime.
    pub fn is_concerned(data: &Data) -> bool {
        (data.files.keys()).any(|name| name.starts_with("containerd."))
    }

    /// Whether the extension itself stops the runtime from labelling pods.
    pub fn turns_off_selinux(data: &Data) -> bool {
        let mut texts = data.files.values().map(|it| String::from_utf8_lossy(it));
        texts.any(|text| text.contains("enable_selinux = false"))
    }

    /// Why the running daemon has not taken up an extension that concerns it.
    pub fn ignores(&self, extension: &str) -> Option<String> {
        if self.facts("extension").any(|name| name == extension) {
            return None;
        }
        Some(match self.facts("reason").find(|it| !it.is_empty()) {
            Some(reason) => format!("containerd runs without the extensions: {reason}"),
            None if self.is_running() => format!(
                "containerd was started without it: run `systemctl daemon-reload` and restart {UNIT}"
            ),
            None => format!("{UNIT} is not running"),
        })
    }

    /// The extension whose handler of that name is in force.
    pub fn provider(&self, handler: &str) -> Option<&str> {
        let mut lines = self.facts("handler").map(|line| line.split(' '));
        lines.find_map(|mut words| (words.next()? == handler).then(|| words.next())?)
    }

    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        self.facts("warning")
    }

    /// Whether the runtime finds a program, given by its path or its name.
    pub fn finds(&self, program: &str) -> bool {
        let process = self.process.as_ref();
        let path = process.and_then(|process| process.variable("PATH"));
        let own = process.and_then(|process| process.link("exe"));
        (path
            .as_deref()
            .unwrap_or(USUAL_PATH)
            .split(':')
            .map(Path::new))
        .chain([Path::new("/opt/containerd/bin")])
        .chain(own.as_deref().and_then(Path::parent))
        .filter_map(|folder| fs::metadata(folder.join(program)).ok())
        .any(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    }

    /// Shims outlive the daemon, so pods may run while nothing answers.
    pub fn may_have_pods() -> bool {
        Process::named("containerd-shim").next().is_some()
    }

    /// Drops what the composer left, once it no longer starts the runtime.
    pub fn forget_composition() -> Result<()> {
        match Path::new("/usr/lib/nodegraft/composer").exists() {
            true => Ok(()),
            false => disk::remove(COMPOSER_FOLDER.as_ref()),
        }
    }
}
