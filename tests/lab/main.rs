//! Tests against real programs and booted nodes. They need root and `tests/lab/install-tools`.

#![allow(clippy::print_stdout)]

mod harness;

mod air_gap;
mod baking;
mod composer;
mod containerd;
// Tests start in the order of their names, and this module has the longest, which must not be left for last.
mod daemonset;
mod debian;
mod delivery;
mod disks;
mod guides;
mod host;
mod images;
mod inputs;
mod installing;
mod json_reader;
mod kubelet;
mod long;
mod own_checks;
mod pods;
mod registry;
mod reproducible;
mod runsc;
mod scarcity;
mod signing;
mod targets;
mod wiring;
