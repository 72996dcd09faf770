//! Downloads, registries, keys and signatures.

pub mod net;
pub mod registry;
pub mod sign;
