//! Handlers and settings as a TOML file, for a system that merges such files itself.

use toml::{Table, Value};

use super::dropin::ContainerdSetting;
use super::instructions::image_snapshotter;
use super::runtime::RuntimeTable;
use crate::recipe::CgroupDriver;
use crate::support::error::{Result, error};
use crate::target::containerd_keys::Schema;

/// What containerd is told on a node that has this schema and driver. The table has no `version`.
pub fn containerd(
    schema: Schema,
    driver: CgroupDriver,
    runtimes: &[RuntimeTable],
    settings: &[ContainerdSetting],
) -> Table {
    let mut table = Table::new();
    for runtime in runtimes {
        for (key, value) in runtime.options_under(driver) {
            let plugin = schema.runtime_plugin();
            let handler = ["plugins", plugin, "containerd", "runtimes", &runtime.name];
            let path = [&handler[..], &["options", key]].concat();
            set(&mut table, &path, value.clone());
        }
    }
    let of_handlers = runtimes.iter().flat_map(|runtime| &runtime.settings);
    for setting in of_handlers.chain(settings) {
        if let Some(path) = setting.path_in(schema) {
            set(&mut table, &path, setting.value.clone());
        }
        if let Some(path) = image_snapshotter(schema, setting) {
            set(&mut table, &path, setting.value.clone());
        }
    }
    table
}

/// Sets the value at `path`. The tables on the way are created, and replace any other value there.
pub fn set(table: &mut Table, path: &[impl AsRef<str>], value: Value) {
    match path {
        [] => {}
        [key] => {
            table.insert(key.as_ref().to_owned(), value);
        }
        [key, rest @ ..] => {
            let mut inner = match table.remove(key.as_ref()) {
                Some(Value::Table(inner)) => inner,
                _ => Table::new(),
            };
            set(&mut inner, rest, value);
            table.insert(key.as_ref().to_owned(), inner.into());
        }
    }
}

pub fn text(table: &Table) -> Result<String> {
    toml::to_string(table).map_err(|cause| error!("cannot write a drop-in: {cause}"))
}
