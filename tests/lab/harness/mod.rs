//! The lab: its cache, its programs, and nodes that boot to run a job.

mod job;
mod machine;

use std::path::{Path, PathBuf};
use std::process::Command;

pub use job::{Job, Suite, Tier};
pub use machine::{build, debian_repository, network_variables};

use testkit::Run;

/// The one release in the lab's copy of gVisor's bucket.
pub const GVISOR_RELEASE: &str = "20240729.0";

/// A path in the project's own repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A path in the lab's cache. `scripts/common.sh` chooses the same directory.
pub fn cache(path: &str) -> PathBuf {
    let variable = |name| {
        std::env::var_os(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    let user_cache =
        || variable("XDG_CACHE_HOME").unwrap_or_else(|| variable("HOME").unwrap().join(".cache"));
    variable("LAB")
        .unwrap_or_else(|| user_cache().join("nodegraft-lab"))
        .join(path)
}

/// A program of the machine or of `install-tools`.
pub fn tool(name: &str) -> Command {
    let mut path = cache("bin:").into_os_string();
    path.push(std::env::var_os("PATH").unwrap());
    let mut command = Command::new(name);
    command.env("PATH", path);
    command
}

/// Runs a bash script in a directory, with the lab's programs on its `PATH`.
pub fn shell(directory: &Path, script: &str) -> Run {
    let arguments = ["-euo", "pipefail", "-c", script];
    Run::of(tool("bash").args(arguments).current_dir(directory))
}

fn script(name: &str) -> Command {
    tool(repository("tests/lab/scripts").join(name).to_str().unwrap())
}
