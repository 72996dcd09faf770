//! Generated histories of one lock that several recipes share.

use std::collections::BTreeMap;

use proptest::prelude::*;

use super::*;
use crate::support::digest::Checksum;

type Pins = BTreeMap<Key, Pin>;

fn key() -> impl Strategy<Value = Key> {
    let arch = prop::sample::select(vec![Arch::Amd64, Arch::Arm64]);
    ("[ab]", arch, "[12]").prop_map(|(source, arch, definition)| Key {
        source: source.parse().unwrap(),
        arch,
        is_of_schema_1: definition == "1",
        definition: Sha256::of(definition),
    })
}

fn pin() -> impl Strategy<Value = Pin> {
    let text = || "[\\x00-\\x7fé😀]{0,6}";
    let file = (text(), any::<u64>()).prop_map(|(address, size)| {
        let sha256 = Sha256::of(&address);
        PinnedFile::new(address, Checksum { size, sha256 })
    });
    let optional = || prop::option::of(text());
    (optional(), optional(), prop::collection::vec(file, 0..3)).prop_map(
        |(version, image, files)| Pin {
            version,
            image,
            files,
        },
    )
}

fn history() -> impl Strategy<Value = Vec<(ExtensionName, Pins)>> {
    let recipe = "[xyz]".prop_map(|name| name.parse().unwrap());
    let pins = prop::collection::btree_map(key(), pin(), 0..4);
    prop::collection::vec((recipe, pins), 0..8)
}

proptest! {
    #![proptest_config(crate::support::seeded::config())]

    #[test]
    fn the_bytes_hold_what_each_recipe_last_used_and_no_history(history in history()) {
        let (mut lock, mut newest, mut last) = (Lock::default(), Pins::new(), BTreeMap::new());
        for (recipe, pins) in &history {
            lock.set(recipe, pins);
            lock = Lock::parse(str::from_utf8(&lock.to_json().unwrap()).unwrap()).unwrap();
            newest.extend(pins.clone());
            last.insert(recipe, pins);
        }
        let mut afresh = Lock::default();
        for (recipe, pins) in last.iter().rev() {
            prop_assert!(lock.keys_of(recipe).eq(pins.keys().cloned()));
            afresh.set(recipe, pins.keys().rev().map(|key| (key, &newest[key])));
        }
        for (key, pin) in newest {
            let is_used = last.values().any(|pins| pins.contains_key(&key));
            prop_assert_eq!(lock.pin(&key), is_used.then_some(pin));
        }
        prop_assert_eq!(lock.to_json().unwrap(), afresh.to_json().unwrap());
    }
}
