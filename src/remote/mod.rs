//! Downloads, registries, keys and signatures.
//!
//! `net` fetches over HTTP or from a mirror, `github` finds releases, `registry` speaks OCI
//! distribution, and `sign` and the keyring make and verify signatures.

pub mod github;
pub mod net;
pub mod registry;
pub mod sign;
