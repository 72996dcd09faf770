//! Names that containerd would pass over in silence.

use super::{dropins, handler_settings};
use crate::check::{Findings, Subject};
use crate::error::{Error, Location, Result, error};
use crate::recipe::Recipe;
use crate::text;
use crate::wiring::dropin::Setting;
use crate::wiring::keys::{self, Schema};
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
        findings.add(suggest(fault, name, keys::plugins(), otherwise));
    };
    for plugin in &dropins.plugins {
        if !keys::plugins().contains(&plugin.as_str()) {
            report(plugin, &plugin.at);
        }
    }
    // Many plugins have no settings, so in a list only a name of the wrong form is surely wrong.
    for list in dropins.settings.iter().filter(|it| it.lists_plugins()) {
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
    for setting in dropins(recipe, findings).settings {
        if let Some(fault) = misnamed(&setting).or_else(|| misplaced(&setting)) {
            findings.add(fault);
        }
    }
    // A newer containerd or shim may know more of these than nodegraft does.
    for fault in handler_settings(recipe).filter_map(|setting| misnamed(&setting)) {
        findings.warn(fault);
    }
    for handler in &recipe.handlers {
        let Some(known) = runtime::known_options(&handler.kind) else {
            continue;
        };
        let names = || known.iter().map(|(name, _)| *name);
        for (name, value) in runtime::options(handler) {
            if !names().any(|known| known == name) {
                let shim = handler.kind.runtime_type();
                let fault = error!("the shim {shim} has no option `{name}`").at(&value.at);
                let otherwise = format!("its options are {}", text::list(names()));
                findings.warn(suggest(fault, &name, names().collect(), &otherwise));
            }
        }
    }
    Ok(())
}

/// Blames the first key of the path that no schema has there.
fn misnamed(setting: &Setting) -> Option<Error> {
    if setting.known.is_some() {
        return None;
    }
    let fault = error!("containerd has no setting `{}`", setting.dotted()).at(&setting.at);
    let is_by_host = |key: &String| ["mirrors", "configs", "auths"].contains(&key.as_str());
    for (depth, key) in setting.path.iter().enumerate() {
        let table = setting.path.get(..depth)?;
        let known: Vec<_> = keys::children(table).collect();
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

/// containerd ignores a key that stands where another schema has it.
fn misplaced(setting: &Setting) -> Option<Error> {
    let (declared, (_, schema)) = (setting.declared?, setting.known?);
    // Schema 4 still reads what it has moved.
    let mut read = [declared, declared.min(Schema::V3)].into_iter();
    if read.any(|schema| setting.path_in(schema).as_ref() == Some(&setting.path)) {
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
    let lost = |setting: &Setting| {
        let schema = (schemas(recipe).into_iter()).find(|schema| !setting.holds_in(*schema))?;
        let (name, releases) = (setting.dotted(), schema.releases());
        let fault = error!(
            "`{name}` has no counterpart in schema {schema}, so {releases} would run without it"
        );
        Some(fault.at(&setting.at).hint(
            "remove it, or say in `base.containerd` that the nodes run a version that has it",
        ))
    };
    for fault in dropins(recipe, findings).settings.iter().filter_map(lost) {
        findings.add(fault);
    }
    for fault in handler_settings(recipe).filter_map(|setting| lost(&setting)) {
        findings.warn(fault);
    }
    Ok(())
}

/// The schemas that the recipe's nodes may use.
fn schemas(recipe: &Recipe) -> Vec<Schema> {
    let version = recipe
        .base
        .containerd
        .as_ref()
        .map_or("", |it| it.trim_start_matches('v'));
    let mut numbers = version
        .split('.')
        .map_while(|number| number.parse::<u32>().ok());
    match (numbers.next(), numbers.next()) {
        (None, _) => Schema::ALL.into(),
        (Some(..=1), _) => vec![Schema::V2],
        (Some(2), Some(..=2)) => vec![Schema::V3],
        (Some(2), None) => vec![Schema::V3, Schema::V4],
        _ => vec![Schema::V4],
    }
}
