//! Handlers as a drop-in for CRI-O.

use toml::{Table, Value};

use super::fragment::set;
use super::runtime::RuntimeTable;
use crate::extension::manifest;
use crate::recipe::{CgroupDriver, HandlerKind};

/// The keys of a containerd runtime table that also take effect under CRI-O, which passes every annotation on.
pub const KNOWN_KEYS: [&str; 4] = [
    "container_annotations",
    "pod_annotations",
    "privileged_without_host_devices",
    "runtime_path",
];

/// The options that also take effect under CRI-O. gVisor's other options go into its shim's file.
pub const KNOWN_OPTIONS: [&str; 5] = [
    "BinaryName",
    "ConfigPath",
    "Root",
    "SystemdCgroup",
    "TypeUrl",
];

/// What CRI-O is told on a node that has this cgroup driver.
pub fn drop_in(
    driver: CgroupDriver,
    runtimes: &[RuntimeTable],
    handlers: &[manifest::Handler],
    selinux: Option<bool>,
) -> Table {
    let mut table = Table::new();
    if let Some(selinux) = selinux {
        set(&mut table, &["crio", "runtime", "selinux"], selinux.into());
    }
    for (runtime, found) in runtimes.iter().zip(handlers) {
        let path = ["crio", "runtime", "runtimes", &runtime.name];
        set(&mut table, &path, handler(driver, runtime, found).into());
    }
    table
}

fn handler(driver: CgroupDriver, runtime: &RuntimeTable, found: &manifest::Handler) -> Table {
    let option = |name| {
        let mut options = runtime.options_under(driver);
        options.find_map(|(key, value)| (key == name).then(|| value.clone()))
    };
    let setting = |name| {
        let mut settings = runtime.settings.iter();
        settings.find_map(|setting| (setting.name() == name).then(|| setting.value.clone()))
    };
    let root = option("Root").unwrap_or_else(|| format!("/run/crio-{}", runtime.name).into());
    let host_devices = "privileged_without_host_devices";
    let mut keys: Vec<(&str, Option<Value>)> = vec![
        ("runtime_root", Some(root)),
        (host_devices, setting(host_devices)),
    ];
    if found.runtime_type == HandlerKind::Runc.runtime_type() {
        // CRI-O runs such a runtime with no shim. `place.sh` fills in the node's conmon.
        keys.extend([
            ("runtime_type", Some("oci".into())),
            ("runtime_path", option("BinaryName")),
            ("monitor_path", Some("".into())),
        ]);
    } else {
        keys.extend([
            ("runtime_type", Some("vm".into())),
            ("runtime_path", setting("runtime_path")),
            ("runtime_config_path", option("ConfigPath")),
        ]);
    }
    let given = |(key, value): (&str, Option<Value>)| Some((key.to_owned(), value?));
    keys.into_iter().filter_map(given).collect()
}
