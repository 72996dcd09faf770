//! The installer's table on the pairs of entry point and node that the quicker tests leave out, and
//! every kind of kill.

use crate::harness::{Suite, Tier};
use crate::installing::{KILLS, TABLE, table_job};

#[test]
fn the_table_passes_through_nodegraft_on_the_newer_nodes() {
    let job = table_job("nodegraft", TABLE, ".");
    job.passes_on(Tier::Container, Suite::Trixie);
    job.passes_on(Tier::Container, Suite::Forky);
}

#[test]
fn the_table_passes_through_install_sh_on_the_older_nodes() {
    let job = table_job("install.sh", TABLE, ".");
    job.passes_on(Tier::Container, Suite::Bookworm);
    job.passes_on(Tier::Container, Suite::Trixie);
}

#[test]
fn each_change_survives_a_kill_of_nodegraft_at_each_step() {
    table_job("nodegraft", KILLS, ".").passes_on(Tier::Container, Suite::Bookworm);
}

#[test]
fn each_change_survives_a_kill_of_install_sh_at_each_step() {
    table_job("install.sh", KILLS, ".").passes_on(Tier::Container, Suite::Forky);
}
