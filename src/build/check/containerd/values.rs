//! Values with which containerd or its CRI plugin does not come up, or a handler does not work.

use std::collections::HashMap;

use toml::Value;

use super::settings::all_settings;
use crate::build::check::{Findings, Subject};
use crate::recipe::{Handler, HandlerKind, Recipe};
use crate::support::error::{Error, Result, error};
use crate::target::containerd_keys::{self, ValueType};
use crate::wiring::dropin::ContainerdSetting;
use crate::wiring::{registries, runtime};

/// Settings by their last key, so that one is found without a search through thousands of mirrors.
type SettingsByName<'a> = HashMap<&'a str, Vec<&'a ContainerdSetting>>;

/// Whether a value is other than false or empty.
fn is_on(setting: &ContainerdSetting) -> bool {
    match &setting.value {
        Value::Boolean(value) => *value,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        _ => true,
    }
}

pub fn bad_setting(subject: &Subject<'_>, findings: &mut Findings) -> Result<()> {
    let recipe = subject.recipe;
    for registry in &recipe.containerd.registries {
        if let Some(Err(fault)) = registry.ca.as_ref().map(registries::read_ca) {
            findings.add(fault);
        }
    }
    let all = all_settings(recipe, findings);
    let mut last_of_key = HashMap::new();
    let mut by_name = SettingsByName::new();
    for (index, setting) in all.iter().enumerate() {
        last_of_key.insert(setting.paths(), index);
        by_name.entry(setting.name()).or_default().push(setting);
    }
    for (index, setting) in all.iter().enumerate() {
        let name = setting.dotted();
        let is_replaced = last_of_key.get(&setting.paths()) != Some(&index);
        if let Some(wanted) = value_type(setting).filter(|wanted| !wanted.admits(&setting.value)) {
            findings.add(error!("`{name}` must be {wanted}").at(&setting.at));
        } else if is_on(setting)
            && !is_replaced
            && let Some((fault, hint)) = fault(recipe, setting, &by_name)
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
fn value_type(setting: &ContainerdSetting) -> Option<ValueType> {
    if !setting.is("runtimes * options *") {
        return setting.known.map(|(key, _)| key.value_type);
    }
    let mut options = runtime::known_options(&HandlerKind::Runc)?.iter();
    options.find_map(|(name, wanted)| (*name == setting.name()).then_some(*wanted))
}

/// What is wrong with a setting that is on, and what to do.
fn fault(
    recipe: &Recipe,
    setting: &ContainerdSetting,
    by_name: &SettingsByName<'_>,
) -> Option<(&'static str, &'static str)> {
    let last = |ending: &str| {
        let namesakes = by_name.get(ending.rsplit(' ').next()?)?;
        namesakes.iter().copied().rfind(|other| other.is(ending))
    };
    let has = |ending: &str| last(ending).is_some_and(is_on);
    let text = setting.value.as_str().unwrap_or_default();
    let handler = setting.runtime().unwrap_or_default();
    let is_cri = |name: &Value| {
        [
            containerd_keys::CRI,
            containerd_keys::RUNTIME,
            containerd_keys::IMAGES,
        ]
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
    } else if setting.is("runtimes * runtime_path") && !text.starts_with('/') {
        (
            "is not an absolute path, so no pod would start",
            "give the shim's whole path",
        )
    } else if setting.is("runtimes * options") {
        (
            "makes CRI fail unless it is a table",
            "write each option as a key in it",
        )
    } else if (setting.is("runtimes * sandbox_mode") || setting.is("runtimes * sandboxer"))
        && !["podsandbox", "shim"].contains(&text)
        && !has(&format!("proxy_plugins {text} type"))
    {
        (
            "names no sandbox controller, so no pod would start",
            "write `podsandbox` or `shim`",
        )
    } else if setting.is("io_type") && !["fifo", "streaming"].contains(&text) {
        ("makes CRI fail", "write `fifo` or `streaming`")
    } else if (setting.is("mirrors * endpoint") || setting.is("configs * tls *"))
        && has("registry config_path")
    {
        (
            "makes CRI fail when `config_path` is set too",
            "move it to `containerd.registries`, or to a hosts.toml under `config_path`",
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
    let options = &handler.options;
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
    let binary_option = options.get("BinaryName").or(options.get("binary_name"));
    let shim_key = handler.containerd.get("runtime_path");
    for (key, named, again) in [
        ("binary", &handler.binary, binary_option),
        ("shim", &handler.shim, shim_key),
    ] {
        if let (Some(named), Some(again)) = (named, again)
            && again.as_str() != Some(named.as_str())
        {
            let fault = error!(
                "this contradicts the `{key}` of handler `{name}`, {}",
                named.value
            );
            faults.push(fault.at(&again.at).hint(format!("keep `{key}` alone")));
        }
    }
    if let Some(own_file) = options.get("ConfigPath")
        && handler.kind == HandlerKind::Gvisor
    {
        let reaches_the_shim =
            |option: &String| ["ConfigPath", "TypeUrl"].contains(&option.as_str());
        if !handler.flags.is_empty() || !options.keys().all(reaches_the_shim) {
            let fault = error!(
                "with a `ConfigPath` of its own, handler `{name}` would lose its `flags` and other `options`"
            );
            faults.push(
                fault
                    .at(&own_file.at)
                    .hint("put them in that file, or leave `ConfigPath` out"),
            );
        }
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
