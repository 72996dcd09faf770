//! The files through which each kind of host learns of handlers and settings.

use super::dropin::{self, ContainerdSetting};
use super::files::{put, put_with_mode};
use super::runtime::{self, DRIVERS, RuntimeTable, driver_name};
use super::units::UNIT_DIRECTORY;
use super::{crio, fragment, instructions, registries, talos};
use crate::extension::manifest::Manifest;
use crate::image::tree::{ImagePath, Mode, Tree};
use crate::recipe::{CgroupDriver, HandlerKind, Recipe};
use crate::support::error::Result;
use crate::target::containerd_keys::Schema;
use crate::target::{Base, Host, Mechanism};

/// `~` sorts after every letter and digit, and so after the node's own drop-ins.
const DROP_IN_NAME: &str = "~nodegraft.conf";
const COMPOSER_DROP_IN: &str = include_str!("../../overlays/containerd.conf");
const HOOKS_DROP_IN_NAME: &str = "~nodegraft-hooks.conf";
const HOOKS_DROP_IN: &str = include_str!("../../overlays/containerd-hooks.conf");
const RESCUE_UNIT_NAME: &str = "nodegraft-rescue.service";
const RESCUE_UNIT: &str = include_str!("../../overlays/nodegraft-rescue.service");
const PLACER_DROP_IN: &str = include_str!("../../overlays/place.conf");

macro_rules! scripts {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../overlays/composer/", $name)))),*]
    };
}
const COMPOSER: &[(&str, &str)] = scripts!(
    "ask.sh",
    "command-line.sh",
    "compose.awk",
    "conflicts.awk",
    "divide.sh",
    "driver.awk",
    "dump.awk",
    "instructions.awk",
    "main.sh",
    "meanings.awk",
    "quote.sh",
    "registries.awk",
    "rescue.sh",
    "retry.sh",
    "start.sh",
    "started.sh",
    "state.sh",
    "stopped.sh",
    "suspect.awk",
    "suspects.sh",
    "toml.awk",
    "unit-files.sh",
    "words.sh"
);
const PLACER: &[(&str, &str)] = scripts!("place.sh");

/// Adds the files for each of the base's hosts. `data` is the extension's data directory.
pub fn add(
    tree: &mut Tree,
    recipe: &Recipe,
    base: &Base,
    manifest: &Manifest,
    data: &ImagePath,
) -> Result<()> {
    let settings = dropin::read_all(recipe)?.settings;
    if recipe.handlers.is_empty() && settings.is_empty() && recipe.containerd.registries.is_empty()
    {
        return Ok(());
    }
    let mut runtimes = Vec::new();
    for (handler, found) in recipe.handlers.iter().zip(&manifest.handlers) {
        runtimes.push(RuntimeTable::new(
            handler,
            found,
            recipe.base.cgroup_driver,
            data,
        )?);
        if handler.kind == HandlerKind::Gvisor {
            for (path, text) in runtime::runsc_files(handler, found, recipe.base.runtime(), data)? {
                put(tree, path, text);
            }
        }
    }
    let mut files = HostFiles {
        tree,
        recipe,
        manifest,
        data,
        runtimes,
        settings,
    };
    for host in base.hosts(recipe) {
        match host.mechanism {
            Mechanism::Composer => files.add_composer(host)?,
            Mechanism::Imports(system) => files.add_imports(host, system)?,
            Mechanism::CrioDropIn => files.add_crio_drop_in(host)?,
            Mechanism::TalosPart => files.add_talos_part()?,
        }
    }
    Ok(())
}

/// Writes one extension's handlers and settings in the form that a host reads.
struct HostFiles<'a> {
    tree: &'a mut Tree,
    recipe: &'a Recipe,
    manifest: &'a Manifest,
    data: &'a ImagePath,
    runtimes: Vec<RuntimeTable>,
    settings: Vec<ContainerdSetting>,
}

