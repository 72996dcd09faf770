//! `nodegraft node`

use std::fmt::Display;
use std::path::PathBuf;

use super::{Context, subject};
use crate::deliver::transport::Part;
use crate::node::{
    Action, DriverSource, ExtensionStatus, Form, HandlerStatus, ManagedNode, Outcome, Proof,
    RuntimeStatus, Status, Waivers, callbacks,
};
use crate::remote::sign::PublicKey;
use crate::support::error::Result;
use crate::support::text;
use crate::wiring::installer::CHECKS;
use crate::wiring::runtime::driver_name;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Install or upgrade an extension, and go back unless a sandbox starts under each handler
    Install {
        /// An output directory, a .raw file or a registry reference
        #[arg(value_name = "X")]
        subject: PathBuf,

        /// Refuse what this public key has not signed
        #[arg(long, value_name = "PUBLIC")]
        key: Option<PathBuf>,

        /// Put the files straight into the root's /usr, which then needs no systemd-sysext
        #[arg(long, requires = "root")]
        copy: bool,

        #[command(flatten)]
        waivers: WaiverArgs,

        #[command(flatten)]
        target: RootArgument,
    },
    /// Return to the version that the last upgrade replaced
    Rollback {
        /// The extension's name, as `node status` shows it
        name: String,

        #[command(flatten)]
        waivers: WaiverArgs,

        #[command(flatten)]
        target: RootArgument,
    },
    /// Show the extensions, and whether their handlers can work
    Status {
        /// First prove each handler, by starting and removing a sandbox under it
        #[arg(long, conflicts_with = "root")]
        probe: bool,

        /// Print only the labels of the handlers that work, one on each line
        #[arg(long, conflicts_with = "root")]
        labels: bool,

        #[command(flatten)]
        target: RootArgument,
    },
    /// Remove an extension, and undo what installing it did
    Remove {
        /// The extension's name, as `node status` shows it
        name: String,

        /// Go on even if pods use its handlers, or nodegraft did not build it
        #[arg(long)]
        force: bool,

        #[command(flatten)]
        target: RootArgument,
    },
    // The installer calls these three when nodegraft runs it.
    #[command(hide = true)]
    ReadManifest { image: PathBuf, name: String },
    #[command(hide = true)]
    DeleteCopy { name: String },
    #[command(hide = true)]
    CallCri {
        socket: PathBuf,
        method: String,
        seconds: u64,
        directory: PathBuf,
    },
}

#[derive(clap::Args)]
struct WaiverArgs {
    /// Go on even if running pods would suffer
    #[arg(long)]
    force: bool,

    /// Waive one of the installer's checks, or with CHECK=GLOB waive it for some paths; repeatable
    #[arg(long, value_name = "CHECK", value_parser = parse_waiver)]
    allow: Vec<String>,
}

impl From<WaiverArgs> for Waivers {
    fn from(WaiverArgs { force, allow }: WaiverArgs) -> Self {
        Self { force, allow }
    }
}

pub(super) fn parse_waiver(waiver: &str) -> Result<String, String> {
    let check = waiver.split_once('=').map_or(waiver, |(check, _)| check);
    if !CHECKS.contains(&check) {
        return Err(format!("the checks are {}", text::list(CHECKS)));
    }
    Ok(waiver.to_owned())
}

#[derive(clap::Args)]
struct RootArgument {
    /// Work on the files of an image's root directory, and run nothing
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,

    /// The container runtime's CRI socket [default: the one that it serves]
    #[arg(long, value_name = "PATH", conflicts_with = "root", value_parser = parse_socket)]
    socket: Option<PathBuf>,
}

/// kubelet and crictl write `unix://` before the path.
fn parse_socket(text: &str) -> std::io::Result<PathBuf> {
    std::path::absolute(text.strip_prefix("unix://").unwrap_or(text))
}

impl RootArgument {
    fn open(self, cli: &Context) -> Result<ManagedNode<'_>> {
        match self.root {
            Some(root) => ManagedNode::baked(&root, cli.progress()),
            None => ManagedNode::running(self.socket, cli.progress()),
        }
    }
}

pub fn run(args: Args, cli: &Context) -> Result<()> {
    let outcome = match args.command {
        Command::Install {
            subject,
            key,
            copy,
            waivers,
            target,
        } => {
            let key = key.as_deref().map(PublicKey::load).transpose()?;
            let node = target.open(cli)?;
            let part = node.arch()?.map_or(Part::WithoutLayers, Part::Sysext);
            let subject = subject::open_part(&subject, part, key.as_ref(), cli)?;
            if copy {
                node.copy(&subject)?
            } else {
                node.install(&subject, &waivers.into())?
            }
        }
        Command::Rollback {
            name,
            waivers,
            target,
        } => target.open(cli)?.rollback(&name, &waivers.into())?,
        Command::Remove {
            name,
            force,
            target,
        } => target.open(cli)?.remove(&name, force)?,
        Command::ReadManifest { image, name } => {
            return cli.print(&callbacks::read_manifest(&image, &name)?);
        }
        Command::DeleteCopy { name } => return callbacks::delete_copy(&name),
        Command::CallCri {
            socket,
            method,
            seconds,
            directory,
        } => return callbacks::call_cri(&socket, &method, seconds, &directory),
        Command::Status {
            probe,
            labels,
            target,
        } => {
            let status = target.open(cli)?.status(probe)?;
            if labels {
                cli.result(&status.labels, || status.label_lines())?
            } else {
                cli.result(&status, || describe(&status))?
            }
            return status.verdict();
        }
    };
    cli.result(&outcome, || summary(&outcome))
}

