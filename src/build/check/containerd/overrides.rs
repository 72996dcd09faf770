//! Drop-ins that would make a handler run something else than the recipe says.

use toml::Value;

use super::settings::dropins;
use crate::build::check::{Findings, Subject};
use crate::recipe::{Handler, HandlerKind};
use crate::support::error::{Result, error};
use crate::wiring::dropin::ContainerdSetting;
use crate::wiring::runtime;

pub fn dropin_overrides_handler(subject: &Subject<'_>, findings: &mut Findings) -> Result<()> {
    let recipe = subject.recipe;
    for setting in dropins(recipe, findings).settings {
        let is_named = |handler: &&Handler| setting.runtime() == Some(&*handler.name);
        let Some(handler) = recipe.handlers.iter().find(is_named) else {
            continue;
        };
        if let Some(key) = overridden_key(handler, &setting) {
            let finding = error!(
                "`{}` of a drop-in changes what handler `{}` runs",
                setting.name(),
                handler.name
            );
            let hint = format!("remove it here, and use the handler's `{key}` in the recipe");
            findings.add(finding.at(&setting.at).hint(hint));
        }
    }
    Ok(())
}

/// The handler's key that decides what `setting` sets, unless the two agree.
fn overridden_key(handler: &Handler, setting: &ContainerdSetting) -> Option<&'static str> {
    let name = setting.name();
    let own_option = handler.options.get(name).map(|own| own.value.clone());
    let is_option = setting.path.get(5).is_some_and(|table| table == "options");
    let (key, own): (_, Option<Value>) = match name {
        "runtime_type" if !is_option => ("type", Some(handler.kind.runtime_type().into())),
        "runtime_path" if !is_option => (
            "shim",
            handler.shim.as_ref().map(|shim| shim.as_str().into()),
        ),
        // gVisor's shim does not check this one.
        "TypeUrl" if handler.kind == HandlerKind::Gvisor => return None,
        // It reads its own file, which `ConfigPath` would replace, and drops every other option.
        "ConfigPath" if handler.kind == HandlerKind::Gvisor => ("flags", own_option),
        _ if is_option && handler.kind == HandlerKind::Gvisor => ("flags` or `options", None),
        "BinaryName" => {
            let binary = handler.binary.as_ref().map(|binary| binary.as_str().into());
            ("binary", binary.or(own_option))
        }
        "SystemdCgroup" => ("options", own_option),
        _ if is_option => ("options", Some(own_option?)),
        _ => {
            let mut own = runtime::settings(handler).into_iter();
            (
                "containerd",
                Some(own.find(|own| own.paths() == setting.paths())?.value),
            )
        }
    };
    (own.as_ref() != Some(&setting.value)).then_some(key)
}
