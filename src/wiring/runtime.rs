//! A handler's runtime table, and the file that configures gVisor's shim.

use std::collections::BTreeMap;

use toml::Value;

use super::dropin::ContainerdSetting;
use super::syntax;
use crate::extension::manifest;
use crate::image::tree::ImagePath;
use crate::recipe::{CgroupDriver, ContainerRuntime, Handler, HandlerKind};
use crate::support::error::{Located, Result};
use crate::support::names::HandlerName;
use crate::target::containerd_keys::{self, ValueType};

pub const DRIVERS: [CgroupDriver; 2] = [CgroupDriver::Systemd, CgroupDriver::Cgroupfs];

/// The names, in their runtime types, of the shims that take the option `SystemdCgroup`.
const TAKE_SYSTEMD_CGROUP: [&str; 9] = [
    "runc", "wasmtime", "wasmedge", "wasmer", "wamr", "spin", "slight", "lunatic", "wws",
];

/// The options of a gVisor handler that do not go into its shim's file as they are.
const NOT_FOR_RUNSC_FILE: [&str; 5] = [
    "TypeUrl",
    "ConfigPath",
    "SystemdCgroup",
    "BinaryName",
    "binary_name",
];

/// The options of the shims that nodegraft knows.
pub fn known_options(kind: &HandlerKind) -> Option<&'static [(&'static str, ValueType)]> {
    match kind {
        HandlerKind::Runc => Some(&[
            ("BinaryName", ValueType::String),
            ("CriuImagePath", ValueType::String),
            ("CriuPath", ValueType::String),
            ("CriuWorkPath", ValueType::String),
            ("IoGid", ValueType::Integer),
            ("IoUid", ValueType::Integer),
            ("NoNewKeyring", ValueType::Boolean),
            ("NoPivotRoot", ValueType::Boolean),
            ("Root", ValueType::String),
            ("ShimCgroup", ValueType::String),
            ("SystemdCgroup", ValueType::Boolean),
        ]),
        HandlerKind::Gvisor => Some(&[
            ("BinaryName", ValueType::String),
            ("ConfigPath", ValueType::String),
            ("SystemdCgroup", ValueType::Boolean),
            ("TypeUrl", ValueType::String),
            ("binary_name", ValueType::String),
            ("enable_hibernate_server", ValueType::Boolean),
            ("grouping", ValueType::Boolean),
            ("io_gid", ValueType::Integer),
            ("io_uid", ValueType::Integer),
            ("log_level", ValueType::String),
            ("log_path", ValueType::String),
            ("restore_background", ValueType::Boolean),
            ("root", ValueType::String),
            ("shim_cgroup", ValueType::String),
        ]),
        HandlerKind::Other(_) => None,
    }
}

/// What containerd is told of one handler.
pub struct RuntimeTable {
    pub name: HandlerName,
    /// With `None`, the handler gets the node's cgroup driver.
    pub forced_driver: Option<CgroupDriver>,
    /// The keys of the handler's table, except for `options`.
    pub settings: Vec<ContainerdSetting>,
    /// The shim's options. Each applies under the given cgroup driver, or under both if that is `None`.
    pub options: Vec<(Option<CgroupDriver>, String, Value)>,
}

impl RuntimeTable {
    pub fn new(
        handler: &Handler,
        found: &manifest::Handler,
        base_driver: Option<CgroupDriver>,
        data_directory: &ImagePath,
    ) -> Result<Self> {
        let mut settings = settings(handler);
        let mut own_keys = vec![("runtime_type", &*found.runtime_type)];
        if let Some(shim) = &found.shim {
            own_keys.push(("runtime_path", shim.as_str()));
        }
        for (key, value) in own_keys {
            let at = handler.at.clone();
            let value = Located {
                value: value.into(),
                at,
            };
            settings.retain(|setting| setting.name() != key);
            settings.push(table_setting(handler, key, &value));
        }
        Ok(Self {
            name: handler.name.clone(),
            forced_driver: own_driver(handler).map(|own| own.value).or(base_driver),
            settings,
            options: shim_options(handler, found, data_directory)?,
        })
    }

    /// The handler's options on a node with this cgroup driver.
    pub fn options_under(&self, node: CgroupDriver) -> impl Iterator<Item = (&str, &Value)> {
        let driver = self.forced_driver.unwrap_or(node);
        self.options
            .iter()
            .filter(move |(when, ..)| when.is_none_or(|when| when == driver))
            .map(|(_, key, value)| (key.as_str(), value))
    }
}

/// The handler's `containerd` keys.
pub fn settings(handler: &Handler) -> Vec<ContainerdSetting> {
    let keys = handler.containerd.iter();
    keys.map(|(key, value)| table_setting(handler, key, value))
        .collect()
}

