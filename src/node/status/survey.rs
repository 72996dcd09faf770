//! Finding out what is installed, and whether it works.

use std::path::PathBuf;

use super::model::{
    ExtensionStatus, HandlerFeatures, HandlerStatus, NodeFeatures, NodeStatus, RuntimeStatus,
    Status,
};
use super::{images, labels};
use crate::extension::manifest::{Handler, Manifest};
use crate::image::tree::ImagePath;
use crate::node::copy::Ledger;
use crate::node::cri::Report;
use crate::node::installed::{self, Form, Installed};
use crate::node::root::Root;
use crate::node::runtime::{DEFAULT_HANDLER, Proof, Runtime};
use crate::node::service::{Service, host_of};
use crate::node::{boot, kubelet, needs, systemd};
use crate::recipe::HandlerKind;
use crate::support::arch::Arch;
use crate::support::error::{Error, Result};
use crate::target::Mechanism;
use crate::wiring::{shim_name, units_target};

const SCHEMA: u32 = 1;
/// The installer's journal, which is there while a change is unfinished.
const JOURNAL: &str = "/var/lib/nodegraft/journal";

/// The running node, as one look found it.
struct Live<'l> {
    runtime: &'l Runtime,
    answer: Result<Report>,
    probes: bool,
}

impl Live<'_> {
    fn report(&self) -> Option<&Report> {
        self.answer.as_ref().ok()
    }
}

pub fn of_root(root: &Root) -> Result<Status> {
    let node = NodeStatus {
        architecture: root.arch()?,
        systemd: root.systemd_version(),
        has_sysext: root.has_program("systemd-sysext"),
        control_plane: kubelet::control_plane_file(root).is_some(),
        virtualization: None,
    };
    gather(root, node, None)
}

/// `probes` says that each handler has just been proven.
pub fn of_node(
    root: &Root,
    architecture: Option<Arch>,
    socket: Option<PathBuf>,
    probes: bool,
) -> Result<Status> {
    let extensions = installed::all(root)?;
    let data = extensions.iter().filter_map(Installed::data);
    let wired = data.filter(|data| Runtime::is_concerned(data));
    let hosts: Vec<_> = wired.map(|data| host_of(&data.manifest)).collect();
    let runtime = &Runtime::find(&Service::find(&hosts, socket)?)?;
    let sysext = systemd::sysext_version()?;
    let node = NodeStatus {
        architecture,
        systemd: sysext.or_else(|| root.systemd_version()),
        has_sysext: sysext.is_some(),
        control_plane: kubelet::control_plane_sign(root).is_some(),
        virtualization: Some(needs::can_virtualize()),
    };
    let live = Live {
        runtime,
        answer: runtime.ask(),
        probes,
    };
    gather(root, node, Some(&live))
}

fn gather(root: &Root, node: NodeStatus, live: Option<&Live<'_>>) -> Result<Status> {
    let mut installed = installed::all(root)?;
    installed
        .retain(|extension| extension.exists() || extension.is_merged || extension.fault.is_some());
    let extensions = installed
        .iter()
        .map(|extension| describe(root, &node, live, extension))
        .collect::<Result<Vec<_>>>()?;
    let mut status = Status {
        schema: SCHEMA,
        ok: true,
        runtime: live.map(describe_runtime),
        labels: extensions
            .iter()
            .flat_map(|extension| extension.labels.clone())
            .collect(),
        warnings: warnings(root, &node, &installed)?,
        extensions,
        node,
    };
    let logged = live.iter().flat_map(|live| live.runtime.warnings());
    status.warnings.extend(logged.map(String::from));
    status.ok = status.verdict().is_ok();
    Ok(status)
}

fn warnings(root: &Root, node: &NodeStatus, installed: &[Installed]) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    if !node.has_sysext
        && !installed
            .iter()
            .any(|extension| extension.form() == Form::Copy)
    {
        warnings.push(
            "the node has no systemd-sysext: install it, or use `node install --root DIR --copy`"
                .to_owned(),
        );
    }
    if installed
        .iter()
        .any(|extension| extension.data().is_some() && extension.form() == Form::Image)
    {
        let problems = boot::problems(root, node.systemd)?.into_iter();
        warnings
            .extend(problems.map(|problem| format!("a reboot loses the extensions: {problem}")));
    }
    for Installed { name, .. } in installed.iter().filter(|extension| extension.is_stale()) {
        warnings.push(format!(
            "the image of `{name}` has changed or gone since it was merged, and the next refresh or boot follows that"
        ));
    }
    let journal = root.view().read_text(&ImagePath::fixed(JOURNAL), 1 << 20)?;
    let mut rows = journal.iter().flat_map(|text| text.lines());
    let pending = rows.find_map(|row| row.strip_prefix("name\t"));
    let ledger = Ledger::load(root)?;
    if let Some(name) = pending.or(ledger.unfinished()) {
        warnings.push(format!(
            "a change of `{name}` is unfinished: the next `node install` or `node remove` settles it"
        ));
    }
    Ok(warnings)
}

