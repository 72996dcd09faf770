//! The unit that runs the set-up script, and its place in the boot.

use std::collections::BTreeSet;

use crate::image::tree::{ImagePath, Origin, Tree, View};
use crate::recipe::Recipe;
use crate::support::error::Result;
use crate::target::Base;
use crate::wiring::files::put;
use crate::wiring::units::UNIT_DIRECTORY;

const TEMPLATE: &str = include_str!("../../../overlays/setup.service");
const MAX_UNIT_SIZE: u64 = 1 << 20;
/// The units whose names start so come before the set-up, or before something that does.
const EARLY_UNITS: [&str; 12] = [
    "cryptsetup",
    "integritysetup",
    "local-fs",
    "swap.target",
    "systemd-fsck",
    "systemd-modules-load",
    "systemd-remount-fs",
    "systemd-sysctl",
    "systemd-sysext",
    "systemd-sysusers",
    "systemd-udev",
    "veritysetup",
];

/// The set-up precedes every service and socket of the image, since `units` may pull in any of them.
pub fn add(tree: &mut Tree, recipe: &Recipe, base: &Base, script: &ImagePath) -> Result<()> {
    let directory = ImagePath::fixed(UNIT_DIRECTORY);
    let hosts = base.hosts(recipe);
    let runtimes = hosts.iter().flat_map(|host| host.units.iter().copied());
    let started = recipe.units.iter().map(|unit| unit.as_str());
    let shipped = tree
        .children(&directory)
        .filter(|(_, node)| node.content().is_some() && node.origin != Origin::Wiring)
        .map(|(path, _)| path.name())
        .filter(|name| is_plain_name(name) && !name.contains("@."));
    let mut later = String::new();
    for unit in BTreeSet::from_iter(runtimes.chain(started).chain(shipped)) {
        let text = tree.read(&directory.join(unit)?, MAX_UNIT_SIZE)?;
        if can_follow(unit, &String::from_utf8_lossy(&text.unwrap_or_default())) {
            later += &format!("Before={unit}\n");
        }
    }
    let text = TEMPLATE
        .replace("@BEFORE@\n", &later)
        .replace("@NAME@", &recipe.name)
        .replace("@SCRIPT@", script.as_str());
    let name = format!("nodegraft-{}.setup.service", recipe.name);
    put(tree, directory.join(&name)?, text);
    Ok(())
}

fn is_plain_name(name: &str) -> bool {
    name.chars()
        .all(|c| c.is_ascii_alphanumeric() || ":-_.@".contains(c))
}

/// Whether the unit can be ordered after the set-up without a cycle. One that a local file system
/// waits for, such as multipathd, cannot.
fn can_follow(unit: &str, text: &str) -> bool {
    let is_early = |name: &str| {
        name.ends_with(".mount") || EARLY_UNITS.iter().any(|early| name.starts_with(early))
    };
    let mut followers = text
        .lines()
        .filter_map(|line| line.split_once('='))
        .filter(|(key, _)| key.trim() == "Before")
        .flat_map(|(_, names)| names.split_whitespace());
    let runs_a_program = unit.ends_with(".service") || unit.ends_with(".socket");
    runs_a_program && !is_early(unit) && !followers.any(is_early)
}
