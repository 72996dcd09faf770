//! The pins of one recipe.

use std::collections::BTreeMap;

use crate::build::lock::{Key, Pin};
use crate::build::source::Pinned;
use crate::recipe::Source;
use crate::support::arch::Arch;
use crate::support::digest::Sha256;
use crate::support::names::SourceName;

/// All that the lock is to hold for one recipe.
#[derive(Clone, Default)]
pub struct Resolution {
    pub pins: BTreeMap<Key, Pin>,
}

impl Resolution {
    pub(super) fn pin(&self, source: &SourceName, arch: Arch) -> Option<&Pin> {
        let lowest_key = Key {
            source: source.clone(),
            arch,
            definition: Sha256([0; 32]),
            is_of_schema_1: false,
        };
        let (key, pin) = self.pins.range(lowest_key..).next()?;
        (key.source == *source && key.arch == arch).then_some(pin)
    }

    pub fn pinned<'a>(&'a self, source: &'a Source, arch: Arch) -> Option<Pinned<'a>> {
        let (definition, pin) = (source.definitions.get(&arch)?, self.pin(&source.name, arch));
        Some(Pinned {
            source,
            definition,
            pin,
        })
    }
}