fn describe_runtime(live: &Live<'_>) -> RuntimeStatus {
    let report = live.report();
    let (cgroup_driver, cgroup_driver_source) =
        report.and_then(|report| report.cgroup_driver).unzip();
    let kubelet_cgroup_driver = kubelet::cgroup_driver();
    let features = report.and_then(|report| report.features);
    RuntimeStatus {
        name: report.map(|report| report.name.clone()),
        version: report.map(|report| report.version.clone()),
        socket: live.runtime.socket.display().to_string(),
        error: live.answer.as_ref().err().map(Error::to_string),
        default_handler: report.and_then(|report| report.default_handler.clone()),
        handlers: report.map(|report| report.handlers.keys().cloned().collect()),
        cgroup_driver,
        cgroup_driver_source,
        kubelet_cgroup_driver,
        kubelet_differs: cgroup_driver
            .zip(kubelet_cgroup_driver)
            .map(|(own, its)| own != its),
        features: NodeFeatures {
            supplemental_groups_policy: features
                .map(|features| features.supplemental_groups_policy),
            user_namespaces_host_network: features
                .map(|features| features.user_namespaces_host_network),
        },
    }
}

fn describe(
    root: &Root,
    node: &NodeStatus,
    live: Option<&Live<'_>>,
    extension: &Installed,
) -> Result<ExtensionStatus> {
    let merged = extension.is_merged || extension.form() == Form::Copy;
    let release = extension.image.as_ref().map(|image| &image.release);
    let stated = || release?.get("ARCHITECTURE")?.parse().ok();
    let arch = node.architecture.or_else(stated).unwrap_or(Arch::Amd64);
    let host = root.os_release()?;
    let mismatch = release
        .filter(|_| !merged)
        .and_then(|release| host.accepts(release, arch, node.systemd).err());

    let problem = match (&extension.mask, &extension.fault, &mismatch, live) {
        (_, _, _, Some(live)) if merged => problem_in_force(root, live, extension)?,
        _ if merged => None,
        (Some(mask), ..) => Some(format!("the empty directory {mask} masks it")),
        (_, Some(fault), ..) => Some(format!("{fault}; a bad image keeps every extension from merging")),
        (_, _, Some(mismatch), _) => Some(format!("it is not for this node: {mismatch}")),
        _ if !node.has_sysext => Some("the node has no systemd-sysext to merge it".to_owned()),
        (.., Some(_)) => Some("it is not merged, though it fits the node: `systemd-sysext refresh` merges it or says why not".to_owned()),
        (.., None) => None,
    };
    let manifest = extension.manifest();
    let handlers: Vec<_> = manifest
        .iter()
        .flat_map(|manifest| &manifest.handlers)
        .map(|handler| describe_handler(handler, &extension.name, problem.as_ref(), live))
        .collect();
    let is_whole = live.is_some()
        && problem.is_none()
        && handlers.iter().all(|handler| handler.works != Some(false));
    let labels = manifest
        .map(|manifest| labels::of_extension(manifest, &handlers, is_whole, node.virtualization));
    Ok(ExtensionStatus {
        name: extension.name.clone(),
        version: match manifest {
            Some(manifest) => manifest.version.as_deref().map(String::from),
            None => release
                .and_then(|release| release.get("SYSEXT_VERSION_ID"))
                .map(String::from),
        },
        nodegraft: manifest.map(|manifest| manifest.nodegraft.clone()),
        is_unreadable: extension.fault.is_some(),
        form: extension.form(),
        path: extension.places.first().cloned(),
        merged,
        mismatch,
        problems: problem.into_iter().collect(),
        handlers,
        labels: labels.unwrap_or_default(),
    })
}

