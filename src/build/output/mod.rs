//! The writers of an output directory: a file here for each kind of output.
//!
//! [`write_all`] runs them all. [`SysextSettings`] tells the checks how an image will be made.

mod context;
mod install;
pub mod kubernetes;
mod lineage;
mod oci;
mod provenance;
mod reuse;
mod rounds;
pub mod sbom;
mod sysext;

use context::created;
pub use context::{Build, FinishedImage};
pub use lineage::{Lineage, Stamp, digest_of_pins};
pub use rounds::write_all;
pub use sysext::SysextSettings;
