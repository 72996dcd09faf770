//! From an output directory to nodes: provisioning files, a served directory, a registry, a cluster.
//!
//! `provision` writes the files that bring an extension to a new node, `publish` keeps a directory that
//! nodes fetch from, `rollout` writes the DaemonSet, and `transport` pushes and pulls.

pub mod provision;
pub mod publish;
pub mod rollout;
pub mod transport;