fn with_version(name: &str, version: Option<&str>) -> String {
    version.map_or_else(|| name.to_owned(), |version| format!("{name} {version}"))
}

pub(super) fn summary(outcome: &Outcome) -> String {
    let old = with_version(&outcome.name, outcome.previous_version.as_deref());
    let new = with_version(&outcome.name, outcome.version.as_deref());
    let deed = match outcome.action {
        Action::Installed => format!("installed {new}"),
        Action::Upgraded if old == new => format!("replaced {old} with another build"),
        Action::Upgraded => format!("replaced {old} with {new}"),
        Action::Unchanged => format!("{new} is already installed"),
        Action::RolledBack => format!("went back to {new}"),
        Action::Removed => format!("removed {old}"),
    };
    if outcome.handlers.is_empty() {
        format!("{deed}\n")
    } else {
        format!("{deed}; handlers: {}\n", text::list(&outcome.handlers))
    }
}

fn known(value: Option<impl Display>) -> String {
    value.map_or_else(|| "unknown".to_owned(), |value| value.to_string())
}

fn yes_or_no(value: Option<bool>) -> String {
    known(value.map(|value| if value { "yes" } else { "no" }))
}

fn describe(status: &Status) -> String {
    let node = &status.node;
    let role = if node.control_plane {
        "control plane"
    } else {
        "worker"
    };
    let mut lines = vec![
        format!("node: {role}"),
        format!("  architecture: {}", known(node.architecture)),
        format!("  systemd: {}", known(node.systemd)),
        format!("  virtualization: {}", yes_or_no(node.virtualization)),
    ];
    lines.extend(status.runtime.iter().flat_map(runtime_lines));
    lines.extend(status.extensions.iter().flat_map(extension_lines));
    if status.extensions.is_empty() {
        lines.push("no extension is installed".to_owned());
    }
    lines.extend(
        status
            .warnings
            .iter()
            .map(|warning| format!("warning: {warning}")),
    );
    // Names and versions come from images, which anyone may have made.
    let printable = |line: &String| line.replace(char::is_control, " ") + "\n";
    lines.iter().map(printable).collect()
}

fn runtime_lines(runtime: &RuntimeStatus) -> Vec<String> {
    let Some(name) = &runtime.name else {
        return vec![format!(
            "runtime: unknown: {}",
            known(runtime.error.as_ref())
        )];
    };
    let source = match runtime.cgroup_driver_source {
        Some(DriverSource::RuntimeConfig) => " (from RuntimeConfig)",
        Some(DriverSource::Configuration) => " (from its configuration)",
        None => "",
    };
    let difference = match (runtime.kubelet_differs, runtime.cgroup_driver_source) {
        (Some(true), Some(DriverSource::RuntimeConfig)) => {
            " (differs, but kubelet 1.31 and later follow the runtime)"
        }
        (Some(true), _) => " (differs)",
        _ => "",
    };
    let [own, kubelet] = [runtime.cgroup_driver, runtime.kubelet_cgroup_driver]
        .map(|driver| known(driver.map(driver_name)));
    let features = &runtime.features;
    vec![
        format!(
            "runtime: {}",
            with_version(name, runtime.version.as_deref())
        ),
        format!(
            "  handlers: {}",
            known(runtime.handlers.as_ref().map(text::list))
        ),
        format!("  cgroup driver: {own}{source}"),
        format!("  kubelet's cgroup driver: {kubelet}{difference}"),
        format!(
            "  SupplementalGroupsPolicy: {}",
            yes_or_no(features.supplemental_groups_policy)
        ),
        format!(
            "  UserNamespacesHostNetwork: {}",
            yes_or_no(features.user_namespaces_host_network)
        ),
    ]
}

fn extension_lines(extension: &ExtensionStatus) -> Vec<String> {
    let state = match (extension.form, extension.merged) {
        (Form::Copy, _) => "copied into /usr",
        (Form::Image, true) => "merged",
        (Form::Image, false) => "not merged",
    };
    let title = with_version(&extension.name, extension.version.as_deref());
    let mut lines = vec![format!("extension {title}: {state}")];
    lines.extend(extension.path.iter().map(|path| format!("  image: {path}")));
    lines.extend(
        extension
            .problems
            .iter()
            .map(|problem| format!("  problem: {problem}")),
    );
    for handler in &extension.handlers {
        lines.extend(handler_lines(handler));
        let own = handler
            .problems
            .iter()
            .filter(|problem| !extension.problems.contains(problem));
        lines.extend(own.map(|problem| format!("    problem: {problem}")));
    }
    lines
}

fn handler_lines(handler: &HandlerStatus) -> [String; 4] {
    let state = match (&handler.overridden_by, handler.works, handler.proof) {
        (Some(other), ..) => format!("overridden by the extension {other}"),
        (_, Some(true), Proof::Proven) => "proven: it has started a sandbox".to_owned(),
        (_, Some(true), _) => {
            let untried = "`--probe` has not run since the runtime started";
            let reason = handler.proof_reason.as_deref().unwrap_or(untried);
            format!("ready, but unproven: {reason}")
        }
        (_, Some(false), _) => "cannot work".to_owned(),
        (_, None, _) => "unknown until the node runs".to_owned(),
    };
    let features = &handler.features;
    [
        format!("  handler {}: {state}", handler.name),
        format!("    version: {}", known(handler.version.as_ref())),
        format!(
            "    user namespaces: {}",
            yes_or_no(features.user_namespaces)
        ),
        format!(
            "    recursive read-only mounts: {}",
            yes_or_no(features.recursive_read_only_mounts)
        ),
    ]
}
