//! Downloads, registries, keys and signatures.
//!
//! `net` fetches over HTTP or from a mirror, `registry` speaks OCI distribution, and `sign` and the
//! keyring make and verify signatures.

pub mod net;
pub mod registry;
pub mod sign;
