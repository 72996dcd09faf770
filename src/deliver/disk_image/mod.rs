//! A virtual machine's disk: [`bake`] installs extensions into a copy of it, and [`boot_test`] boots a copy.
//!
//! Both work on an overlay, so the disk itself is only read. libguestfs mounts that overlay on this machine,
//! where the installer treats it like any other root. This is the only module that needs other programs.

mod bake;
mod boot_test;
mod file_systems;
mod firmware;
mod format;
mod guestfish;
mod identity;
mod installation;
mod labels;
mod mounted;
mod overlay;
mod process;
mod programs;

pub use bake::{bake, refuse_overwriting};
pub use boot_test::{BootOptions, Report, boot_test};
pub use installation::Installation;
