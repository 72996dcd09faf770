//! Programs that must not outlive nodegraft.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group, set_parent_process_death_signal};

use crate::support::disk;
use crate::support::error::{Error, Result, error};
use crate::support::interrupt::Unfinished;

/// How long a program has to end by itself, before it is killed.
const GRACE: Duration = Duration::from_secs(10);

/// A command whose process the kernel kills if nodegraft is killed.
#[expect(unsafe_code, reason = "only the child can ask for the signal")]
pub fn command(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.stdin(Stdio::null());
    // SAFETY: the closure makes one system call, and neither allocates nor takes a lock.
    unsafe {
        command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?));
    }
    command
}

/// Runs a program to its end, and returns what it printed.
pub fn output(command: &mut Command) -> Result<Vec<u8>> {
    let ended = command.output();
    let ended = ended.map_err(|cause| cannot_run(command, cause))?;
    if ended.status.success() {
        return Ok(ended.stdout);
    }
    let said = String::from_utf8_lossy(&ended.stderr);
    Err(match said.trim() {
        "" => error!("it has ended with {}", ended.status),
        said => Error::new(said),
    })
}

fn cannot_run(command: &Command, cause: io::Error) -> Error {
    disk::failure("run", command.get_program().as_ref(), cause)
}

/// A running program. It and its children are stopped when this is dropped, or on an interrupt.
pub struct Background {
    child: Arc<Mutex<Child>>,
    _running: Unfinished,
}

impl Background {
    pub fn start(command: &mut Command) -> Result<Self> {
        let child = command.process_group(0).spawn();
        let child = child.map_err(|cause| cannot_run(command, cause))?;
        let child = Arc::new(Mutex::new(child));
        let shared = Arc::clone(&child);
        Ok(Self {
            child,
            _running: Unfinished::with(move || stop(&mut lock(&shared))),
        })
    }

    pub fn take_stdout(&self) -> Option<ChildStdout> {
        lock(&self.child).stdout.take()
    }

    pub fn write(&self, text: &str) -> io::Result<()> {
        match &mut lock(&self.child).stdin {
            Some(stdin) => stdin.write_all(text.as_bytes()),
            None => Err(io::ErrorKind::BrokenPipe.into()),
        }
    }

    /// `None` while the program runs.
    pub fn exit_status(&self) -> Result<Option<ExitStatus>> {
        Ok(lock(&self.child).try_wait()?)
    }
}

fn lock(child: &Mutex<Child>) -> MutexGuard<'_, Child> {
    child.lock().unwrap_or_else(PoisonError::into_inner)
}

fn stop(child: &mut Child) {
    let group = Pid::from_child(child);
    let is_running = |child: &mut Child| matches!(child.try_wait(), Ok(None));
    drop(child.stdin.take());
    let deadline = Instant::now() + GRACE;
    // The signal is repeated for the children that the program starts meanwhile.
    while is_running(child) {
        let is_late = Instant::now() > deadline;
        let _ = kill_process_group(group, if is_late { Signal::KILL } else { Signal::TERM });
        std::thread::sleep(Duration::from_millis(50));
    }
}