impl HostFiles<'_> {
    fn add_composer(&mut self, host: Host) -> Result<()> {
        let registries = &self.recipe.containerd.registries;
        let of_registries = registries::add(self.tree, registries, self.data)?;
        for schema in Schema::ALL {
            let text = instructions::write(schema, &self.runtimes, &self.settings) + &of_registries;
            self.add_configuration(self.data.join(&format!("containerd.{schema}"))?, text);
        }
        let rescue_unit = ImagePath::fixed(UNIT_DIRECTORY).join(RESCUE_UNIT_NAME)?;
        put(self.tree, rescue_unit, RESCUE_UNIT);
        self.add_drop_in(host, HOOKS_DROP_IN_NAME, HOOKS_DROP_IN)?;
        self.add_scripts(host, COMPOSER, COMPOSER_DROP_IN)
    }

    /// containerd reads an import of schema 3 also where its own file has schema 4.
    fn add_imports(&mut self, host: Host, system: &str) -> Result<()> {
        for schema in [Schema::V2, Schema::V3] {
            for driver in DRIVERS {
                let table = fragment::containerd(schema, driver, &self.runtimes, &self.settings);
                let text = format!("version = {schema}\n\n{}", fragment::text(&table)?);
                let name = format!("containerd.{schema}.{}.toml", driver_name(driver));
                self.add_configuration(self.data.join(&name)?, text);
            }
        }
        self.add_scripts(host, PLACER, &PLACER_DROP_IN.replace("@SYSTEM@", system))
    }

    fn add_crio_drop_in(&mut self, host: Host) -> Result<()> {
        let selinux = self.recipe.containerd.enable_selinux.as_deref().copied();
        for driver in DRIVERS {
            let table = crio::drop_in(driver, &self.runtimes, &self.manifest.handlers, selinux);
            let name = format!("crio.conf.{}.toml", driver_name(driver));
            self.add_configuration(self.data.join(&name)?, fragment::text(&table)?);
        }
        self.add_scripts(host, PLACER, &PLACER_DROP_IN.replace("@SYSTEM@", "crio"))
    }

    /// Talos has no systemd, so its cgroup driver is always cgroupfs.
    fn add_talos_part(&mut self) -> Result<()> {
        let (schema, driver) = (talos::schema(self.manifest), CgroupDriver::Cgroupfs);
        let table = fragment::containerd(schema, driver, &self.runtimes, &self.settings);
        self.add_configuration(talos::part_path(self.manifest)?, fragment::text(&table)?);
        Ok(())
    }

    /// Any setting may hold a secret, and only root reads these files.
    fn add_configuration(&mut self, path: ImagePath, text: String) {
        put_with_mode(self.tree, path, text, Mode::new(0o600));
    }

    /// Adds the scripts, and the drop-in that has the host's units run them.
    fn add_scripts(&mut self, host: Host, scripts: &[(&str, &str)], drop_in: &str) -> Result<()> {
        for (name, text) in scripts {
            put(self.tree, composer_directory()?.join(name)?, *text);
        }
        self.add_drop_in(host, DROP_IN_NAME, drop_in)
    }

    fn add_drop_in(&mut self, host: Host, name: &str, text: &str) -> Result<()> {
        for unit in host.units {
            let path = format!("{UNIT_DIRECTORY}/{unit}.d/{name}");
            put(self.tree, path.parse()?, text);
        }
        Ok(())
    }
}

/// The scripts' directory. Its name is padded so that a shell's glob lists composers from the oldest to the newest.
pub(super) fn composer_directory() -> Result<ImagePath> {
    format!(
        "/usr/lib/nodegraft/composer/{:0>4}.{:0>4}.{:0>4}",
        env!("CARGO_PKG_VERSION_MAJOR"),
        env!("CARGO_PKG_VERSION_MINOR"),
        env!("CARGO_PKG_VERSION_PATCH"),
    )
    .parse()
}
