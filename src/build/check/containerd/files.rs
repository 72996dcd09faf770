//! The files and snapshotters that settings name, which the image or the node must have.

use super::settings::all_settings;
use crate::build::check::{Findings, Merged};
use crate::image::tree::{ImagePath, View};
use crate::support::error::{Error, Location, Result, error};
use crate::support::text;
use crate::target::containerd_keys;
use crate::wiring::dropin::ContainerdSetting;

const MAX_SPEC_SIZE: u64 = 1 << 20;

pub fn needs_from_node(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    let recipe = merged.recipe;
    let all = all_settings(recipe, findings);
    for setting in &all {
        let Some(text) = setting.value.as_str().filter(|text| !text.is_empty()) else {
            continue;
        };
        let key = setting.dotted();
        if setting.is("runtimes * base_runtime_spec") {
            check_file(merged, &key, text, &setting.at, findings);
            if let Some(fault) = spec_fault(merged, text, findings) {
                findings.add(fault.at(&setting.at));
            }
        } else if setting.is("runtimes * options ConfigPath") {
            check_file(merged, &key, text, &setting.at, findings);
        } else if setting.is("runtimes * runtime_path")
            || setting.is("runtimes * options BinaryName")
            || setting.is("stream_processors * path")
        {
            // `missing-handler-binary` looks at the programs of the recipe's own handlers.
            let is_of_a_handler = recipe
                .handlers
                .iter()
                .any(|own| setting.runtime() == Some(&*own.name));
            if !is_of_a_handler && let Some(fault) = merged.lacks(text, findings) {
                findings.add(
                    fault
                        .context(format!("`{key}` names no program"))
                        .at(&setting.at),
                );
            }
        } else if setting.is("snapshotter")
            && let Some(fault) = snapshotter_fault(text, &all)
        {
            findings.add(fault.at(&setting.at));
        }
    }
    for handler in &recipe.handlers {
        if let Some(option) = handler.options.get("ConfigPath")
            && let Some(text) = option.as_str().filter(|text| !text.is_empty())
        {
            check_file(merged, "ConfigPath", text, &option.at, findings);
        }
    }
    Ok(())
}

/// A file outside the image is the node's to provide, which is usual only outside `/usr`.
fn check_file(merged: &Merged<'_>, key: &str, text: &str, at: &Location, findings: &mut Findings) {
    let path = text
        .parse::<ImagePath>()
        .ok()
        .filter(|_| text.starts_with('/'));
    let Some(path) = path else {
        let fault = error!("`{key}` names {text}, which is not an absolute path");
        return findings.add(fault.at(at).hint("give the file's whole path on the node"));
    };
    if let Some(fault) = merged.lacks(text, findings) {
        return findings.add_for(
            &path,
            fault.context(format!("`{key}` names no file")).at(at),
        );
    }
    if findings.attempt(merged.file(&path)) == Some(None) {
        let finding = error!("`{key}` names {text}, which is not in the image")
            .at(at)
            .hint("ship it under /usr, or provision it before containerd starts");
        if path.is_within("/usr") {
            findings.add_for(&path, finding);
        } else {
            findings.warn_for(&path, finding);
        }
    }
}

fn spec_fault(merged: &Merged<'_>, text: &str, findings: &mut Findings) -> Option<Error> {
    let spec = findings.attempt(merged.tree().read(&text.parse().ok()?, MAX_SPEC_SIZE))??;
    let is_object =
        serde_json::from_slice::<serde_json::Value>(&spec).is_ok_and(|json| json.is_object());
    let fault =
        error!("`base_runtime_spec` names {text}, which is no JSON object, so CRI would fail");
    (!is_object).then(|| fault.hint("`ctr oci spec` prints one to start from"))
}

fn snapshotter_fault(name: &str, all: &[ContainerdSetting]) -> Option<Error> {
    let plugins = containerd_keys::plugins().into_iter();
    let built_in =
        plugins.filter_map(|plugin| plugin.strip_prefix("io.containerd.snapshotter.v1."));
    let proxies = all
        .iter()
        .filter(|setting| setting.is("proxy_plugins * type"))
        .filter_map(|setting| setting.path.get(1).map(String::as_str));
    let known: Vec<_> = built_in.chain(proxies).collect();
    if known.contains(&name) {
        return None;
    }
    let hint = match text::nearest(name, known) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => "declare it under `proxy_plugins` in a drop-in".to_owned(),
    };
    let fault = error!(
        "`{name}` is neither a snapshotter of containerd's nor a proxy plugin of the recipe's"
    );
    Some(fault.hint(hint))
}
