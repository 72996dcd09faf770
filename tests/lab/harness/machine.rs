//! Building against what this machine can reach: the lab's gVisor and its own Debian mirror.

use super::{Suite, cache, repository, script, shell};
use crate::common::{Project, Run};

/// The value of `--mirror` that serves gVisor's bucket from the lab's cache.
pub fn gvisor_mirror() -> String {
    Run::of(&mut script("make-gvisor")).succeeds();
    let folder = cache("gvisor");
    format!(
        "https://storage.googleapis.com/gvisor/releases={}",
        folder.display()
    )
}

/// A recipe's `repository` for one suite of the Debian mirror that this machine uses.
pub fn debian_repository(suite: Suite) -> String {
    let scripts = repository("tests/lab/scripts");
    let found = shell(&scripts, "source common.sh; mirror; echo $KEYRING").succeeds();
    let (url, keyring) = found.stdout.trim().split_once('\n').unwrap();
    serde_json::json!({"url": url, "suite": suite.name(), "components": ["main"], "keyring": keyring})
        .to_string()
}

/// Runs `build` in the project with the lab's gVisor, and with this machine's proxy and CAs.
pub fn build(project: &Project, arguments: &[&str]) -> Run {
    let mut command = project.command(&["build", "--mirror", &gvisor_mirror()]);
    let is_for_network =
        |name: &str| name.to_lowercase().ends_with("_proxy") || name.starts_with("SSL_CERT_");
    command.envs(std::env::vars().filter(|(name, _)| is_for_network(name)));
    Run::of(command.args(arguments))
}
