//! A running node, or a root that is being baked.
//!
//! [`ManagedNode`] verifies an image and then runs the shell installer, which makes every change. This area
//! itself only reports a node's [`Status`], and copies an image's files into a root.

mod boot;
pub mod callbacks;
mod candidate;
mod commands;
mod copy;
mod cri;
mod installed;
mod installer;
mod kubelet;
mod needs;
mod outcome;
mod process;
mod root;
mod runtime;
mod service;
mod status;
mod systemd;

pub use commands::{ManagedNode, Waivers};
pub use cri::DriverSource;
pub use installed::Form;
pub use outcome::{Action, Outcome};
pub use runtime::Proof;
pub use status::{ExtensionStatus, HandlerStatus, RuntimeStatus, Status};
