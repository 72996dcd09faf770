//! The composer against units, wrappers and extensions that are written to break it.

use crate::wiring::{corpus_passes, starts_pass};

#[test]
fn containerd_starts_under_any_unit() {
    corpus_passes(include_str!("../wiring/units.txt"), "long");
}

#[test]
fn several_faults_at_once_cost_only_their_extensions() {
    starts_pass("slow_cases");
}
