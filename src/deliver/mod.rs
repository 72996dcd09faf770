//! From an output directory to nodes: provisioning files, a served directory, a registry, a cluster.

pub mod provision;
pub mod publish;
pub mod rollout;
pub mod transport;
