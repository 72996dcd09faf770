//! Names that containerd would silently ignore.

use super::settings::{all_settings, dropins};
use crate::build::check::versions::containerd_version;
use crate::build::check::{Findings, Subject};
use crate::recipe::{HandlerKind, Recipe};
use crate::support::error::{Error, Location, Result, error};
use crate::support::text;
use crate::target::containerd_keys::{self, Schema};
use crate::wiring::dropin::ContainerdSetting;
use crate::wiring::runtime;

const NEEDS_QUOTES: &str = "put a name that has dots in quotes";

fn suggest(fault: Error, name: &str, known: Vec<&str>, otherwise: &str) -> Error {
    match text::nearest(name, known) {
        Some(nearest) => fault.hint(format!("did you mean `{nearest}`?")),
        None => fault.hint(otherwise),
    }
}

pub fn unknown_plugin(subject: &Subject<'_>, findings: &mut Findings) -> Result<()> {
    let dropins = dropins(subject.recipe, findings);
    let mut report = |name: &str, at: &Location| {
        let fault = error!("containerd has no plugin `{name}` to configure").at(at);
        let otherwise = "`containerd config default` lists the plugins";
        let fault = if name == "io" {
            fault.hint(NEEDS_QUOTES)
        } else {
            fault
        };
        findings.add(suggest(fault, name, containerd_keys::plugins(), otherwise));
    };
    for plugin in &dropins.plugins {
        if !containerd_keys::plugins().contains(&plugin.as_str()) {
            report(plugin, &plugin.at);
        }
    }
    // Many plugins have no settings, so in a list only a name of the wrong form is surely wrong.
    for list in dropins
        .settings
        .iter()
        .filter(|setting| setting.lists_plugins())
    {
        let names = list.value.as_array().into_iter().flatten();
        for name in names.filter_map(|name| name.as_str()) {
            if name.split('.').count() < 4 {
                report(name, &list.at);
            }
        }
    }
    Ok(())
}

pub fn unknown_key(subject: &Subject<'_>, findings: &mut Findings) -> Result<()> {
    let recipe = subject.recipe;
    let (all, schemas) = (all_settings(recipe, findings), schemas(recipe));
    for setting in &all {
        let fault = misnamed(setting)
            .or_else(|| misplaced(setting, &schemas))
            .or_else(|| unknown_dropin_option(recipe, setting, &all))
            .or_else(|| misspelt_handler(recipe, setting, &all));
        if let Some(fault) = fault {
            findings.add(fault);
        }
    }
    for handler in &recipe.handlers {
        for (name, value) in &handler.options {
            if let Some(fault) = unknown_option(&handler.kind, name) {
                findings.add(fault.at(&value.at));
            }
        }
    }
    Ok(())
}

fn unknown_option(kind: &HandlerKind, name: &str) -> Option<Error> {
    let known = runtime::known_options(kind)?.iter();
    let known: Vec<_> = known.map(|(name, _)| *name).collect();
    if known.contains(&name) {
        return None;
    }
    let fault = error!("the shim {} has no option `{name}`", kind.runtime_type());
    let otherwise = format!("its options are {}", text::list(&known));
    Some(suggest(fault, name, known, &otherwise))
}

/// The `runtime_type` that the drop-ins give a handler.
fn declared_type<'a>(handler: &str, all: &'a [ContainerdSetting]) -> Option<&'a str> {
    let is_its_type = |setting: &&ContainerdSetting| {
        setting.runtime() == Some(handler) && setting.is("runtimes * runtime_type")
    };
    all.iter().rfind(is_its_type)?.value.as_str()
}

fn unknown_dropin_option(
    recipe: &Recipe,
    setting: &ContainerdSetting,
    all: &[ContainerdSetting],
) -> Option<Error> {
    let handler = setting.runtime()?;
    let name = setting
        .path
        .get(6)
        .filter(|_| setting.path.get(5).is_some_and(|key| key == "options"))?;
    let of_recipe = recipe.handlers.iter().find(|own| &*own.name == handler);
    let runtime_type = of_recipe
        .map(|own| own.kind.runtime_type())
        .or_else(|| declared_type(handler, all))
        .or((handler == "runc").then_some(HandlerKind::Runc.runtime_type()))?;
    let fault = if runtime_type == HandlerKind::Runc.runtime_type() {
        unknown_option(&HandlerKind::Runc, name)?
    } else if runtime_type == HandlerKind::Gvisor.runtime_type()
        && of_recipe.is_none()
        && !["ConfigPath", "TypeUrl"].contains(&name.as_str())
    {
        error!("gVisor's shim drops the option `{name}` of a drop-in")
            .hint("declare the handler under `handlers`, which writes the shim's own file")
    } else {
        return None;
    };
    Some(fault.at(&setting.at))
}

