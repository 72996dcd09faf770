//! `containerd.N`: what the composer does to a configuration of schema N, one step to a line.

use toml::Value;

use super::dropin::ContainerdSetting;
use super::runtime::{RuntimeTable, driver_name};
use super::syntax;
use crate::target::containerd_keys::{self, Schema};

/// The text of the file for one schema. `docs/wiring.md` lists the instructions.
pub fn write(schema: Schema, runtimes: &[RuntimeTable], settings: &[ContainerdSetting]) -> String {
    let mut lines = Vec::new();
    for runtime in runtimes {
        lines.extend(handler_lines(schema, runtime));
    }
    for setting in settings {
        lines.extend(setting_lines(schema, setting));
    }
    let all = runtimes.iter().flat_map(|runtime| &runtime.settings);
    lines.extend(all.chain(settings).filter_map(|setting| {
        let path = image_snapshotter(schema, setting)?;
        Some(format!("set {}", pair(&path, &setting.value)))
    }));

    let mut text = format!("# For containerd's schema {schema}.\n");
    text.extend(lines.iter().map(|line| format!("{line}\n")));
    text
}

fn pair(path: &[impl AsRef<str>], value: &Value) -> String {
    format!("{} = {}", syntax::path(path), syntax::value(value))
}

fn handler_lines(schema: Schema, runtime: &RuntimeTable) -> Vec<String> {
    let name = &runtime.name;
    let driver = runtime.forced_driver.map_or("auto", driver_name);
    let mut lines = vec![format!("handler {name} {driver}")];
    for setting in &runtime.settings {
        if let Some(key) = setting.path_in(schema).and_then(|mut path| path.pop()) {
            lines.push(format!(
                "runtime {name} always {}",
                pair(&[key], &setting.value)
            ));
        }
    }
    for (driver, key, value) in &runtime.options {
        let when = driver.map_or("always", driver_name);
        lines.push(format!(
            "runtime {name} {when} {}",
            pair(&["options", key], value)
        ));
    }
    lines
}

fn setting_lines(schema: Schema, setting: &ContainerdSetting) -> Vec<String> {
    if setting.is("cni bin_dir") || setting.is("cni bin_dirs") {
        return cni_directory_lines(schema, &setting.value);
    }
    let Some(path) = setting.path_in(schema) else {
        return Vec::new();
    };
    match setting.value.as_array() {
        // As in containerd's own imports, these add to the node's lists.
        Some(plugins) if setting.lists_plugins() => {
            let append = |plugin| format!("append {}", pair(&path, plugin));
            plugins.iter().map(append).collect()
        }
        _ => vec![format!("set {}", pair(&path, &setting.value))],
    }
}

/// containerd 2.1 replaced `bin_dir` by `bin_dirs` within schema 3, and refuses the two together.
fn cni_directory_lines(schema: Schema, value: &Value) -> Vec<String> {
    let directories = value
        .as_array()
        .cloned()
        .unwrap_or_else(|| vec![value.clone()]);
    let Some(first) = directories
        .first()
        .filter(|first| first.as_str() != Some(""))
    else {
        return Vec::new();
    };
    let key = |name| ["plugins", schema.runtime_plugin(), "cni", name];
    let mut lines = vec![format!("set {}", pair(&key("bin_dir"), first))];
    if schema > Schema::V2 {
        let newer = format!("where {} set", syntax::path(&key("bin_dirs")));
        lines.push(format!("{newer} {}", pair(&key("bin_dir"), &"".into())));
        lines.push(format!(
            "{newer} {}",
            pair(&key("bin_dirs"), &directories.into())
        ));
    }
    lines
}

/// From schema 3, images are pulled for a handler's snapshotter only if their plugin is told of it.
/// This gives the key that tells it, if `setting` names such a snapshotter.
pub fn image_snapshotter(schema: Schema, setting: &ContainerdSetting) -> Option<[&str; 5]> {
    let handler = setting.runtime()?;
    let applies = schema > Schema::V2 && setting.is("runtimes * snapshotter");
    let path = [
        "plugins",
        containerd_keys::IMAGES,
        "runtime_platforms",
        handler,
        "snapshotter",
    ];
    (applies && setting.value.as_str() != Some("")).then_some(path)
}