fn table_setting(handler: &Handler, key: &str, value: &Located<Value>) -> ContainerdSetting {
    let path = containerd_keys::runtime_path(&handler.name, key);
    ContainerdSetting::new(path, value.value.clone(), value.at.clone())
}

/// The driver that the handler's own flag or option forces.
pub fn own_driver(handler: &Handler) -> Option<Located<CgroupDriver>> {
    let (is_systemd, at) = match handler.flags.get("systemd-cgroup") {
        Some(flag) => (flag.starts_with(['t', 'T', '1']), flag.at.clone()),
        None => {
            let option = handler.options.get("SystemdCgroup")?;
            (option.as_bool()?, option.at.clone())
        }
    };
    let value = if is_systemd {
        CgroupDriver::Systemd
    } else {
        CgroupDriver::Cgroupfs
    };
    Some(Located { value, at })
}

pub fn driver_name(driver: CgroupDriver) -> &'static str {
    match driver {
        CgroupDriver::Systemd => "systemd",
        CgroupDriver::Cgroupfs => "cgroupfs",
    }
}

fn shim_options(
    handler: &Handler,
    found: &manifest::Handler,
    data_directory: &ImagePath,
) -> Result<Vec<(Option<CgroupDriver>, String, Value)>> {
    let given = handler.options.clone().into_iter();
    let mut fixed: BTreeMap<_, _> = given.map(|(key, value)| (key, value.value)).collect();
    let mut by_driver = Vec::new();
    if handler.kind == HandlerKind::Gvisor {
        // gVisor's shim drops every other option, and reads its file instead.
        fixed.retain(|key, _| key == "TypeUrl" || key == "ConfigPath");
        let type_url = fixed.entry("TypeUrl".into());
        type_url.or_insert("io.containerd.runsc.v1.options".into());
        if !fixed.contains_key("ConfigPath") {
            for driver in DRIVERS {
                let file = runsc_path(handler, driver, data_directory)?;
                by_driver.push((Some(driver), "ConfigPath".into(), file.as_str().into()));
            }
        }
    } else {
        if let Some(binary) = &found.binary {
            fixed.insert("BinaryName".into(), binary.as_str().into());
        }
        let shim = found.runtime_type.rsplit('.').nth(1).unwrap_or_default();
        if fixed.remove("SystemdCgroup").is_some() || TAKE_SYSTEMD_CGROUP.contains(&shim) {
            by_driver.extend(DRIVERS.map(|driver| {
                let is_systemd = driver == CgroupDriver::Systemd;
                (Some(driver), "SystemdCgroup".into(), is_systemd.into())
            }));
        }
    }
    let fixed = fixed.into_iter().map(|(key, value)| (None, key, value));
    Ok(fixed.chain(by_driver).collect())
}

fn runsc_path(
    handler: &Handler,
    driver: CgroupDriver,
    data_directory: &ImagePath,
) -> Result<ImagePath> {
    data_directory.join(&format!("{}.{}.toml", handler.name, driver_name(driver)))
}

/// The file of gVisor's shim under each cgroup driver. A handler that brings its own file gets none.
pub fn runsc_files(
    handler: &Handler,
    found: &manifest::Handler,
    runtime: ContainerRuntime,
    data_directory: &ImagePath,
) -> Result<Vec<(ImagePath, String)>> {
    let options = &handler.options;
    if options.contains_key("ConfigPath") {
        return Ok(Vec::new());
    }
    let line =
        |key: &str, value: &Value| format!("{} = {}\n", syntax::key(key), syntax::value(value));
    let binary = found
        .binary
        .as_ref()
        .map(|path| path.as_str().into())
        .or_else(|| {
            let by_name = options.get("binary_name").or(options.get("BinaryName"))?;
            Some(by_name.value.clone())
        });
    let mut head: String = binary
        .iter()
        .map(|name| line("binary_name", name))
        .collect();
    // CRI-O starts a shim for each container, which has to join that of its pod.
    if runtime == ContainerRuntime::CriO && !options.contains_key("grouping") {
        head += &line("grouping", &true.into());
    }
    for (key, value) in options {
        if !NOT_FOR_RUNSC_FILE.contains(&key.as_str()) {
            head += &line(key, value);
        }
    }

    let mut flags = found.flags.clone();
    let file = |driver| {
        let is_systemd = driver == CgroupDriver::Systemd;
        flags.insert("systemd-cgroup".into(), is_systemd.to_string());
        let mut text = format!("{head}\n[runsc_config]\n");
        for (name, value) in &flags {
            text += &line(name, &value.as_str().into());
        }
        Ok((runsc_path(handler, driver, data_directory)?, text))
    };
    DRIVERS.into_iter().map(file).collect()
}
