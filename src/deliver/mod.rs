//! From an output directory to nodes: provisioning files, a served directory, a registry, a cluster, a disk.
//!
//! `provision` writes the files that bring an extension to a new node, `publish` keeps a directory that
//! nodes fetch from, `rollout` writes the DaemonSet, `transport` pushes and pulls, and `disk_image` bakes
//! and boots a virtual machine's disk.

pub mod disk_image;
pub mod provision;
pub mod publish;
pub mod rollout;
pub mod transport;
