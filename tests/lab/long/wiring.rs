//! The composer against units, wrappers and extensions that are written to break it.

use crate::installing::{ENTRY_POINTS, table_job};
use crate::wiring::{corpus_passes, passes_everywhere, starts_pass};

#[test]
fn containerd_starts_under_any_unit() {
    corpus_passes(include_str!("../wiring/units.txt"), "long");
}

#[test]
fn several_faults_at_once_cost_only_their_extensions() {
    starts_pass("slow_cases");
}

#[test]
fn no_install_costs_a_node_its_containerd() {
    let cases = include_str!("../installing/starts.sh");
    for entry in ENTRY_POINTS {
        passes_everywhere(&table_job(entry, cases, "."));
    }
}
