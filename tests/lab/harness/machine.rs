//! Building against what this machine can reach: the lab's gVisor and its own Debian mirror.

use super::{Suite, cache, repository, script, shell};
use testkit::{GVISOR_BUCKET, Project, Run};

/// The value of `--mirror` that serves gVisor's bucket from the lab's cache.
fn gvisor_mirror() -> String {
    Run::of(&mut script("make-gvisor")).succeeds();
    format!("{GVISOR_BUCKET}={}", cache("gvisor").display())
}

/// A recipe's `repository` for one suite of the Debian mirror that this machine uses.
pub fn debian_repository(suite: Suite) -> String {
    let scripts = repository("tests/lab/scripts");
    let found = shell(&scripts, "source common.sh; mirror; echo $KEYRING").succeeds();
    let (url, keyring) = found.stdout.trim().split_once('\n').unwrap();
    serde_json::json!({"url": url, "suite": suite.name(), "components": ["main"], "keyring": keyring})
        .to_string()
}

/// The variables that name this machine's proxy and CAs.
pub fn network_variables() -> impl Iterator<Item = (String, String)> {
    std::env::vars().filter(|(name, _)| {
        name.to_lowercase().ends_with("_proxy") || name.starts_with("SSL_CERT_")
    })
}

/// Runs `build` in the project, with the lab's gVisor and this machine's network.
pub fn build(project: &Project, arguments: &[&str]) -> Run {
    let mut command = project.command(&["build", "--mirror", &gvisor_mirror()]);
    Run::of(command.envs(network_variables()).args(arguments))
}
