//! The node's container runtime at one moment, and whether it has taken up an extension.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::cri::{Cri, Report};
use super::installed::Data;
use super::process::Process;
use super::service::Service;
use super::systemd;
use crate::support::digest::Checksum;
use crate::support::error::Result;
use crate::target::{Host, Mechanism};
use crate::wiring::daemon;

const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const STATE_FILE: &str = "/run/nodegraft/state";
/// The installer leaves a file here for each handler that it has tried to prove.
const PROOFS: &str = "/run/nodegraft-proofs";
/// The name of the proof of the node's default handler.
pub const DEFAULT_HANDLER: &str = "_default";

/// What came of starting a sandbox under a handler.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Proof {
    Proven,
    Failed,
    Unproven,
}

/// The `KEY=VALUE` lines of a file, if it is of that start of the runtime.
fn read_facts(file: &Path, invocation: &str) -> Vec<(String, String)> {
    let text = fs::read_to_string(file).unwrap_or_default();
    let pairs = text.lines().filter_map(|line| line.split_once('='));
    if invocation.is_empty() || !pairs.clone().any(|pair| pair == ("invocation", invocation)) {
        return Vec::new();
    }
    pairs
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .collect()
}

pub struct Runtime {
    pub unit: &'static str,
    pub host: Host,
    pub socket: PathBuf,
    /// systemd's ID of this start, which is empty while the runtime is not running.
    invocation: String,
    process: Option<Process>,
    /// The composer's state, if it is of this start.
    state: Vec<(String, String)>,
}

impl Runtime {
    pub fn find(service: &Service) -> Result<Self> {
        let mut shown = systemd::properties(&[service.unit], "InvocationID,MainPID")?;
        let mut unit = shown.pop().unwrap_or_default();
        let mut take = |name| unit.remove(name).unwrap_or_default();
        let id = take("MainPID").parse().ok().filter(|&id| id != 0);
        let invocation = id.map(|_| take("InvocationID")).unwrap_or_default();
        let mut runtime = Self {
            unit: service.unit,
            host: service.host,
            socket: PathBuf::new(),
            process: id.map(Process::with_id),
            state: read_facts(STATE_FILE.as_ref(), &invocation),
            invocation,
        };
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
            let mut twins = sockets
                .iter()
                .filter_map(|socket| socket.strip_suffix(".ttrpc"));
            twins
                .find(|twin| sockets.contains(*twin))
                .map(PathBuf::from)
        };
        let stated = self.facts("address").find(|address| !address.is_empty());
        stated
            .map(PathBuf::from)
            .or_else(served)
            .unwrap_or_else(|| self.host.socket.into())
    }

    pub fn is_running(&self) -> bool {
        self.process.is_some()
    }

    pub fn ask(&self) -> Result<Report> {
        Cri::connect(&self.socket)?.report()
    }

    /// The last proof of a handler since the runtime started, and why it is not proven.
    pub fn proof(&self, handler: &str) -> (Proof, Option<String>) {
        let facts = read_facts(&Path::new(PROOFS).join(handler), &self.invocation);
        let get = |wanted| {
            let found = facts.iter().find(|(key, _)| key == wanted);
            found.map(|(_, value)| value.clone())
        };
        match get("result").and_then(|result| serde_json::from_value(result.into()).ok()) {
            Some(proof) => (proof, get("reason").filter(|reason| !reason.is_empty())),
            None => (Proof::Unproven, None),
        }
    }

    /// Whether the extension has anything to tell the runtime.
    pub fn is_concerned(data: &Data) -> bool {
        data.files
            .keys()
            .any(|name| name.starts_with("containerd.") || name.starts_with("crio."))
    }

    /// Why the running daemon has not taken up an extension that concerns it.
    pub fn ignores(&self, extension: &str) -> Option<String> {
        // Only the composer says what it has applied. Elsewhere, CRI's list of handlers tells.
        let is_silent = self.host.mechanism != Mechanism::Composer && self.is_running();
        let unit = self.unit;
        let own_reason = |line| str::strip_prefix(line, extension)?.strip_prefix(' ');
        if let Some(reason) = self.facts("left_out").find_map(own_reason) {
            return Some(format!(
                "containerd runs without it, or a part of it: {reason}"
            ));
        }
        if is_silent || self.facts("extension").any(|name| name == extension) {
            return None;
        }
        Some(
            match self.facts("reason").find(|reason| !reason.is_empty()) {
                Some(reason) => format!("containerd runs without the extensions: {reason}"),
                None if self.is_running() => format!(
                    "containerd was started without it: run `systemctl daemon-reload` and restart {unit}"
                ),
                None => format!("{unit} is not running"),
            },
        )
    }

    /// Why the containerd that an extension brings is not the one that runs.
    pub fn ignores_containerd_of(data: &Data) -> Option<String> {
        let description = String::from_utf8_lossy(data.files.get(daemon::FILE_NAME)?);
        let unit = daemon::UNIT;
        let running: Vec<_> = Process::named("containerd")
            .filter(|process| process.is("containerd", unit))
            .collect();
        if running.is_empty() {
            return Some(format!("{unit} is not running"));
        }
        let (program, digest) = description.trim_end().split_once('\t')?;
        let differs = |found: Checksum| found.sha256.to_string() != digest;
        let merged = Checksum::of_reader(fs::File::open(program).ok()?).ok()?;
        if differs(merged) {
            return Some(format!("another extension hides the image's {program}"));
        }
        let is_another = |process: &Process| process.program().is_some_and(differs);
        running.iter().all(is_another).then(|| {
            format!("the containerd that runs is not the image's {program}: restart {unit}")
        })
    }

    /// The other extension whose handler of that name is in force, as under a composer of 0.1.0.
    pub fn overrider(&self, handler: &str, extension: &str) -> Option<&str> {
        let lines = self.facts("handler").map(|line| line.split(' '));
        let providers: Vec<_> = lines
            .filter_map(|mut words| (words.next()? == handler).then(|| words.next())?)
            .collect();
        providers
            .first()
            .copied()
            .filter(|_| !providers.contains(&extension))
    }

    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        self.facts("warning")
    }

    /// Whether the runtime finds a program, given by its path or its name.
    pub fn finds(&self, program: &str) -> bool {
        // Under k3s and the like, containerd is a child with programs of its own.
        let child = matches!(self.host.mechanism, Mechanism::Imports(_)).then(|| {
            let socket = self.socket.to_string_lossy();
            Process::named("containerd").find(|process| process.sockets().contains(&*socket))
        });
        let process = child.iter().flatten().chain(&self.process).next();
        let path = process.and_then(|process| process.variable("PATH"));
        let own = process.and_then(|process| process.link("exe"));
        path.as_deref()
            .unwrap_or(USUAL_PATH)
            .split(':')
            .map(Path::new)
            .chain([Path::new("/opt/containerd/bin")])
            .chain(own.as_deref().and_then(Path::parent))
            .filter_map(|directory| fs::metadata(directory.join(program)).ok())
            .any(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    }
}
