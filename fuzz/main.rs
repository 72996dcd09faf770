//! One libFuzzer program for all targets. `NODEGRAFT_FUZZ` names the one to run.

#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<String> = LazyLock::new(|| std::env::var("NODEGRAFT_FUZZ").unwrap_or_default());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| nodegraft::fuzz::run(&TARGET, bytes));
