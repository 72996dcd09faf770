//! Handlers as a drop-in for CRI-O.

use toml::{Table, Value};

use super::fragment::set;
use super::runtime::Runtime;
use crate::extension::manifest;
use crate::recipe::{CgroupDriver, HandlerKind};

/// The keys of a containerd runtime table that need no more under CRI-O. It passes every annotation on.
pub const KNOWN_KEYS: [&str; 4] = [
    "container_annotations",
    "pod_annotations",
    "privileged_without_host_devices",
    "runtime_path",
];

/// The options that need no more. gVisor's others go into its shim's file.
pub const KNOWN_OPTIONS: [&str; 5] = [
    "BinaryName",
    "ConfigPath",
    "Root",
    "SystemdCgroup",
    "TypeUrl",
];

pub fn drop_in(
    driver: CgroupDriver,
    runtimes: &[Runtime],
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

fn handler(driver: CgroupDriver, runtime: &Runtime, found: &manifest::Handler) -> Table {
    let option = |name| {
        let mut options = runtime.options_under(driver);
        options.find_map(|(key, value)| (key == name).then(|| value.clone()))
    };
    let setting = |name| {
        let mut settings = runtime.settings.iter();
        settings.find_map(|it| (it.name() == name).then(|| it.value.clone()))
    };
    let root = option("Root").unwrap_or_else(|| format!("/run/crio-{}", runtime.name).into());
    let host_devices = "privileged_without_host_devices";
    let mut keys: Vec<(&str, Option<Value>)> = vec![
        ("runtime_root", Some(root)),
        (host_devices, setting(host_devices)),
    ];
    keys.extend(
        match found.runtime_type == HandlerKind::Runc.runtime_type() {
            // CRI-O runs it with no shim. The node's script fills in its conmon.
            true => [
                ("runtime_type", Some("oci".into())),
                ("runtime_path", option("BinaryName")),
                ("monitor_path", Some("".into())),
            ],
            false => [
                ("runtime_type", Some("vm".into())),
                ("runtime_path", setting("runtime_path")),
                ("runtime_config_path", option("ConfigPath")),
            ],
        },
    );
    let given = |(key, value): (&str, Option<Value>)| Some((key.to_owned(), value?));
    keys.into_iter().filter_map(given).collect()
}
