//! Host settings and the storage pool on the oldest and the newest node.

use crate::harness::Suite;
use crate::host::{settings_and_services_come_and_go, the_storage_pool_runs_in_a_vm};

#[test]
fn the_storage_pool_runs_in_a_vm_with_systemd_252() {
    the_storage_pool_runs_in_a_vm(Suite::Bookworm);
}

#[test]
fn the_storage_pool_runs_in_a_vm_with_systemd_262() {
    the_storage_pool_runs_in_a_vm(Suite::Forky);
}

#[test]
fn settings_and_services_come_and_go_on_systemd_262() {
    settings_and_services_come_and_go(Suite::Forky);
}
