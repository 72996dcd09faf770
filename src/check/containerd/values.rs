//! Values with which containerd or its CRI plugin does not come up, or a handler does not work.

use toml::Value;

use super::{dropins, handler_settings};
use crate::check::{Findings, Merged, Subject};
use crate::error::{Error, Result, error};
use crate::recipe::{Handler, HandlerKind, Recipe};
use crate::tree::{ImagePath, View};
use crate::wiring::dropin::Setting;
use crate::wiring::keys::{self, Type};
use crate::wiring::runtime;

const MAX_SPEC_SIZE: u64 = 1 << 20;

fn all_settings(recipe: &Recipe, findings: &mut Findings) -> Vec<Setting> {
    let dropins = dropins(recipe, findings).settings;
    handler_settings(recipe).chain(dropins).collect()
}

/// Whether a value is other than false or empty.
fn is_on(setting: &Setting) -> bool {
    match &setting.value {
        Value::Boolean(value) => *value,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        _ => true,
    }
}

pub fn bad_setting(subject: &Subject<'_>, findings: &mut Findings) -> Result<()> {
    let recipe = subject.recipe;
    let all = all_settings(recipe, findings);
    for (index, setting) in all.iter().enumerate() {
        let name = setting.dotted();
        let is_replaced = (all.iter().skip(index + 1)).any(|later| later.is_same_key(setting));
        if let Some(wanted) = value_type(setting).filter(|wanted| !wanted.admits(&setting.value)) {
            findings.add(error!("`{name}` must be {wanted}").at(&setting.at));
        } else if is_on(setting)
            && !is_replaced
            && let Some((fault, hint)) = fault(recipe, setting, &all)
        {
            findings.add(error!("`{name}` {fault}").at(&setting.at).hint(hint));
        }
    }
    for fault in recipe.handlers.iter().flat_map(handler_faults) {
        findings.add(fault);
    }
    Ok(())
}

/// An option that has the name of one of runc's is taken to be that.
fn value_type(setting: &Setting) -> Option<Type> {
    if !setting.is("runtimes * options *") {
        return setting.known.map(|(key, _)| key.value_type);
    }
    let mut options = runtime::known_options(&HandlerKind::Runc)?.iter();
    options.find_map(|(name, wanted)| (*name == setting.name()).then_some(*wanted))
}

/// What is wrong with a setting that is on, and what to do.
fn fault(
    recipe: &Recipe,
    setting: &Setting,
    all: &[Setting],
) -> Option<(&'static str, &'static str)> {
    let last = |ending: &str| all.iter().rfind(|other| other.is(ending));
    let has = |ending: &str| last(ending).is_some_and(is_on);
    let text = setting.value.as_str().unwrap_or_default();
    let handler = setting.runtime().unwrap_or_default();
    let is_cri = |name: &Value| {
        [keys::CRI, keys::RUNTIME, keys::IMAGES]
            .map(Value::from)
            .contains(name)
    };

    Some(if setting.is("imports") {
        (
            "would replace the node's own CRI settings on containerd 1",
            "list those files in `containerd.dropins`",
        )
    } else if setting.is("disabled_plugins") && setting.value.as_array()?.iter().any(is_cri) {
        (
            "switches off CRI, which kubelet needs",
            "take CRI's plugins out of the list",
        )
    } else if setting.is("systemd_cgroup") {
        (
            "makes CRI fail unless the default handler is the obsolete runtime v1",
            "use the option `SystemdCgroup` of the runc handler",
        )
    } else if setting.is("no_pivot") {
        (
            "makes CRI fail unless the default handler is the obsolete runtime v1",
            "use the option `NoPivotRoot` of the runc handler",
        )
    } else if setting.is("runtimes * runtime_engine") || setting.is("runtimes * runtime_root") {
        (
            "makes CRI fail unless its handler is the obsolete runtime v1",
            "use the options `BinaryName` and `Root`",
        )
    } else if setting.is("privileged_without_host_devices_all_devices_allowed")
        && !has(&format!("{handler} privileged_without_host_devices"))
    {
        (
            "makes CRI fail without `privileged_without_host_devices`",
            "set both to true",
        )
    } else if setting.is("io_type") && !["fifo", "streaming"].contains(&text) {
        ("makes CRI fail", "write `fifo` or `streaming`")
    } else if (setting.is("mirrors * endpoint") || setting.is("configs * tls *"))
        && has("registry config_path")
    {
        (
            "makes CRI fail when `config_path` is set too",
            "move it to a hosts.toml under `config_path`",
        )
    } else if setting.is("cni bin_dirs") && has("cni bin_dir") {
        (
            "makes CRI fail when `bin_dir` is set too",
            "keep one of the two",
        )
    } else if setting.is("default_runtime_name")
        && text != "runc"
        && !recipe.handlers.iter().any(|handler| &*handler.name == text)
        && !has(&format!("runtimes {text} runtime_type"))
    {
        (
            "names a handler that the recipe does not have, and CRI fails on a node that lacks it too",
            "name one of the recipe's handlers, or `runc`",
        )
    } else {
        return None;
    })
}

