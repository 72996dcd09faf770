//! Reasons not to change a running node.

use crate::node::candidate::Candidate;
use crate::node::cri::messages::SANDBOX_READY;
use crate::node::record::Activation;
use crate::node::root::Root;
use crate::node::runtime::Runtime;
use crate::node::service::host_of;
use crate::node::{installed, needs};
use crate::support::error::{Result, error};
use crate::support::text;

/// Refuses an extension with a handler that could not work here.
pub fn check_needs(candidate: &Candidate, runtime: &Runtime) -> Result<()> {
    let name = candidate.name();
    let host = host_of(candidate.manifest());
    if Runtime::is_concerned(&candidate.data) && !(runtime.exists && runtime.host == host) {
        let needed = host.units.join(" or ");
        return Err(match runtime.exists {
            true => error!(
                "`{name}` is built for {needed}, and this node runs {}",
                runtime.unit
            )
            .hint("set the recipe's `base.kubernetes` or `base.runtime` to what the node has"),
            false => error!("`{name}` needs {needed}, which this node lacks")
                .hint("install the container runtime first"),
        });
    }
    let mut report = runtime.ask().ok().map(|(_, report)| report);
    if let Some(report) = &mut report
        && Runtime::turns_off_selinux(&candidate.data)
    {
        report.enables_selinux = Some(false);
    }
    let mut findings = Vec::new();
    for handler in &candidate.manifest().handlers {
        let unmet = needs::unmet(&handler.requires, report.as_ref()).into_iter();
        findings.extend(unmet.map(|it| error!("the handler `{}` cannot work: {it}", handler.name)));
    }
    match findings.is_empty() {
        true => Ok(()),
        false => Err(error!("this node lacks what `{name}` requires").with_findings(findings)),
    }
}

/// Refuses a change of the extension `name` that running pods would not survive.
pub fn check_pods(
    root: &Root,
    runtime: &Runtime,
    name: &str,
    activation: &Activation,
) -> Result<()> {
    const FORCE: &str = "`--force` goes on regardless";
    // A refresh also brings in whatever has happened to other extensions' images.
    let mut changing = installed::all(root)?;
    changing.retain(|extension| match extension.name == name {
        true => activation.refreshes || activation.is_removal,
        false => activation.refreshes && extension.is_stale(),
    });
    let owner = |handler: &str| {
        changing.iter().find(|extension| {
            let mut handlers = extension.active.iter().flat_map(|it| &it.manifest.handlers);
            handlers.any(|each| *each.name == *handler)
                && runtime
                    .provider(handler)
                    .is_none_or(|it| it == extension.name)
        })
    };
    let has_handlers =
        (changing.iter().flat_map(|it| &it.active)).any(|it| !it.manifest.handlers.is_empty());
    let kill_mode = runtime
        .deadly_kill_mode
        .as_ref()
        .filter(|_| activation.restarts);
    if !has_handlers && kill_mode.is_none() {
        return Ok(());
    }

    let (mut pods, report) = match (runtime.ask()).and_then(|(cri, it)| Ok((cri.sandboxes()?, it)))
    {
        Ok(answer) => answer,
        Err(_) if !Runtime::may_have_pods() => return Ok(()),
        Err(error) => {
            let error = error.context("cannot tell which handlers the running pods use");
            return Err(error.replace_hint(format!("start {} first; {FORCE}", runtime.unit)));
        }
    };
    pods.retain(|pod| pod.state == SANDBOX_READY);
    if let Some(mode) = kill_mode.filter(|_| !pods.is_empty()) {
        let unit = runtime.unit;
        return Err(
            error!("restarting {unit} would kill every pod, since it has KillMode={mode}").hint(
                format!("give the unit `KillMode=process`, or drain the node; {FORCE}"),
            ),
        );
    }
    let users = pods.iter().filter_map(|pod| {
        let handler = match &*pod.runtime_handler {
            "" => report.default_handler.as_deref()?,
            named => named,
        };
        let (pod, extension) = (&pod.metadata, &owner(handler)?.name);
        let aside = match extension == name {
            true => String::new(),
            false => format!(", whose extension `{extension}` has changed on disk"),
        };
        Some(format!("{}/{} ({handler}{aside})", pod.namespace, pod.name))
    });
    let mut users: Vec<_> = users.collect();
    users.sort();
    match users.is_empty() {
        true => Ok(()),
        false => Err(error!(
            "pods use the handlers that would change: {}",
            text::list(users)
        )
        .hint(format!("delete those pods, or drain the node; {FORCE}"))),
    }
}