/// A table with no `runtime_type` is for a handler of the node's, unless it all but names one of the recipe's.
fn misspelt_handler(
    recipe: &Recipe,
    setting: &ContainerdSetting,
    all: &[ContainerdSetting],
) -> Option<Error> {
    let handler = setting.runtime()?;
    let own = recipe.handlers.iter().map(|own| &*own.name);
    let nearest = text::nearest(handler, own.chain(["runc"]))?;
    if nearest == handler || declared_type(handler, all).is_some() {
        return None;
    }
    let fault = error!("neither the recipe nor a drop-in declares the handler `{handler}`");
    let hint = format!("did you mean `{nearest}`? If not, give it its `runtime_type`");
    Some(fault.at(&setting.at).hint(hint))
}

/// Blames the first key of the path that no schema has there.
fn misnamed(setting: &ContainerdSetting) -> Option<Error> {
    if setting.known.is_some() {
        return None;
    }
    let fault = error!("containerd has no setting `{}`", setting.dotted()).at(&setting.at);
    let is_by_host = |key: &String| ["mirrors", "configs", "auths"].contains(&key.as_str());
    for (depth, key) in setting.path.iter().enumerate() {
        let table = setting.path.get(..depth)?;
        let known: Vec<_> = containerd_keys::children(table).collect();
        if !known.iter().any(|known| known == key || *known == "*") {
            let is_split = depth + 1 < setting.path.len() && setting.path.iter().any(is_by_host);
            let fault = if is_split {
                fault.hint(NEEDS_QUOTES)
            } else {
                fault
            };
            let otherwise = "see that it stands in the right table";
            return (table != ["plugins"]).then(|| suggest(fault, key, known, otherwise));
        }
    }
    Some(fault.hint("that is a table, which holds keys"))
}

/// containerd ignores a key that stands where another schema has it, unless that schema is its own.
fn misplaced(setting: &ContainerdSetting, of_nodes: &[Schema]) -> Option<Error> {
    let (declared, (_, schema)) = (setting.declared?, setting.known?);
    let stands_in = |schema| setting.path_in(schema).as_ref() == Some(&setting.path);
    // Schema 4 still reads what it has moved.
    let is_read_as = |schema: Schema| stands_in(schema) || stands_in(schema.min(Schema::V3));
    if is_read_as(declared) || of_nodes.iter().all(|own| is_read_as(*own)) {
        return None;
    }
    let name = setting.dotted();
    let fault = error!("`{name}` is a setting of schema {schema}, in a file of schema {declared}");
    let hint = match setting.dotted_in(declared) {
        Some(there) => format!("write it as `{there}`, or give the file `version = {schema}`"),
        None => format!("move it to a file with `version = {schema}`"),
    };
    Some(fault.at(&setting.at).hint(hint))
}

pub fn no_counterpart(subject: &Subject<'_>, findings: &mut Findings) -> Result<()> {
    let recipe = subject.recipe;
    let (named, schemas) = (containerd_version(recipe), schemas(recipe));
    for setting in all_settings(recipe, findings) {
        let name = setting.dotted();
        if let Some(schema) = schemas.iter().find(|schema| !setting.holds_in(**schema)) {
            let fault = error!(
                "`{name}` has no counterpart in schema {schema}, so {} would run without it",
                schema.releases()
            );
            findings.add(fault.at(&setting.at).hint(
                "remove it, or say in `base.containerd` that the nodes run a version that has it",
            ));
        } else if let (Some(named), Some((key, _))) = (&named, setting.known)
            && let Some(first) = key.needs_newer_than(named)
            && !setting.is_one_cni_directory()
        {
            let fault = error!(
                "containerd {} ignores `{name}`, which came with {first}",
                named.value
            );
            let hint = format!(
                "remove it; or run containerd {first} or later, and write that in `base.containerd`"
            );
            findings.add(fault.at(&setting.at).hint(hint));
        }
    }
    Ok(())
}

/// The schemas that the recipe's nodes may use.
fn schemas(recipe: &Recipe) -> Vec<Schema> {
    let named = containerd_version(recipe);
    match named.as_ref().map_or(&[][..], |named| named.numbers()) {
        [] => Schema::ALL.into(),
        [..=1, ..] => vec![Schema::V2],
        [2] => vec![Schema::V3, Schema::V4],
        [2, ..=2, ..] => vec![Schema::V3],
        _ => vec![Schema::V4],
    }
}
