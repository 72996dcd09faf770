//! The node's container runtime at one moment, and whether it has taken up an extension.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::cri::{Cri, Report};
use super::installed::Data;
use super::process::Process;
use super::service::Service;
use super::systemd::Systemd;
use crate::support::disk;
use crate::support::error::{Result, error};
use crate::target::{Host, Mechanism};

const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const COMPOSER_FOLDER: &str = "/run/nodegraft";
/// CRI answers only once it has found its pods again.
const START_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Runtime {
    pub unit: &'static str,
    pub host: Host,
    pub socket: PathBuf,
    pub exists: bool,
    /// Differs with each start.
    pub invocation: String,
    /// The unit's `KillMode`, if a restart would kill the pods too.
    pub deadly_kill_mode: Option<String>,
    process: Option<Process>,
    /// The composer's state, if it is of this start.
    state: Vec<(String, String)>,
}

impl Runtime {
    pub fn find(systemd: &Systemd<'_>, service: &Service) -> Result<Self> {
        let names = "LoadState,InvocationID,KillMode,MainPID";
        let mut unit = systemd
            .properties(&[service.unit], names)?
            .pop()
            .unwrap_or_default();
        let mut take = |name| unit.remove(name).unwrap_or_default();
        let state = fs::read_to_string(Path::new(COMPOSER_FOLDER).join("state"));
        let state = (state.iter().flat_map(|text| text.lines()))
            .filter_map(|line| line.split_once('='))
            .map(|(key, value)| (key.to_owned(), value.to_owned()));
        let id = take("MainPID").parse().ok().filter(|&id| id != 0);
        let mut runtime = Self {
            unit: service.unit,
            host: service.host,
            socket: PathBuf::new(),
            exists: take("LoadState") == "loaded",
            invocation: take("InvocationID"),
            // CRI-O keeps pods outside its unit.
            deadly_kill_mode: Some(take("KillMode")).filter(|mode| {
                !matches!(&**mode, "process" | "none")
                    && service.host.mechanism != Mechanism::CrioDropIn
            }),
            process: id.map(Process::with_id),
            state: state.collect(),
        };
        if !runtime.is_running() || runtime.facts("invocation").next() != Some(&runtime.invocation)
        {
            runtime.state.clear();
        }
        runtime.socket = service
            .socket
            .clone()
            .unwrap_or_else(|| runtime.own_socket());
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
        (stated.map(PathBuf::from).or_else(served)).unwrap_or_else(|| self.host.socket.into())
    }

    pub fn is_running(&self) -> bool {
        self.process.is_some()
    }

    pub fn ask(&self) -> Result<(Cri, Report)> {
        let cri = Cri::connect(&self.socket)?;
        let report = cri.report()?;
        Ok((cri, report))
    }

    /// Waits until a start has settled and CRI answers.
    pub fn wait(systemd: &Systemd<'_>, service: &Service) -> Result<()> {
        let started = Instant::now();
        loop {
            let runtime = Self::find(systemd, service)?;
            let answer = match runtime.facts("status").next() {
                Some("starting" | "rejected") => {
                    Err(error!("{} does not finish starting", service.unit))
                }
                _ => runtime.ask().map(drop),
            };
            match answer {
                // A daemon that answers without CRI will not load it later.
                Err(error) if !error.is_not_found() && started.elapsed() < START_TIMEOUT => {
                    std::thread::sleep(Duration::from_millis(200));
                }
                answer => return answer.map_err(|error| error.hint(service.log_hint())),
            }
        }
    }

    /// Whether the extension has anything to tell the runtime.
    pub fn is_concerned(data: &Data) -> bool {
        (data.files.keys()).any(|name| name.starts_with("containerd.") || name.starts_with("crio."))
    }

    /// Whether the extension itself stops the runtime from labelling pods.
    pub fn turns_off_selinux(data: &Data) -> bool {
        let mut texts = data.files.values().map(|it| String::from_utf8_lossy(it));
        texts.any(|text| text.contains("selinux = false"))
    }

    /// Why the running daemon has not taken up an extension that concerns it.
    pub fn ignores(&self, extension: &str) -> Option<String> {
        // Only the composer says what it has applied. Elsewhere, CRI's list of handlers tells.
        let is_silent = self.host.mechanism != Mechanism::Composer && self.is_running();
        let unit = self.unit;
        if is_silent || self.facts("extension").any(|name| name == extension) {
            return None;
        }
        Some(match self.facts("reason").find(|it| !it.is_empty()) {
            Some(reason) => format!("containerd runs without the extensions: {reason}"),
            None if self.is_running() => format!(
                "containerd was started without it: run `systemctl daemon-reload` and restart {unit}"
            ),
            None => format!("{unit} is not running"),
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
        // Under k3s and the like, containerd is a child with programs of its own.
        let child = matches!(self.host.mechanism, Mechanism::Imports(_)).then(|| {
            let socket = self.socket.to_string_lossy();
            Process::named("containerd").find(|it| it.sockets().contains(&*socket))
        });
        let process = child.iter().flatten().chain(&self.process).next();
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
        ["containerd-shim", "conmon"]
            .into_iter()
            .any(|name| Process::named(name).next().is_some())
    }

    /// Drops what the composer left, once it no longer starts the runtime.
    pub fn forget_composition() -> Result<()> {
        match Path::new("/usr/lib/nodegraft/composer").exists() {
            true => Ok(()),
            false => disk::remove(COMPOSER_FOLDER.as_ref()),
        }
    }
}
