//! The storage pool on the oldest and the newest node.

use crate::harness::Suite;
use crate::host::the_storage_pool_runs_in_a_vm;

#[test]
fn the_storage_pool_runs_in_a_vm_with_systemd_252() {
    the_storage_pool_runs_in_a_vm(Suite::Bookworm);
}

#[test]
fn the_storage_pool_runs_in_a_vm_with_systemd_262() {
    the_storage_pool_runs_in_a_vm(Suite::Forky);
}
