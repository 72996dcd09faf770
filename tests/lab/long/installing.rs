//! The installer's table and its kills, through both entry points on each node.

use crate::harness::{Suite, Tier};
use crate::installing::{ENTRY_POINTS, KILLS, TABLE, table_job};

fn passes_everywhere(cases: &str) {
    for entry in ENTRY_POINTS {
        let job = table_job(entry, cases, ".");
        for suite in Suite::ALL {
            job.passes_on(Tier::Container, suite);
        }
    }
}

#[test]
fn the_table_passes() {
    passes_everywhere(TABLE);
}

#[test]
fn each_change_survives_a_kill_at_each_step() {
    passes_everywhere(KILLS);
}
