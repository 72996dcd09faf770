//! The files that bring an extension to nodes, in the form that their provisioning takes.

mod cloud_init;
mod containerfile;
mod delivery;
mod eks;
mod fetch;
mod files;
mod ignition;
mod install_script;
mod kairos;
mod kops;
mod kubelet;
mod packer;
mod profile;
mod script;
mod site;
mod sysupdate;
mod talos;
mod writers;

pub use delivery::{Delivery, Sysext, UpdateObstacle};
pub use files::GeneratedFile;
pub use profile::FileKind;
pub use site::{BaseUrl, Site, UpdateDefinition, UpdatePolicy, read_certificates};
pub use sysupdate::{definition_names, update_file_names};
pub use writers::{local_files, published_files};