fn handler_faults(handler: &Handler) -> Vec<Error> {
    let name = &handler.name;
    let options = runtime::options(handler);
    let mut faults = Vec::new();
    for (option, wanted) in runtime::known_options(&handler.kind).unwrap_or_default() {
        if let Some(value) = options.get(*option).filter(|value| !wanted.admits(value)) {
            faults.push(
                error!("the option `{option}` of handler `{name}` must be {wanted}").at(&value.at),
            );
        }
    }
    if let Some(given) = handler.containerd.get("runtime_type")
        && given.as_str() != Some(handler.kind.runtime_type())
    {
        let fault = error!("the `runtime_type` of handler `{name}` contradicts its `type`");
        faults.push(fault.at(&given.at).hint("give the runtime type as `type`"));
    }
    if let Some(own_file) = options.get("ConfigPath")
        && handler.kind == HandlerKind::Gvisor
        && !handler.flags.is_empty()
    {
        let fault =
            error!("with a `ConfigPath` of its own, handler `{name}` would lose its `flags`");
        faults.push(
            fault
                .at(&own_file.at)
                .hint("put them in that file, or leave `ConfigPath` out"),
        );
    }
    faults
}

pub fn cgroup_driver(subject: &Subject<'_>, findings: &mut Findings) -> Result<()> {
    let recipe = subject.recipe;
    for handler in &recipe.handlers {
        if let (Some(own), Some(base)) = (runtime::own_driver(handler), recipe.base.cgroup_driver)
            && own.value != base
        {
            let [own_name, base_name] = [own.value, base].map(runtime::driver_name);
            let fault = error!(
                "handler `{}` forces the cgroup driver {own_name}, but `base.cgroup_driver` is {base_name}",
                handler.name
            );
            findings.add(
                fault
                    .at(&own.at)
                    .hint("remove this: every handler is given the base's driver"),
            );
        }
    }
    Ok(())
}

pub fn needs_from_node(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    let all = all_settings(merged.recipe, findings);
    for setting in &all {
        let Some(text) = setting.value.as_str().filter(|text| !text.is_empty()) else {
            continue;
        };
        let fault =
            |what: &str| error!("`{}` names {text}, {what}", setting.dotted()).at(&setting.at);
        if setting.is("runtimes * base_runtime_spec") {
            let path = text
                .parse::<ImagePath>()
                .ok()
                .filter(|_| text.starts_with('/'));
            let Some(path) = path else {
                findings.add(fault("which is not an absolute path"));
                continue;
            };
            match findings.attempt(merged.tree().read(&path, MAX_SPEC_SIZE)).flatten() {
                Some(spec) if is_json_object(&spec) => {}
                Some(_) => findings.add(
                    fault("which is no JSON object, so CRI would fail")
                        .hint("`ctr oci spec` prints one to start from"),
                ),
                None if findings.attempt(merged.file(&path)).flatten().is_some() => {}
                None => findings.warn(
                    fault("which is not in the image; a node that lacks it runs without the extension's handlers")
                        .hint("ship it under /usr, or provision it before containerd starts"),
                ),
            }
        } else if setting.is("snapshotter")
            && !keys::plugins().contains(&&*format!("io.containerd.snapshotter.v1.{text}"))
            && !all
                .iter()
                .any(|other| other.is(&format!("proxy_plugins {text} type")))
        {
            findings.warn(
                fault("which is neither a snapshotter of containerd's nor a proxy plugin of the recipe's")
                    .hint("declare it under `proxy_plugins`, unless the nodes do"),
            );
        }
    }
    Ok(())
}

fn is_json_object(bytes: &[u8]) -> bool {
    serde_json::from_slice::<serde_json::Value>(bytes).is_ok_and(|json| json.is_object())
}
