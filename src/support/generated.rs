//! For tests of the files that are generated from the code.

use std::path::Path;

/// Fails if the file differs from `expected`. With `NODEGRAFT_BLESS` set, rewrites it first.
pub fn assert_current(name: &str, expected: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(name);
    if std::env::var_os("NODEGRAFT_BLESS").is_some() {
        std::fs::write(&path, expected).unwrap();
    }
    let is_current = std::fs::read_to_string(&path).is_ok_and(|text| text == expected);
    assert!(
        is_current,
        "{name} is out of date: run `NODEGRAFT_BLESS=1 cargo test`"
    );
}
