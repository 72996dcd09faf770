//! The files through which a node acts on an extension.
//!
//! [`add`] writes them into an image: its release file, its units, and what tells the container runtime
//! of its handlers and settings. [`handlers`] describes the handlers for the manifest, [`dropin`] reads
//! a recipe's containerd drop-ins, and [`installer`] assembles the script that changes a node.

pub mod carried;
mod contents;
pub mod cri;
pub mod crio;
pub mod daemon;
pub mod dropin;
mod files;
mod fragment;
mod handler;
mod hosts;
mod image;
pub mod installer;
mod instructions;
pub mod registries;
pub mod runtime;
pub mod setup;
mod syntax;
pub mod talos;
mod units;

pub use contents::{Contents, is_inert};
pub use handler::{handlers, shim_name};
pub use image::add;
pub use units::{RELOAD_UNIT, RELOAD_UNIT_NAME, units_target};
