//! Tests against real programs and booted nodes. They need root and `tests/lab/install-tools`.

#![allow(clippy::print_stdout)]

mod harness;

mod air_gap;
mod baking;
mod composer;
mod containerd;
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
mod rollout;
mod runsc;
mod scarcity;
mod signing;
mod targets;
mod wiring;
