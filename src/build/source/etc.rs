//! Which of a source's files in `/etc` go to the node.

use super::payload::Payload;
use super::pinned::Pinned;
use crate::image::tree::{ImagePath, PathPattern};
use crate::recipe::{Etc, Recipe, SourceDefinition};
use crate::support::error::Located;
use crate::support::names::unit_template;
use crate::target::{Base, Packaging};

/// systemd would make a second service of an init script, and an image there would be merged.
const NEVER_IN_BULK: [&str; 5] = [
    "/etc/extensions",
    "/etc/init",
    "/etc/init.d",
    "/etc/insserv.conf.d",
    "/etc/runit",
];

/// A source whose configuration, users and directories go to the node.
#[derive(Clone, Copy)]
pub struct EtcChoice<'a> {
    pub definition: &'a SourceDefinition,
    /// With no patterns, all of `/etc` is taken.
    pub patterns: &'a [Located<PathPattern>],
}

impl<'a> EtcChoice<'a> {
    pub fn of(
        pinned: &Pinned<'a>,
        payload: &Payload,
        recipe: &'a Recipe,
        base: &Base,
    ) -> Option<Self> {
        let definition = pinned.definition;
        let written = recipe.host.etc.get(&*pinned.source.name);
        let patterns = match written.map(|etc| &etc.value) {
            _ if base.profile.packaging == Packaging::Talos => return None,
            Some(Etc::Matching(patterns)) => patterns.as_slice(),
            Some(Etc::All) => &[],
            None if has_a_started_unit(definition, payload, recipe) => &[],
            Some(Etc::Nothing) | None => return None,
        };
        Some(Self {
            definition,
            patterns,
        })
    }

    pub fn takes(&self, path: &ImagePath) -> bool {
        let is_in_etc = path.below("/etc").is_some_and(|rest| !rest.is_empty());
        if !is_in_etc || path.as_str().contains(char::is_control) {
            return false;
        }
        if self.patterns.is_empty() {
            return !NEVER_IN_BULK.iter().any(|never| path.is_within(never));
        }
        self.patterns.iter().any(|pattern| pattern.covers(path))
    }

    pub fn excludes(&self, path: &ImagePath) -> bool {
        let mut exclusions = self.definition.exclude.iter();
        exclusions.any(|exclusion| exclusion.pattern.covers(path))
    }
}

fn has_a_started_unit(definition: &SourceDefinition, payload: &Payload, recipe: &Recipe) -> bool {
    let mut names = Vec::new();
    for unit in &recipe.units {
        names.push(unit.value.clone());
        names.extend(unit_template(unit));
    }
    let renamed = definition.files.iter().map(|rule| &rule.to);
    let mut paths = renamed.chain(payload.leaves());
    !names.is_empty() && paths.any(|path| names.iter().any(|name| name == path.name()))
}