/// What is wrong with an extension whose files are in the running node's `/usr`.
fn problem_in_force(root: &Root, live: &Live<'_>, extension: &Installed) -> Result<Option<String>> {
    let Some(data) = extension.data() else {
        return Ok(None);
    };
    let mut problems = unit_problems(root, &data.manifest)?;
    problems.extend(Runtime::ignores_containerd_of(data));
    problems.extend(images::problems(&data.manifest, &live.runtime.socket)?);
    if Runtime::is_concerned(data) {
        problems.extend(live.runtime.ignores(&extension.name));
        if let (Proof::Failed, Some(reason)) = live.runtime.proof(DEFAULT_HANDLER) {
            problems.push(format!(
                "no sandbox starts under the node's default handler: {reason}"
            ));
        }
    }
    Ok((!problems.is_empty()).then(|| problems.join("; ")))
}

fn unit_problems(root: &Root, manifest: &Manifest) -> Result<Vec<String>> {
    let target = ImagePath::fixed("/usr/lib/systemd/system").join(&units_target(&manifest.name))?;
    let text = root.view().read_text(&target, 1 << 20)?.unwrap_or_default();
    let units = text.lines().filter_map(|line| line.strip_prefix("Wants="));
    let problems = units.filter_map(|unit| systemd::unit_problem(unit).transpose());
    problems.collect()
}

/// `obstacle` is the extension's own problem.
fn describe_handler(
    handler: &Handler,
    extension: &str,
    obstacle: Option<&String>,
    live: Option<&Live<'_>>,
) -> HandlerStatus {
    let overrider = live.and_then(|live| live.runtime.overrider(&handler.name, extension));
    let overridden_by = overrider.filter(|_| obstacle.is_none());
    let live = live.filter(|_| obstacle.is_none() && overridden_by.is_none());
    let mut problems = Vec::from_iter(obstacle.cloned());
    problems.extend(live.iter().flat_map(|live| handler_problems(handler, live)));

    let (proof, proof_reason) = live.map_or((Proof::Unproven, None), |live| {
        live.runtime.proof(&handler.name)
    });
    if let (Proof::Failed, Some(reason)) = (proof, &proof_reason) {
        problems.push(format!("no sandbox starts: {reason}"));
    }
    let was_probed = live.is_some_and(|live| live.probes) && proof != Proof::Unproven;
    let features = live.and_then(|live| live.report()?.handlers.get(&*handler.name)?.features);
    HandlerStatus {
        name: handler.name.clone(),
        runtime_type: handler.runtime_type.clone(),
        runtime_class: handler.runtime_class.clone(),
        version: handler.version.clone(),
        works: (live.is_some() || !problems.is_empty()).then_some(problems.is_empty()),
        proof,
        proof_reason,
        probed: was_probed.then_some(proof == Proof::Proven),
        overridden_by: overridden_by.map(String::from),
        features: HandlerFeatures {
            user_namespaces: features.map(|features| features.user_namespaces),
            recursive_read_only_mounts: features
                .map(|features| features.recursive_read_only_mounts),
        },
        problems,
    }
}

fn handler_problems(handler: &Handler, live: &Live<'_>) -> Vec<String> {
    let mut problems = needs::unmet(&handler.requires, live.report());
    let missing = programs(handler, live.runtime).filter(|program| !live.runtime.finds(program));
    problems.extend(missing.map(|program| format!("the program {program} is missing")));
    problems.extend(match &live.answer {
        Err(error) => Some(error.to_string()),
        Ok(report) => match report.handlers.get(&*handler.name) {
            None => Some(format!("{} does not list it", report.name)),
            Some(listed) => listed
                .runtime_type
                .as_ref()
                .filter(|found| **found != handler.runtime_type)
                .map(|found| format!("{} lists it with the type {found}", report.name)),
        },
    });
    problems
}

/// The handler's shim and the runtime that the shim calls, each by path or by name.
fn programs(handler: &Handler, runtime: &Runtime) -> impl Iterator<Item = String> + use<> {
    let path = |path: &Option<ImagePath>| path.as_ref().map(ImagePath::to_string);
    let has_shims = runtime.host.mechanism != Mechanism::CrioDropIn;
    let shim = path(&handler.shim).or_else(|| has_shims.then(|| shim_name(&handler.runtime_type)));
    let mut options = ["BinaryName", "binary_name"].into_iter();
    let named = options.find_map(|key| handler.options.get(key)?.as_str());
    let usual = [(HandlerKind::Runc, "runc"), (HandlerKind::Gvisor, "runsc")]
        .into_iter()
        .find_map(|(kind, name)| (kind.runtime_type() == handler.runtime_type).then_some(name));
    let binary = path(&handler.binary).or(named
        .filter(|name| !name.is_empty())
        .or(usual)
        .map(String::from));
    shim.into_iter().chain(binary)
}
