//! The files through which each kind of host learns of handlers and settings.

use super::dropin::{self, Setting};
use super::keys::Schema;
use super::runtime::{self, DRIVERS, Runtime, driver_name};
use super::{UNIT_FOLDER, crio, fragment, instructions, put, put_with_mode, talos};
use crate::extension::manifest::Manifest;
use crate::image::tree::{ImagePath, Mode, Tree};
use crate::recipe::{CgroupDriver, HandlerKind, Recipe};
use crate::support::error::Result;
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

/// `data` is the extension's data folder.
pub fn add(
    tree: &mut Tree,
    recipe: &Recipe,
    base: &Base,
    manifest: &Manifest,
    data: &ImagePath,
) -> Result<()> {
    let settings = dropin::read_all(recipe)?.settings;
    if recipe.handlers.is_empty() && settings.is_empty() {
        return Ok(());
    }
    let mut runtimes = Vec::new();
    for (handler, found) in recipe.handlers.iter().zip(&manifest.handlers) {
        runtimes.push(Runtime::new(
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
    let mut wiring = Wiring {
        tree,
        recipe,
        manifest,
        data,
        runtimes,
        settings,
    };
    for host in base.hosts(recipe) {
        match host.mechanism {
            Mechanism::Composer => wiring.compose(host)?,
            Mechanism::Imports(system) => wiring.import(host, system)?,
            Mechanism::CrioDropIn => wiring.crio(host)?,
            Mechanism::TalosPart => wiring.talos()?,
        }
    }
    Ok(())
}

struct Wiring<'a> {
    tree: &'a mut Tree,
    recipe: &'a Recipe,
    manifest: &'a Manifest,
    data: &'a ImagePath,
    runtimes: Vec<Runtime>,
    settings: Vec<Setting>,
}

impl Wiring<'_> {
    fn compose(&mut self, host: Host) -> Result<()> {
        for schema in Schema::ALL {
            let text = instructions::write(schema, &self.runtimes, &self.settings);
            self.configuration(self.data.join(&format!("containerd.{schema}"))?, text);
        }
        let rescue_unit = ImagePath::fixed(UNIT_FOLDER).join(RESCUE_UNIT_NAME)?;
        put(self.tree, rescue_unit, RESCUE_UNIT);
        self.add_drop_in(host, HOOKS_DROP_IN_NAME, HOOKS_DROP_IN)?;
        self.hook(host, COMPOSER, COMPOSER_DROP_IN)
    }

    /// containerd reads an import of schema 3 also where its own file has schema 4.
    fn import(&mut self, host: Host, system: &str) -> Result<()> {
        for schema in [Schema::V2, Schema::V3] {
            for driver in DRIVERS {
                let table = fragment::containerd(schema, driver, &self.runtimes, &self.settings);
                let text = format!("version = {schema}\n\n{}", fragment::text(&table)?);
                let name = format!("containerd.{schema}.{}.toml", driver_name(driver));
                self.configuration(self.data.join(&name)?, text);
            }
        }
        self.hook(host, PLACER, &PLACER_DROP_IN.replace("@SYSTEM@", system))
    }

    fn crio(&mut self, host: Host) -> Result<()> {
        let selinux = self.recipe.containerd.enable_selinux.as_deref().copied();
        for driver in DRIVERS {
            let table = crio::drop_in(driver, &self.runtimes, &self.manifest.handlers, selinux);
            let name = format!("crio.conf.{}.toml", driver_name(driver));
            self.configuration(self.data.join(&name)?, fragment::text(&table)?);
        }
        self.hook(host, PLACER, &PLACER_DROP_IN.replace("@SYSTEM@", "crio"))
    }

    /// Without systemd, Talos has but one cgroup driver.
    fn talos(&mut self) -> Result<()> {
        let (schema, driver) = (talos::schema(self.manifest), CgroupDriver::Cgroupfs);
        let table = fragment::containerd(schema, driver, &self.runtimes, &self.settings);
        self.configuration(talos::part_path(self.manifest)?, fragment::text(&table)?);
        Ok(())
    }

    /// Any setting may hold a secret, and only root reads these files.
    fn configuration(&mut self, path: ImagePath, text: String) {
        put_with_mode(self.tree, path, text, Mode::new(0o600));
    }

    /// Has the host's units run the scripts.
    fn hook(&mut self, host: Host, scripts: &[(&str, &str)], drop_in: &str) -> Result<()> {
        for (name, text) in scripts {
            put(self.tree, composer_folder()?.join(name)?, *text);
        }
        self.add_drop_in(host, DROP_IN_NAME, drop_in)
    }

    fn add_drop_in(&mut self, host: Host, name: &str, text: &str) -> Result<()> {
        for unit in host.units {
            let path = format!("{UNIT_FOLDER}/{unit}.d/{name}");
            put(self.tree, path.parse()?, text);
        }
        Ok(())
    }
}

/// Named so that a shell's glob lists composers from the oldest to the newest.
fn composer_folder() -> Result<ImagePath> {
    format!(
        "/usr/lib/nodegraft/composer/{:0>4}.{:0>4}.{:0>4}",
        env!("CARGO_PKG_VERSION_MAJOR"),
        env!("CARGO_PKG_VERSION_MINOR"),
        env!("CARGO_PKG_VERSION_PATCH"),
    )
    .parse()
}
